"""SciPy's arrays and matrices. SciPy is imported only to make one."""

import sys
from types import FrameType
from typing import Any

import numpy as np

from anytile._dtypes import BFLOAT16
from anytile.sparse._checks import checked
from anytile.sparse._convert import convert
from anytile.sparse._format import named, resolve, widths_of
from anytile.sparse._storage import Storage


def recognises(value: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return bool(module and module.issparse(value))


def is_matrix(value: object) -> bool:
    """One of the older classes, whose `*` is the matrix product."""
    return recognises(value) and isinstance(value, sys.modules["scipy.sparse"].spmatrix)


def is_probing(frame: FrameType | None) -> bool:
    """Whether `frame` works for SciPy's `@` or `*`, which defer only to what NumPy finds opaque."""
    while frame and str(frame.f_globals.get("__name__")).startswith("scipy.sparse._"):
        if frame.f_code.co_name in ("__matmul__", "__mul__"):
            return True
        frame = frame.f_back
    return False


def to_storage(array: Any) -> Storage:
    """Entries may be unsorted or repeated: SciPy's own flag for that can be stale."""
    if array.format in ("csr", "csc"):
        end = max(0, int(array.indptr[-1])) if array.indptr.size else 0  # SciPy allows room to spare
        positions, coordinates = array.indptr, array.indices[:end]
        name, buffers = array.format, [positions, coordinates, array.data[:end]]
    else:
        entries = array.tocoo()
        positions = coordinates = max(entries.coords, key=lambda column: column.itemsize)
        name, buffers = "coo", [[0, entries.data.size], *entries.coords, entries.data]
    shape = tuple(map(int, array.shape))
    return checked(shape, resolve(name, len(shape), widths_of(positions, coordinates)), buffers)


def from_storage(storage: Storage) -> Any:
    dtype, shape = storage.values.dtype, storage.shape
    if dtype in (BFLOAT16, np.float16):
        raise TypeError(f"to_scipy: SciPy has no sparse {dtype}; write a.astype(np.float32).to_scipy()")
    if not shape:
        raise ValueError("to_scipy: SciPy has no arrays without axes; use to_numpy, or reshape to (1,)")
    try:
        from scipy import sparse
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("to_scipy needs SciPy; run: pip install scipy", name="scipy") from error

    if len(shape) == 2 and storage.format in ("csr", "csc"):
        make = sparse.csr_array if storage.format == "csr" else sparse.csc_array
        result = make(storage.buffers[::-1], shape=shape, copy=True)
    else:
        format = storage.format if storage.format == "coo" else named("coo", len(shape))
        _, *coordinates, values = convert(storage, format).buffers
        result = sparse.coo_array((values, tuple(coordinates)), shape=shape, copy=True)
    result.has_canonical_format = True
    return result
