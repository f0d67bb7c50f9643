"""An array as the operator of SciPy's iterative solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose
from scipy.sparse import linalg

from anytile import sparse

SYMMETRIC = sp.diags_array([-1.0, 4.0, -1.0], offsets=[-3, 0, 3], shape=(40, 40)).tocsr()
SYMMETRIC += sp.diags_array(np.arange(40) / 8)
LOPSIDED = SYMMETRIC + sp.eye_array(40, k=1)
X = np.random.default_rng(0).standard_normal(40)


@pytest.mark.parametrize(
    "name", ["cg", "minres", "bicg", "bicgstab", "cgs", "gcrotmk", "gmres", "lgmres", "qmr", "tfqmr"]
)
def test_square_systems(name):
    m = SYMMETRIC if name in ("cg", "minres") else LOPSIDED
    x, status = getattr(linalg, name)(sparse.asarray(m), m @ X, rtol=1e-10)
    assert status == 0
    assert_allclose(x, X, atol=1e-7)


def test_bfloat16_values_and_a_preconditioner():
    inverse_diagonal = sparse.asarray(sp.diags_array(1 / SYMMETRIC.diagonal()), "csr")
    x, _ = linalg.cg(
        sparse.asarray(SYMMETRIC).astype(bfloat16), SYMMETRIC @ X, M=inverse_diagonal, rtol=1e-10
    )
    assert_allclose(x, X, atol=1e-7)


@pytest.mark.parametrize("solve", [linalg.lsqr, linalg.lsmr])
def test_least_squares_use_the_conjugate_transpose(solve):
    m = sp.vstack([LOPSIDED * (1 + 2j), SYMMETRIC[:9]], "csr")
    assert_allclose(solve(sparse.asarray(m), m @ X, atol=1e-12, btol=1e-12)[0], X, atol=1e-5)


def test_eigenvalues():
    a, values = sparse.asarray(SYMMETRIC), np.linalg.eigvalsh(SYMMETRIC.toarray())
    assert_allclose(linalg.eigsh(a, k=3, v0=X)[0], values[-3:])
    assert_allclose(linalg.eigsh(a, k=2, sigma=0, v0=X)[0], values[:2])
    assert_allclose(np.sort(linalg.svds(a, k=2, v0=X)[1]), values[-2:])
