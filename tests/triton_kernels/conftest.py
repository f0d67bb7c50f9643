import pytest
import torch

import anytile as at
import anytile.triton


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session", params=["cpu", "npu:npu2", "tenstorrent", "fpga:u250"])
def device(request):
    with at.device(request.param) as opened:
        yield opened


@pytest.fixture
def run(device):
    with anytile.triton.use(device, profile=True) as run:
        yield run


@pytest.fixture
def cpu():
    with anytile.triton.use("cpu", profile=True) as run:
        yield run


@pytest.fixture
def npu():
    with anytile.triton.use("npu:npu2", profile=True) as run:
        yield run
