import pytest

from anytile._sim import Worker


@pytest.fixture(scope="session")
def checking():
    worker = Worker(timeout=30, checks_all=True)
    yield worker
    worker.close()


@pytest.fixture(scope="session")
def worker():
    worker = Worker(timeout=30)
    yield worker
    worker.close()
