import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16

from anytile.npu.iron._utils.tolerance import Tolerance, compare


@pytest.mark.parametrize(
    ("dtype", "actual", "expected", "tolerance", "wrong"),
    [
        (np.int8, [1, 2, 5], [1, 3, 3], None, 2),
        (np.int8, [1, 2, 5], [1, 3, 3], Tolerance.lsb(1), 1),
        (np.float32, [1, 1, np.inf, np.nan], [1.0001, 1.001, np.inf, np.nan], None, 1),
        (np.float32, [np.nan, np.inf], [0, -np.inf], Tolerance.relative(atol=9), 2),
        (bfloat16, [-0.0, -1, 1, 1], [0, 1, 1 + 2**-7, 1 + 2**-6], Tolerance.bf16_ulps(1), 2),
        (bfloat16, [1], [1.001], Tolerance.exact(), 0),
    ],
)
def test_compare(dtype, actual, expected, tolerance, wrong):
    verdict = compare(np.array(actual, dtype), expected, tolerance)
    assert (bool(verdict), verdict.n_mismatch) == (wrong == 0, wrong)


def test_a_share_may_differ():
    assert compare([0, 1], [0, 0], Tolerance(max_mismatch_frac=0.5))
    assert compare([0, 1], [0, 0]).detail == "1 of 2 differ, the first at flat index 1, by up to 1"


def test_a_comparison_that_stops_before_wrong_elements_warns():
    from aie.utils.verify import assert_pass

    with pytest.warns(
        RuntimeWarning, match="only the first 1 of 4 elements were compared.* 2 of the rest differ"
    ):
        assert_pass([1, np.inf, 3, 0], [1, 2, 3, 4], rtol=0.01)
    with warnings.catch_warnings(action="error"):
        assert_pass([1, np.inf, np.nan, 4], [1, np.inf, np.nan, 4], rtol=0.01)
