import pytest

import anytile as at


@pytest.fixture(scope="module")
def cpu():
    with at.device("cpu") as device:
        yield device
