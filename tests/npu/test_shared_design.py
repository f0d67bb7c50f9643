"""The design that a token's launches share, whose cores interpret each kernel."""

import random

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile.npu._codegen import shared
from anytile.testing import assert_ulp, reference

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def dev():
    with at.device("npu:npu2", schedule_seed=5) as opened:
        yield opened


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(shared, "decodes", lambda _: True)


def whole_numbers(*shape, dtype=bfloat16, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)


def interpreted(dev, function, *inputs, **options):
    kernel = dev.kernel(function, **options)
    assert {name.rpartition("/")[2] for name in kernel.sources(*inputs) if name.endswith(".cc")} == {
        "interpreter.cc"
    }
    return kernel(*inputs)


def layer(x, norm, to_queries, keys, values, mask, to_hidden, gate, up, down):
    queries = (ops.rms_norm(x, norm) @ to_queries.T).reshape(4, 1, 16)
    x = x + ops.attention(queries, keys, values, mask).reshape(1, 64) @ to_hidden.T
    hidden = ops.rms_norm(x, norm)
    return x + ops.swiglu(hidden @ gate.T, hidden @ up.T) @ down


def layer_inputs(length=70):
    rng = np.random.default_rng(0)
    shapes = (1, 64), 64, (64, 64), (2, length, 16), (2, length, 16), length, (64, 64), *[(100, 64)] * 3
    return [(rng.standard_normal(shape) / 4).astype(bfloat16) for shape in shapes]


def test_a_token_loads_one_design_and_the_next_loads_none(dev):
    kernel, inputs = dev.kernel(layer), layer_inputs()
    dev.kernel("exp")(inputs[0])
    first, second = kernel.profile(*inputs), kernel.profile(*inputs)
    assert first.launches > 7
    assert (first.design_changes, second.design_changes) == (1, 0)
    assert kernel.profile(*layer_inputs(length=9)).design_changes == 0
    assert dev.kernel("exp").profile(inputs[0]).design_changes == 1
    assert kernel.profile(*inputs).design_changes == 1
    np.testing.assert_allclose(
        kernel(*inputs).numpy().astype(float), reference(layer, *inputs).astype(float), atol=2**-7
    )


@pytest.mark.parametrize("shape", [(5, 4), (300, 4, 4)], ids=str)
def test_many_rows_keep_designs_of_their_own(dev, shape):
    sources = dev.kernel(lambda x, w: x @ w @ w @ w @ w).sources(whole_numbers(*shape), whole_numbers(4, 4))
    assert not any(name.endswith("code.txt") for name in sources)


def test_it_can_be_turned_off():
    with at.device("npu", shared_design=False) as apart:
        assert not any(name.endswith("code.txt") for name in apart.kernel(layer).sources(*layer_inputs()))
    with pytest.raises(TypeError, match="True or False, not 'no'"):
        at.device("npu", shared_design="no")


def test_a_launch_that_cannot_be_interpreted_is_counted(dev):
    def scrambled(x, w, bits):
        return ((((x @ w @ w).astype(np.int32) << bits).astype(bfloat16) @ w) @ w,)

    inputs = whole_numbers(1, 4), np.eye(4, dtype=bfloat16)[::-1].copy(), np.arange(4, dtype=np.int32)
    kernel = dev.kernel(scrambled)
    assert_ulp(kernel(*inputs), reference(scrambled, *inputs))
    assert kernel.profile(*inputs).design_changes == 2


def test_an_edited_design_is_another(dev):
    kernel, inputs = dev.kernel(layer), layer_inputs()
    kernel(*inputs)
    edited = dev.kernel(
        layer,
        postprocess=lambda name, text: text.replace("2 : i32) :", "1 : i32) :", name == "launch2/aie.mlir"),
    )
    assert edited.profile(*inputs).design_changes == 2


def test_a_hang_loses_nothing_that_the_next_launch_needs(dev):
    def without_code(name, text):
        return "0 99 0 0 0" if name == "launch2/code.txt" else text

    inputs = layer_inputs()
    before = dev.kernel(layer)(*inputs).numpy()
    with pytest.raises(at.AnytileError):
        dev.kernel(layer, postprocess=without_code)(*inputs)
    assert_ulp(dev.kernel(layer)(*inputs), before)


def test_weights_stream_at_nearly_the_rate_of_dram(dev, always):
    x, weight = whole_numbers(1, 576), whole_numbers(1536, 576)
    assert dev.kernel(lambda x, weight: x @ weight.T).profile(x, weight).cycles < 1.3 * weight.nbytes / 29


@pytest.mark.parametrize("seed", range(12))
def test_products(dev, always, seed):
    def dense(a, b, bias, column, scale):
        return np.maximum(a @ b + bias, column) * scale

    rng = random.Random(seed)
    batch, rows = rng.choice([(), (), (3,)]), rng.randint(1, 4)
    inner, columns = (rng.choice([2, 7, 32, 50, 333, 2100]) for _ in "kn")
    a, b = (
        whole_numbers(*batch, rows, inner),
        whole_numbers(*batch, inner, min(columns, 500_000 // inner), seed=1),
    )
    inputs = a, b, whole_numbers(b.shape[-1], dtype=np.float32), whole_numbers(rows, 1), 0.5
    tiles = rng.sample([tile for tile in dev.tiles if tile.kind is at.TileKind.COMPUTE], rng.choice([3, 32]))
    weights = dev.buffer(b.mT).mT if seed % 2 else b
    assert_ulp(interpreted(dev, dense, a, weights, *inputs[2:], tiles=tiles), reference(dense, *inputs))


@pytest.mark.parametrize("shape", [(1, 2), (70, 3), (9, 65), (3, 5, 34), (2, 9000)], ids=str)
def test_maps_and_reductions(dev, always, shape):
    def mixed(x, column, counts, scale):
        low, high = x.min(-1, keepdims=True), (x * column).max(-1, keepdims=True)
        steps = np.minimum(np.maximum(counts * 3 - 1, -7) // 2 + x.astype(np.int32), 4) ^ ~counts
        chosen = ((x < column) | (counts <= 0)) & ~(steps == counts) & (x != 1) & (counts < 3) | (x >= high)
        return np.where(chosen & x.astype(bool), at.stage(-x * scale), abs(x - low) / 4 + steps), (
            x + high
        ).sum(-1)

    inputs = (
        whole_numbers(*shape),
        whole_numbers(*shape[:-1], 1, dtype=np.float32),
        whole_numbers(shape[-1], dtype=np.int32),
        1.01,
    )
    assert_ulp(interpreted(dev, mixed, *inputs), reference(mixed, *inputs))


def test_elementary_functions(dev, always):
    def elementary(x):
        return np.exp(x), np.log(x), np.sqrt(x), np.minimum(x, 1), np.maximum(x, 1)

    x = np.linspace(0.01, 9, 300).astype(bfloat16)
    assert_ulp(interpreted(dev, elementary, x), reference(elementary, x), 1)


@pytest.mark.parametrize(
    ("queries", "keys", "causal"), [(1, 1, False), (1, 131, True), (3, 70, True), (4, 64, False)]
)
def test_attention(dev, always, queries, keys, causal):
    def attend(q, k, v):
        return ops.attention(q, k, v, causal=causal)

    rng = np.random.default_rng(0)
    inputs = [
        rng.standard_normal(shape).astype(bfloat16)
        for shape in [(6, queries, 24), (2, keys, 24), (2, keys, 40)]
    ]
    got = interpreted(dev, attend, *inputs).numpy()
    np.testing.assert_allclose(got.astype(float), reference(attend, *inputs).astype(float), atol=2**-6)
