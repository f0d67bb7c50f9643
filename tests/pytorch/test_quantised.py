"""torchao's weight-only formats, against its own arithmetic in float32."""

import pytest
import torch
from torch.testing import assert_close
from torchao import quantization
from torchao.prototype.quantization.int4.inference_workflow import PrototypeInt4WeightOnlyConfig

import anytile.torch

FORMATS = {
    "int8": quantization.Int8WeightOnlyConfig(),
    "int8 in groups": quantization.Int8WeightOnlyConfig(granularity=quantization.PerGroup(40)),
    "int4 in bytes": quantization.IntxWeightOnlyConfig(
        torch.int4, quantization.PerGroup(32), quantization.MappingType.ASYMMETRIC
    ),
    "int4": PrototypeInt4WeightOnlyConfig(group_size=32),
}


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def quantised(name, spec, dtype):
    layer = torch.nn.Sequential(torch.nn.Linear(320, 80, dtype=dtype))
    quantization.quantize_(layer, FORMATS[name])
    return layer, torch.compile(layer, backend="anytile", dynamic=False, options={"device": spec})


@pytest.mark.parametrize("name", FORMATS)
def test_the_cpu_decodes_within_the_product(name):
    layer, model = quantised(name, "cpu", torch.float32)
    for shape in (1, 320), (1, 3, 320), (2, 7, 320):
        assert_close(model(x := torch.randn(shape)), layer(x), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "spec"), [("int8", "cpu"), ("int4", "cpu"), ("int8", "npu:npu2"), ("int4", "tenstorrent")]
)
def test_bfloat16(name, spec):
    layer, model = quantised(name, spec, torch.bfloat16)
    x = torch.randn(2, 320).bfloat16()
    assert_close(model(x), layer(x), rtol=2**-6, atol=2**-6)


def test_no_launch_writes_decoded_weights():
    layer = torch.nn.Sequential(torch.nn.Linear(320, 64, bias=False))
    quantization.quantize_(layer, FORMATS["int4 in bytes"])
    assert anytile.torch.profile(torch.compile(layer, backend="anytile"), torch.randn(1, 320)).launches == 1
