"""Nothing that a caller does to its own arrays, or to its thread, changes a sparse array."""

import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from anytile import sparse

X = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 4, 0, 5]], np.float32)

each_class = pytest.mark.parametrize(
    "make", [sp.csr_array, sp.csc_array, sp.coo_array, sp.csr_matrix, sp.coo_matrix]
)


def buffers_of(m):
    return (*m.coords, m.data) if m.format == "coo" else (m.indptr, m.indices, m.data)


def shared(ours, theirs):
    return [any(np.shares_memory(mine, buffer) for mine in ours.buffers) for buffer in theirs]


@each_class
@pytest.mark.parametrize("format", [None, "csr", "coo"])
def test_scipy_shares_nothing_in_either_direction(make, format):
    given = make(X)
    a = sparse.asarray(given, format)
    back = a.to_scipy()
    assert back.format == (format or given.format) and np.array_equal(back.toarray(), X)
    for m in given, back:
        assert not any(shared(a, buffers_of(m)))
        m.data[m.data < 3] = 0
        m.eliminate_zeros()
    assert np.array_equal(a.to_numpy(), X)


@each_class
def test_sharing_with_scipy_on_request(make):
    given = make(X)
    given.has_canonical_format = False  # stale
    assert all(shared(sparse.asarray(given, copy=False), buffers_of(given)))
    assert all(buffer.flags.writeable for buffer in buffers_of(given))


@pytest.mark.parametrize("wrap", [np.asarray, memoryview])
def test_a_caller_may_reuse_its_buffers(wrap):
    buffers = [np.array([0, 2]), np.array([0, 2]), np.array([1, 3]), np.array([5.0, 6.0])]
    a = sparse.Array((3, 4), "coo", [wrap(buffer) for buffer in buffers])
    assert not any(shared(a, buffers))
    assert all(shared(sparse.Array((3, 4), "coo", buffers, copy=False), buffers))


def test_dense_input_is_shared_unless_a_copy_is_asked_for():
    assert shared(sparse.asarray(X), [X]) == [True]
    assert shared(sparse.asarray(X, copy=True), [X]) == [False]
    assert shared(sparse.asarray(X).astype(X.dtype), [X]) == [False]


def test_indices_cannot_be_made_writable():
    a = sparse.asarray(sp.csr_array(X))
    assert not any(buffer.flags.writeable for buffer in a.buffers)
    for buffer in a.buffers[:-1]:
        with pytest.raises(ValueError, match="WRITEABLE"):
            buffer.flags.writeable = True


def test_a_pickles_buffers_are_not_shared():
    sent = []
    stream = pickle.dumps(sparse.asarray(sp.csr_array(X)), protocol=5, buffer_callback=sent.append)
    assert all(buffer.raw().readonly for buffer in sent[:2])
    received = [np.array(buffer.raw()) for buffer in sent]
    assert not any(shared(pickle.loads(stream, buffers=received), received))


@pytest.mark.parametrize("protocol", [2, 5])
def test_the_pickles_of_version_0_1_0_open_whole(protocol):
    """Each file lists arrays that 0.1.0 stored, beside their formats, buffers and dense values."""
    cases = pickle.loads((Path(__file__).parent / "data" / f"0.1.0-protocol-{protocol}.pickle").read_bytes())
    assert len(cases) == 7
    for array, format, buffers, dense in cases:
        assert (array.shape, array.format) == (dense.shape, sparse.Format(*format))
        for got, want in zip((*array.buffers, array.to_numpy()), (*buffers, dense), strict=True):
            assert (got.dtype, got.tobytes()) == (want.dtype, want.tobytes())


FLUSHING = {
    "x86_64": "__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);",
    "aarch64": 'asm volatile("msr fpcr, %0" : : "r"(1ul << 24));',
}
SUBNORMALS = """
import sys, numpy as np
from anytile import backend, sparse

tiny = np.full((400, 400), 1000, np.uint32).view(np.float32)
source = 'extern "C" void flush() { %s }' % sys.argv[1]
backend.load_library(backend.compile_library({"mode.cpp": source}, name="mode"), "void flush(void);").flush()
assert not (tiny != 0).any()
for x in tiny, tiny[:3]:
    a = sparse.asarray(x, "csr")
    assert a.nnz == (0 + a).nnz == x.size
    assert (a + a).buffers[-1].view(np.uint32).tolist() == [2000] * x.size
    assert (a @ np.ones(400, np.float32)).view(np.uint32).tolist() == [400_000] * len(x)
"""


def test_a_thread_that_flushes_subnormals_loses_no_entries():
    subprocess.run([sys.executable, "-c", SUBNORMALS, FLUSHING[platform.machine()]], check=True)
