import pytest
from attending import Attention


class TestAttention(Attention):
    @pytest.fixture
    def dev(self, npu):
        return npu
