import pytest
import torch

torch.set_num_threads(1)  # others would spin, on cores that the other tests' processes need


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield
