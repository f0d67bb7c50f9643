"""Complex tensors within a graph, as pairs of real ones, and Fourier transforms as products."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from anytile._dtypes import FLOAT32

_LONGEST_TRANSFORM = 4096  # its matrices grow as the square


class Complex(NamedTuple):
    real: Any
    imag: Any

    def map(self, function: Callable[[Any], Any]) -> "Complex":
        return Complex(function(self.real), function(self.imag))


def _lift(x: Any) -> Complex:
    return x if isinstance(x, Complex) else Complex(x.real, x.imag) if type(x) is complex else Complex(x, 0)


def _add(a: Any, b: Any, alpha: float = 1) -> Complex:
    a, b = _lift(a), _lift(b)
    return Complex(*np.broadcast_arrays(a.real + alpha * b.real, a.imag + alpha * b.imag))


def _multiply(a: Any, b: Any) -> Complex:
    a, b = _lift(a), _lift(b)
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _along(x: Any, axis: int, transform: Callable[[Any], Any]) -> Any:
    """`transform` is NumPy's, and gives the matrix of a real input."""
    part = x.real if isinstance(x, Complex) else x
    if (length := int(part.shape[axis])) > _LONGEST_TRANSFORM:
        part._trace.refuse(f"a Fourier transform of {length:,} points; the most is {_LONGEST_TRANSFORM:,}")

    def times(rows: Any, matrix: Any) -> Any:
        return np.swapaxes(np.swapaxes(rows, axis, -1) @ np.ascontiguousarray(matrix, FLOAT32), axis, -1)

    of_real = transform(np.eye(length))
    if not isinstance(x, Complex):
        return Complex(times(x, of_real.real), times(x, of_real.imag))
    of_imag = transform(1j * np.eye(length))
    parts = [np.real, np.imag] if np.iscomplexobj(of_real) else [np.real]
    sums = [times(x.real, part(of_real)) + times(x.imag, part(of_imag)) for part in parts]
    return Complex(*sums) if sums[1:] else sums[0]


def _norm(normalization: int, is_forward: bool) -> Any:
    """ATen's number says what to divide by: nothing, the root of the length, or the length."""
    return ("backward", "ortho", "forward")[normalization if is_forward else 2 - normalization]


def _complex_to_complex(x: Complex, dims: Sequence[int], normalization: int, forward: bool) -> Complex:
    transform = np.fft.fft if forward else np.fft.ifft
    for axis in dims:
        x = _along(x, axis, lambda rows: transform(rows, norm=_norm(normalization, forward)))
    return x


def _real_to_complex(x: Any, dims: Sequence[int], normalization: int, onesided: bool) -> Complex:
    transform = np.fft.rfft if onesided else np.fft.fft
    x = _along(x, dims[-1], lambda rows: transform(rows, norm=_norm(normalization, True)))
    return _complex_to_complex(x, dims[:-1], normalization, True)


def _complex_to_real(x: Complex, dims: Sequence[int], normalization: int, length: int) -> Any:
    x = _complex_to_complex(x, dims[:-1], normalization, False)
    return _along(x, dims[-1], lambda rows: np.fft.irfft(rows, int(length), norm=_norm(normalization, False)))


OPERATORS: dict[str, Callable[..., Any]] = {
    "_fft_c2c": _complex_to_complex,
    "_fft_c2r": _complex_to_real,
    "_fft_r2c": _real_to_complex,
    "abs": lambda x: np.hypot(*x),
    "add": _add,
    "mul": _multiply,
    "sub": lambda a, b, alpha=1: _add(a, b, -alpha),
    "view_as_complex": lambda x: Complex(x[..., 0], x[..., 1]),
    "view_as_real": lambda x: np.stack(x, -1),
}
"""Those that take or give a `Complex`."""

PART_BY_PART = frozenset(
    {
        "alias",
        "clone",
        "expand",
        "flip",
        "mean",
        "neg",
        "permute",
        "select",
        "slice",
        "squeeze",
        "sum",
        "unsqueeze",
        "view",
    }
)
