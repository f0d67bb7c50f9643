import numpy as np
import pytest
from scipy import special

from anytile._ir.block import Apply
from anytile.backend import Primitive, Target
from anytile.testing import reference
from anytile.testing._interpreter import InterpretedDevice
from anytile.testing._values import all_normal, sweep

COMPOSED = frozenset(map(Primitive, ["erf", "erfc", "expit", "tanh", "reciprocal", "minimum", "maximum"]))


@pytest.mark.parametrize(
    "function", [special.erf, special.erfc, special.expit, np.tanh, lambda x: np.clip(1 / x, -3, 2)]
)
def test_primitives_in_terms_of_others(function):
    dev = InterpretedDevice(Target((1, 1 << 16), (1, 1, 1), expanded=COMPOSED))
    x = np.concatenate(
        [sweep(np.dtype(np.float32)), np.float32([*np.linspace(-10, 10, 200_001), np.inf, -np.inf])]
    )
    got, want = dev.kernel(function)(x).numpy(), reference(function, x)
    on_blocks = [each for each in dev.kernels[0].body.walk() if isinstance(each, Apply) and each.result.shape]
    assert COMPOSED.isdisjoint(each.primitive for each in on_blocks)
    promised = all_normal(want) | ~np.isfinite(x)
    np.testing.assert_allclose(got[promised], want[promised], rtol=5e-6)
