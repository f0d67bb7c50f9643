import pytest
from awkward import AwkwardShapes


class TestAwkwardShapes(AwkwardShapes):
    @pytest.fixture
    def dev(self, npu):
        return npu
