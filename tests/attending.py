"""Attention written out, and the cases in which a chip's kernel for it must agree."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from anytile import ops


def normal(*shape, seed=0, dtype=bfloat16):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def attention_by_rows(q, k, v, mask, causal, scale):
    q, k, v = (x.astype(float) for x in (q, k, v))
    result, keys = np.zeros((*q.shape[:-1], v.shape[-1])), k.shape[-2]
    mask = np.broadcast_to(
        0.0 if mask is None else np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float),
        (*q.shape[:-1], keys),
    )
    for batch, head, query in np.ndindex(q.shape[:-1]):
        seen, shared = (
            max(0, query + 1 + keys - q.shape[-2]) if causal else keys,
            head * k.shape[1] // q.shape[1],
        )
        scores = k[batch, shared, :seen] @ q[batch, head, query] * scale + mask[batch, head, query, :seen]
        weights = np.exp(scores - scores.max(initial=-1e300))
        result[batch, head, query] = weights @ v[batch, shared, :seen] / (weights.sum() or 1)
    return result


def arrays(queries, keys, dtype=bfloat16):
    """Four heads share two of keys. The scores are whole numbers, which any matrix unit gets exactly."""
    q, k = normal(1, 4, queries, 40).round(), normal(1, 2, keys, 40, seed=1).round()
    return q.astype(dtype), k.astype(dtype), normal(1, 2, keys, 24, seed=2, dtype=dtype)


def check(dev, inputs, mask=None, *, causal, scales=(0.2,), tolerance=2**-6):
    kernel = dev.kernel(lambda scale, *each: ops.attention(*each, causal=causal, scale=scale))
    for scale in scales:
        got = kernel(scale, *inputs, *[mask] * (mask is not None)).numpy().astype(float)
        with np.errstate(invalid="ignore"):
            want = attention_by_rows(*inputs, mask, causal, scale)
        np.testing.assert_allclose(got, want, tolerance / 2, tolerance)


class Attention:
    """A subclass has the fixture `dev`."""

    @pytest.mark.parametrize(("queries", "keys"), [(70, 300), (200, 131), (1, 129)])
    def test_causal(self, dev, queries, keys):
        check(dev, arrays(queries, keys), causal=True)

    def test_any_scale(self, dev):
        check(dev, arrays(33, 300), causal=False, scales=(0.2, 1.0, 0.0, -0.3, 1e20))

    def test_infinity_and_nan(self, dev):
        q, k, v = inputs = arrays(33, 300)
        q[0, 0, 5, 0], q[0, 1, 6, 0], k[0, 1, 200, 3] = np.nan, -np.nan, np.inf
        check(dev, inputs, causal=False)
        q[...], k[...] = arrays(33, 300)[:2]
        v[0, 0, 290, 7] = -np.inf
        check(dev, inputs, causal=False)

    @pytest.mark.parametrize("kind", [bool, pytest.param(np.float32, marks=pytest.mark.slow)])
    def test_masks(self, dev, kind):
        mask = normal(33, 140, dtype=np.float32)
        mask[4], mask[5, :130] = -2, -2
        check(
            dev,
            arrays(33, 140),
            mask > -1 if kind is bool else np.where(mask > -1, mask, -np.inf),
            causal=False,
        )

    def test_float32(self, dev):
        q, k, v = (normal(1, 2, length, 40, dtype=np.float32) for length in (35, 50, 50))
        check(dev, (q, k, v[..., :24].copy()), causal=True, tolerance=1e-5)

    @pytest.mark.slow
    def test_many_keys(self, dev):
        check(dev, arrays(40, 1300), causal=True)
