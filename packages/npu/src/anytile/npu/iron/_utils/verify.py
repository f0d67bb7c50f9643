"""`aie.utils.verify`, with the tolerances of upstream's tests."""

import sys
import warnings

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anytile.backend.support import user_frame
from anytile.npu.iron._utils.benchmark import BenchmarkResult, print_benchmark
from anytile.npu.iron._utils.tolerance import USUAL_RTOL

__all__ = ["assert_close_with_benchmark", "assert_pass", "count_mismatches", "nearly_equal"]

_FLOAT32 = np.finfo(np.float32)


def nearly_equal(
    a: ArrayLike, b: ArrayLike, *, rtol: float = USUAL_RTOL, atol: float | None = None
) -> NDArray[np.bool_]:
    """Where the two are equal, or `|a - b| < max(atol, rtol * (|a| + |b|))`."""
    x, y = np.asarray(a, np.float32), np.asarray(b, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        scale = np.minimum(abs(x) + abs(y), _FLOAT32.max)
        return np.asarray(
            (x == y) | (abs(x - y) < np.maximum(rtol * scale, _FLOAT32.tiny if atol is None else atol))
        )


def count_mismatches(
    actual: ArrayLike,
    ref: ArrayLike,
    *,
    rtol: float = USUAL_RTOL,
    atol: float | None = None,
    stop_at_nonfinite: bool = True,
) -> tuple[int, int]:
    """How many elements differ, and how many were compared: by default, those before any inf or NaN."""
    x, y = np.asarray(actual, np.float32).ravel(), np.asarray(ref, np.float32).ravel()
    if x.size != y.size:
        raise ValueError(f"count_mismatches: the result has {x.size} elements, but the reference {y.size}")
    finite = np.isfinite(x) & np.isfinite(y)
    compared = int(finite.argmin()) if stop_at_nonfinite and not finite.all() else x.size
    wrong = ~nearly_equal(x, y, rtol=rtol, atol=atol)
    if missed := np.count_nonzero((wrong & ~(np.isnan(x) & np.isnan(y)))[compared:]):
        warnings.warn(
            f"only the first {compared:,} of {x.size:,} elements were compared, as the next is not finite, "
            f"and {missed:,} of the rest differ; count_mismatches(stop_at_nonfinite=False) compares them all",
            RuntimeWarning,
            stacklevel=user_frame()[1],
        )
    return int(wrong[:compared].sum()), compared


def assert_pass(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    fail_msg: str | None = None,
    print_pass: bool = True,
) -> None:
    """Print `PASS!`, or exit with `FAIL!`. Without a tolerance, the two must be equal."""
    if rtol is None and atol is None:
        passed = np.array_equal(actual, expected)
    else:
        wrong, compared = count_mismatches(
            actual, expected, rtol=USUAL_RTOL if rtol is None else rtol, atol=atol
        )
        # Memory that no kernel wrote reads as NaN here, and must not end the comparison as a pass.
        stopped = np.asarray(actual, np.float32).ravel()[compared:][:1]
        wanted = np.asarray(expected, np.float32).ravel()[compared:][:1]
        passed = wrong == 0 and not (np.isnan(stopped) & np.isfinite(wanted)).any()
    if not passed:
        sys.exit(f"FAIL! {fail_msg or ''}".rstrip())
    if print_pass:
        print("PASS!")


def assert_close_with_benchmark(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    bench: BenchmarkResult,
    ops: float | None = None,
    gflops_fmt: str = ".2f",
    float_rtol: float = 0.05,
    float_atol: float = 0.5,
    fail_msg: str | None = None,
    mismatch_indices: bool = False,
) -> None:
    """As `assert_pass`, exact for integers, with the timings before the verdict."""
    exact = np.asarray(expected).dtype.kind in "iu"
    if exact and mismatch_indices and np.shape(actual) == np.shape(expected):
        first = np.argwhere(np.not_equal(actual, expected))[:5].tolist()
        fail_msg = f"{fail_msg or 'wrong result'}, first at {first}"
    rtol, atol = (None, None) if exact else (float_rtol, float_atol)
    assert_pass(actual, expected, rtol=rtol, atol=atol, fail_msg=fail_msg, print_pass=False)
    print_benchmark(bench)
    if ops is not None and bench.npu is not None:
        print(
            f"{'NPU GFLOPS':29}: {ops / bench.npu.avg_us / 1e3:{gflops_fmt}}{' (modelled)' * bench.modelled}"
        )
    print("PASS!")
