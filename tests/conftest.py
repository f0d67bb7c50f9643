import importlib.util
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from anytile import ops
from anytile.testing import assert_ulp

EXAMPLES = Path(__file__).parents[1] / "examples"


def pytest_collection_modifyitems(items):
    """A conformance class lists, in `slow`, parts of the names of the tests that belong in the sweeps."""
    for item in items:
        if any(part in item.name for part in getattr(item.cls, "slow", ())):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def example():
    """Imports a script in examples/, by its path there without `.py`."""

    def load(name):
        spec = importlib.util.spec_from_file_location(f"example_{Path(name).name}", EXAMPLES / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def check_encoder_layer(example):
    """Runs one layer of examples/embed.py with random weights on a device, and compares it with float32."""
    width, wide, heads, tokens = 64, 160, 2, [3, 1, 4, 1, 5, 9, 2]
    rng, weights, layer = np.random.default_rng(0), {}, "encoder.layer.0"
    for name in ("word", "position", "token_type"):
        weights[f"embeddings.{name}_embeddings.weight"] = rng.standard_normal((16, width), np.float32)

    def parameters(name, *shape):
        weight = rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))
        weights[f"{name}.weight"], weights[f"{name}.bias"] = (
            weight,
            rng.standard_normal(shape[0], np.float32) / 4,
        )
        return weight, weights[f"{name}.bias"]

    def linear(x, name, outputs):
        weight, bias = parameters(f"{layer}.{name}", outputs, x.shape[-1])
        return x @ weight.T + bias

    def norm(x, name):
        return ops.layer_norm(x, *parameters(f"{name}.LayerNorm", width), 1e-12)

    words, positions, segments = weights.values()
    x = norm(words[tokens] + positions[: len(tokens)] + segments[0], "embeddings")
    q, k, v = (
        linear(x, f"attention.self.{role}", width).reshape(len(tokens), heads, -1)
        for role in ("query", "key", "value")
    )
    attention = ops.softmax(np.einsum("qhd,khd->hqk", q, k) / math.sqrt(width / heads))
    attended = np.einsum("hqk,khd->qhd", attention, v).reshape(x.shape)
    x = norm(x + linear(attended, "attention.output.dense", width), f"{layer}.attention.output")
    x = norm(
        x + linear(ops.gelu(linear(x, "intermediate.dense", wide)), "output.dense", width), f"{layer}.output"
    )
    want = x.mean(0) / np.linalg.norm(x.mean(0))

    def check(device):
        config = {"num_hidden_layers": 1, "num_attention_heads": heads, "layer_norm_eps": 1e-12}
        got = example("embed").encoder(device, weights, config)(tokens)
        assert np.linalg.norm(got - want) < 0.02

    return check


@pytest.fixture
def check_stored():
    """Opens the device, buffers and kernels that a release pickled, in tests/stored, and uses them."""

    def check(name):
        stored = pickle.loads((Path(__file__).parent / "stored" / f"{name}.pickle").read_bytes())
        x = np.arange(-6.0, 6.0).reshape(3, 4)
        with stored.pop("device") as device:
            assert all(each.device is device for each in stored.values())
            narrow, wide = stored["bfloat16"], stored["float32"]
            assert (narrow.dtype.name, wide.dtype.name) == ("bfloat16", "float32")
            assert_ulp((narrow, wide, stored.get("tiled", narrow)), (x, x, x))
            assert_ulp((stored["exp"](narrow), stored["add"](narrow, narrow)), (np.exp(x), 2 * x))
            assert_ulp(stored["relu"](narrow), np.maximum(x, 0))
            assert_ulp(stored["rms_norm"](narrow), x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5), 1)

    return check
