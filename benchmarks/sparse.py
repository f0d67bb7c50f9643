"""anytile.sparse against SciPy and PyTorch, in float32 with ten entries a row. All allocate their results.

Values are small whole numbers, so that every order of summation gives the same answer.
"""

import contextlib
import functools
import math
import operator
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
import torch

from anytile import sparse
from anytile._dtypes import Array
from benchmarks._harness import Case

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


def _matrix(kind: str, entries: int, side: int, seed: int) -> Any:
    random = np.random.default_rng(seed)
    if kind == "uniform":
        rows, columns = random.integers(side, size=(2, entries))
    elif kind == "banded":  # each seed's band lies one column further on, so that a sum has to merge
        rows, offsets = np.divmod(np.arange(entries), entries // side)
        columns = (rows + offsets - 5 + seed) % side
    else:  # the nth longest row or column has a share of n ** (-2 / 3)
        ranks = (side * random.random((2, entries)) ** 3).astype(int)
        rows, columns = (random.permutation(side)[rank] for rank in ranks)
    places = rows.astype(np.int32), columns.astype(np.int32)
    matrix = scipy.sparse.csr_array((np.ones(entries, np.float32), places), shape=(side, side))
    matrix.data[:] = random.integers(1, 5, matrix.nnz)
    return matrix


def _answer(result: Any) -> list[Array]:
    """Of a sparse result, its rows' lengths and its product with random weights, which need no sort."""
    if isinstance(result, sparse.Array):
        result = result.to_numpy() if result.format == "dense" else result.to_scipy()
    elif isinstance(result, torch.Tensor) and result.is_sparse_csr:
        buffers = result.values(), result.col_indices(), result.crow_indices()
        result = scipy.sparse.csr_array(tuple(buffer.numpy() for buffer in buffers), shape=result.shape)
    if not scipy.sparse.issparse(result):
        return [np.asarray(result)]
    weights = np.random.default_rng(0).integers(1, 2**20, result.shape[1]).astype(np.float64)
    return [np.diff(result.tocsr().indptr), result @ weights]


def _for_each_library(x: Any) -> tuple[Any, Any, Any]:
    if isinstance(x, np.ndarray):
        return x, x, torch.from_numpy(x)
    array = sparse.asarray(x)
    return array, x, array.to_torch()


def _algebra(kind: str, power: int) -> Iterator[Case]:
    side, random = 10 ** (power - 1), np.random.default_rng(2)
    a, b = (_for_each_library(_matrix(kind, 10**power, side, seed)) for seed in (0, 1))
    vector, columns = (
        _for_each_library(random.integers(1, 5, shape).astype(np.float32)) for shape in (side, (side, 32))
    )

    def case(name: str, target: float, operation: Callable[..., Any], right: Any, *peers: str) -> Case:
        ours, *theirs = (functools.partial(operation, *pair) for pair in zip(a, right, strict=True))
        calls = dict(zip(("scipy", "torch"), theirs, strict=True))
        chosen = {peer: calls[peer] for peer in peers or calls}
        return Case(f"{name} {kind} 1e{power}", ours, chosen, target, answer=_answer)

    yield case("@ vector", 1.4, operator.matmul, vector)
    yield case("@ 32, SciPy", 3, operator.matmul, columns, "scipy")
    yield case("@ 32, PyTorch", 1.2, operator.matmul, columns, "torch")
    yield case("@ CSR", 1.5, operator.matmul, b)
    yield case("+ CSR", 3, operator.add, b)


def _conversions(power: int) -> Iterator[Case]:
    def case(name: str, ours: Any, theirs: Any) -> Case:
        peers = {"scipy": functools.partial(*theirs)}
        return Case(f"{name} 1e{power}", functools.partial(*ours), peers, 1.2, answer=_answer)

    entries, side = 10**power, 10 ** (power - 1)
    a = _matrix("uniform", entries, side, 0)
    csr, coo, shape = sparse.asarray(a), a.tocoo(), (side // 2, side * 2)
    yield case("COO to CSR", (sparse.asformat, sparse.asarray(coo), "csr"), (coo.tocsr,))
    yield case("CSR to CSC", (sparse.asformat, csr, "csc"), (a.tocsc,))
    yield case("reshape", (sparse.reshape, csr, shape), (a.reshape, shape))

    order = np.random.default_rng(2).permutation(coo.nnz)
    shuffled = scipy.sparse.coo_array((coo.data[order], (coo.row[order], coo.col[order])), shape=coo.shape)
    yield case("unsorted SciPy COO to CSR", (sparse.asarray, shuffled, "csr"), (shuffled.tocsr,))

    tenth_full = _matrix("uniform", entries, math.isqrt(10 * entries), 3)
    dense = np.ones(tenth_full.shape, np.float32)
    yield case(
        "CSR + dense", (sparse.add, sparse.asarray(tenth_full), dense), (operator.add, tenth_full, dense)
    )


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    torch.set_num_threads(1)
    yield
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(len(cores))


def cases() -> Iterator[Case]:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    for power in (6, 7):
        for kind in ("uniform", "banded", "power-law"):
            for case in _algebra(kind, power):
                yield case
                with _one_thread():
                    yield replace(case, name=f"{case.name}, 1 thread", target=None)
        yield from _conversions(power)
