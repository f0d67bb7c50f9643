"""Sparse arrays to and from PyTorch and pydata/sparse, and the example, whose matrix PyAMG ships."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import sparse as pydata
import torch
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

from anytile import sparse

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")

X = np.float32([[0, 1, 0, 2], [0, 0, 0, 0], [3, 4, 0, 5], [0, 0, 6, 0]])
STACK = np.stack([X, 2 * X.T])
LAYOUTS = {"csr": torch.sparse_csr, "csc": torch.sparse_csc, "coo": torch.sparse_coo, "dense": torch.strided}


@pytest.mark.parametrize("format", LAYOUTS)
@pytest.mark.parametrize(
    ("ours", "theirs"), [(np.float32, torch.float32), (bfloat16, torch.bfloat16), (bool, torch.bool)]
)
def test_to_torch_and_back(format, ours, theirs):
    a = sparse.asarray(X[:3], format).astype(ours)
    tensor = a.to_torch()
    assert (tensor.layout, tensor.dtype) == (LAYOUTS[format], theirs)
    assert torch.equal(tensor.to_dense(), torch.from_numpy(X[:3]).to(theirs))
    back = sparse.asarray(tensor)
    assert back.format == format
    for pair in zip(back.buffers, a.buffers, strict=True):
        assert_array_equal(*pair)
        assert pair[0].dtype == ours or pair[0].dtype.kind == "i"


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (X, {"layout": torch.sparse_bsr, "blocksize": (2, 2)}),
        (X, {"layout": torch.sparse_bsc, "blocksize": (2, 1)}),
        (STACK, {"layout": torch.sparse_csr}),
        (STACK, {"layout": torch.sparse_csc}),
        (STACK, {"layout": torch.sparse_bsr, "blocksize": (1, 1)}),
        (STACK, {"layout": torch.sparse_csc, "dense_dim": 1}),
        (STACK, {"layout": torch.sparse_coo, "dense_dim": 2}),
        (X[:0], {"layout": torch.sparse_csr}),
        (X[0], {"layout": torch.sparse_coo}),
        (np.array(3, np.float32), {"layout": torch.sparse_coo}),
    ],
)
def test_blocks_batches_and_dense_axes(x, options):
    a = sparse.asarray(torch.from_numpy(x).to_sparse(**options))
    assert_array_equal(a.to_numpy(), x, strict=True)
    assert_array_equal(a.to_torch().to_dense().numpy(), x, strict=True)


@pytest.mark.parametrize("values", [[1.0, 2.0, 4.0], [[1.0, 0.0], [2.0, 3.0], [4.0, 5.0]]])
def test_a_tensor_that_is_not_coalesced(values):
    tensor = torch.sparse_coo_tensor([[2, 0, 2], [1, 1, 1]], values)
    assert_array_equal(sparse.asarray(tensor).to_numpy(), tensor.to_dense().numpy())


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_a_tensor_shares_nothing_unless_asked(layout):
    def spoil(tensor):
        tensor.values().zero_()
        (tensor.indices() if tensor.is_sparse else tensor.col_indices()).zero_()

    given = torch.from_numpy(X).to_sparse(layout=layout)
    assert np.shares_memory(sparse.asarray(given, copy=False).buffers[-1], given.values().numpy())
    a = sparse.asarray(given)
    spoil(given)
    spoil(a.to_torch())
    assert_array_equal(a.to_numpy(), X)


def test_tensors_as_operands():
    a, tensor = sparse.asarray(X, "csr"), torch.from_numpy(X)
    for product in a @ tensor, tensor @ a, (a @ tensor.to_sparse_csr()).to_numpy():
        assert_array_equal(product, X @ X, strict=True)


def test_bad_tensors():
    with pytest.raises(ValueError, match="one is 9"):
        sparse.asarray(torch.sparse_csr_tensor([0, 1], [9], [1.0], (1, 3), check_invariants=False))
    with pytest.raises(ValueError, match=r"tensor.detach\(\)"):
        sparse.asarray(torch.from_numpy(X).to_sparse().requires_grad_())


@pytest.mark.parametrize(
    ("x", "format", "kind"),
    [
        (X[:3], "csr", "GCXS"),
        (X[:3], "csc", "GCXS"),
        (X, "coo", "COO"),
        (STACK, "csf", "COO"),
        (X[0, 1], "coo", "COO"),
    ],
)
def test_to_pydata_and_back(x, format, kind):
    a = sparse.asarray(x, format)
    theirs = a.to_pydata()
    assert type(theirs).__name__ == kind and (theirs.fill_value == 0 or not x.shape)
    assert_array_equal(theirs.todense(), x, strict=True)
    back = sparse.asarray(theirs)
    assert back.format == (format if kind == "GCXS" else "coo")
    for buffer in (theirs.data, theirs.indices if kind == "GCXS" else theirs.coords):
        buffer[...] = 0
    for ours in a, back:
        assert_array_equal(ours.to_numpy(), x, strict=True)


@pytest.mark.parametrize("make", [pydata.DOK.from_numpy, pydata.GCXS.from_numpy])
@pytest.mark.parametrize("x", [STACK, X[0]])
def test_pydatas_other_layouts(make, x):
    assert_array_equal(sparse.asarray(make(x)).to_numpy(), x, strict=True)


def test_a_fill_value_is_refused():
    with pytest.raises(ValueError, match="fill_value is 1"):
        sparse.asarray(pydata.COO.from_numpy(X) + 1)


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/conjugate_gradients.py"), run_name="__main__")
    assert "SciPy's cg agrees" in capsys.readouterr().out
