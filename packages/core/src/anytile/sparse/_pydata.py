"""The arrays of pydata/sparse, which is imported only to make one."""

import sys
from typing import Any

import numpy as np

from anytile._dtypes import BFLOAT16
from anytile.sparse._checks import checked
from anytile.sparse._convert import convert
from anytile.sparse._format import named, resolve, widths_of
from anytile.sparse._storage import Storage, from_dense


def recognises(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("sparse"), "SparseArray", ()))


def to_storage(array: Any) -> Storage:
    """Entries may be unsorted or repeated."""
    shape = tuple(map(int, array.shape))
    if not shape:
        return from_dense(array.todense())
    if array.fill_value != 0:
        raise ValueError(
            f"asarray: what is not stored must be 0, and this array's fill_value is {array.fill_value}; "
            "subtract that first, or pass x.todense()"
        )
    if len(shape) == 2 and getattr(array, "compressed_axes", None):
        name = "csr" if array.compressed_axes[0] == 0 else "csc"
        format = resolve(name, 2, widths_of(array.indptr, array.indices))
        return checked(shape, format, [array.indptr, array.indices, array.data])
    entries = array.asformat("coo")
    format = resolve("coo", len(shape), widths_of(entries.coords, entries.coords))
    return checked(shape, format, [[0, entries.data.size], *entries.coords, entries.data])


def from_storage(storage: Storage) -> Any:
    if (dtype := storage.values.dtype) in (BFLOAT16, np.float16):
        raise TypeError(
            f"to_pydata: pydata/sparse cannot compute in {dtype}; write a.astype(np.float32).to_pydata()"
        )
    try:
        import sparse
    except ModuleNotFoundError as error:
        message = "to_pydata needs pydata/sparse; run: pip install sparse"
        raise ModuleNotFoundError(message, name="sparse") from error

    shape = storage.shape
    if not shape:
        return sparse.COO.from_numpy(storage.dense_view().copy())
    if len(shape) == 2 and storage.format in ("csr", "csc"):
        buffers = tuple(buffer.copy() for buffer in reversed(storage.buffers))
        return sparse.GCXS(buffers, shape, compressed_axes=storage.format.order[:1])
    _, *coordinates, values = convert(storage, named("coo", len(shape))).buffers
    return sparse.COO(np.array(coordinates, np.intp), values.copy(), shape, has_duplicates=False, sorted=True)
