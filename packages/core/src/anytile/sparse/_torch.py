"""PyTorch's sparse tensors. PyTorch is imported only to make one."""

import sys
from typing import Any

import numpy as np

from anytile._backend.arrays import host_array
from anytile._dtypes import BFLOAT16, Array
from anytile.sparse._checks import checked
from anytile.sparse._convert import convert
from anytile.sparse._format import DENSE, Format, is_dense, named, widest, widths_of
from anytile.sparse._storage import Storage, from_dense

_WHAT = "asarray: x"


def recognises(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor) and "sparse" in str(value.layout)


def to_storage(tensor: Any) -> Storage:
    """Entries may be unsorted or repeated. The dense axes of a hybrid tensor become dense levels."""
    torch, shape = sys.modules["torch"], tuple(tensor.shape)
    if tensor.requires_grad:
        raise ValueError(f"{_WHAT} requires gradients, which kernels do not record; pass tensor.detach()")
    if not tensor.sparse_dim():
        return from_dense(host_array(tensor.to_dense(), _WHAT))

    is_matrix = tensor.dim() - tensor.dense_dim() == 2
    if is_matrix and tensor.layout == torch.sparse_csr:
        name, parts = "csr", (tensor.crow_indices(), tensor.col_indices(), tensor.values())
    elif is_matrix and tensor.layout == torch.sparse_csc:
        name, parts = "csc", (tensor.ccol_indices(), tensor.row_indices(), tensor.values())
    else:
        # The methods without an underscore refuse a tensor that is not coalesced.
        tensor = tensor.to_sparse_coo()
        name, parts = (
            "coo",
            (torch.tensor([0, tensor._nnz()], device="cpu"), *tensor._indices(), tensor._values()),
        )
    *indices, values = (host_array(part, _WHAT) for part in parts)
    outer = named(name, len(shape) - tensor.dense_dim())
    inner = range(len(outer.order), len(shape))
    format = Format([*outer.levels, *[DENSE] * len(inner)], [*outer.order, *inner])
    return checked(shape, widest(format, widths_of(*indices[:2])), [*indices, values.reshape(-1)])


def from_storage(storage: Storage) -> Any:
    try:
        import torch
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("to_torch needs PyTorch; run: pip install torch", name="torch") from error

    def copied(array: Array) -> Any:
        if array.dtype == BFLOAT16:
            return copied(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array.copy())

    shape = storage.shape
    if is_dense(storage.format):
        return copied(storage.dense_view())
    if len(shape) == 2 and storage.format in ("csr", "csc"):
        positions, coordinates, values = storage.buffers
        index_type = np.promote_types(positions.dtype, coordinates.dtype)
        indices = (torch.from_numpy(buffer.astype(index_type)) for buffer in (positions, coordinates))
        make = torch.sparse_csr_tensor if storage.format == "csr" else torch.sparse_csc_tensor
        return make(*indices, copied(values), shape, device="cpu", check_invariants=False)
    _, *columns, values = convert(storage, named("coo", len(shape))).buffers
    places = torch.from_numpy(np.array(columns, np.int64))
    return torch.sparse_coo_tensor(
        places, copied(values), shape, device="cpu", check_invariants=False, is_coalesced=True
    )
