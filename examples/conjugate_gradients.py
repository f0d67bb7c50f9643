"""Conjugate gradients on a sparse array: how an elastic bar bends, from a stiffness matrix that PyAMG ships.

pip install pyamg
python examples/conjugate_gradients.py
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyamg.gallery import load_example
from scipy.sparse import eye_array
from scipy.sparse.linalg import cg, eigsh

from anytile import sparse


def solve(a: sparse.Array, b: NDArray[Any], tolerance: float = 1e-10) -> tuple[NDArray[Any], int]:
    """The x for which `a @ x` is `b`, and the steps taken. The diagonal of `a` is the preconditioner."""
    diagonal = (a * eye_array(len(b))).sum(axis=1).to_numpy()
    x, residual = np.zeros_like(b), b.copy()
    direction = residual / diagonal
    energy = residual @ direction
    for step in range(1, 10 * len(b)):
        response = a @ direction
        length = energy / (direction @ response)
        x += length * direction
        residual -= length * response
        if np.linalg.norm(residual) <= tolerance * np.linalg.norm(b):
            return x, step
        scaled = residual / diagonal
        previous, energy = energy, residual @ scaled
        direction = scaled + energy / previous * direction
    raise ArithmeticError("no convergence: the matrix must be symmetric and positive definite")


def main() -> None:
    stiffness = sparse.asarray(load_example("bar")["A"], "csr")
    print(stiffness)
    load = np.tile([0.0, 0.0, -1.0], stiffness.shape[0] // 3)  # the same force on every vertex

    displacement, steps = solve(stiffness, load)
    error = np.linalg.norm(stiffness @ displacement - load) / np.linalg.norm(load)
    print(f"{steps} steps, relative residual {error:.1e}, largest displacement {abs(displacement).max():.4f}")

    # The array is an operator for SciPy's solvers as it is.
    theirs, _ = cg(stiffness, load, rtol=1e-10)
    np.testing.assert_allclose(displacement, theirs, atol=1e-6)
    (largest,) = eigsh(stiffness, k=1, return_eigenvectors=False)
    print(f"SciPy's cg agrees, and its eigsh finds a largest eigenvalue of {largest:.1f}")


if __name__ == "__main__":
    main()
