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
    for rows in (2, 17) if spec == "cpu" else (2,):
        x = torch.randn(rows, 320).bfloat16()
        assert_close(model(x), layer(x), rtol=2**-6, atol=2**-6)


@pytest.mark.parametrize("rows", [1, 3, 17])
def test_int8_products_of_bfloat16_keep_their_bound(rows):
    def product(x, codes):
        return (x @ codes.T.bfloat16()).float()

    x, codes = torch.randn(rows, 1101).bfloat16(), torch.randint(-128, 128, (37, 1101), dtype=torch.int8)
    model = torch.compile(product, backend="anytile", dynamic=False)
    for scale in 1e-30, 1.0, 1e30:
        scaled = x * scale
        bound = 2**-15 * scaled.abs().max().double() * codes.double().abs().sum(1)
        assert ((model(scaled, codes) - scaled.double() @ codes.double().T).abs() <= bound).all()
    worst = model(torch.full_like(x, -255 / 128), torch.full_like(codes, -128))
    assert_close(worst, torch.full((rows, 37), 255.0 * 1101), rtol=2**-8, atol=0)
    x[0, -1] = torch.inf
    assert model(x, codes).isfinite().sum(1).tolist() == [0, *[37] * (rows - 1)]


def test_no_launch_writes_decoded_weights():
    layer = torch.nn.Sequential(torch.nn.Linear(320, 64, bias=False))
    quantization.quantize_(layer, FORMATS["int4 in bytes"])
    assert anytile.torch.profile(torch.compile(layer, backend="anytile"), torch.randn(1, 320)).launches == 1


@pytest.mark.parametrize("spec", ["npu:npu2", "tenstorrent"])
def test_int8_by_row_is_one_launch_on_an_accelerator(spec):
    def product(x, codes):
        return x @ codes.T.bfloat16()

    x, codes = torch.randn(3, 333).bfloat16(), torch.randint(-128, 128, (37, 333), dtype=torch.int8)
    model = torch.compile(product, backend="anytile", options={"device": spec})
    assert anytile.torch.profile(model, x, codes).launches == 1
    assert_close(model(x, codes).float(), x.float() @ codes.float().T, rtol=2**-7, atol=4)


def test_arithmetic_in_int8_wraps_round():
    def products(x, codes, zeros, scales):
        return x @ ((codes - zeros) * scales).T, codes @ codes.T

    codes, zeros = (torch.randint(-128, 128, (4, n), dtype=torch.int8) for n in (8, 1))
    inputs = torch.randn(3, 8), codes, zeros, torch.randn(4, 1)
    assert_close(torch.compile(products, backend="anytile")(*inputs), products(*inputs))
