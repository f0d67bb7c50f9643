"""A sum's error does not grow with its row, in any flow."""

import numpy as np
import pytest

import anytile as at


def total(x):
    return x.sum(-1)


@pytest.mark.parametrize(
    "spec", ["fpga:ecp5-25k", "fpga:u250", pytest.param("fpga:arria10", marks=pytest.mark.vendor)]
)
def test_long_and_lopsided_rows(spec):
    length = 2**17 + 3
    rows = np.empty((6, length), np.float32)
    rows[0] = 0.1
    rows[1], rows[1, :16] = 5e-8, 1  # a float32 total would drop every small term
    rows[2] = np.random.default_rng(0).uniform(1000, 1001, length)
    rows[3:] = 1
    rows[3, 5], rows[4, 5], rows[5, [5, -1]] = np.inf, np.nan, (np.inf, -np.inf)
    with at.device(spec) as dev, np.errstate(invalid="ignore"):
        got = dev.kernel(total, lanes=1)(rows).numpy()
        np.testing.assert_allclose(got, rows.sum(-1, dtype=np.float64), rtol=3e-7)
