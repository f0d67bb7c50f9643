"""Python that runs on a core. Each design also goes through its printed MLIR."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.npu.iron import Buffer, LocalBuffer
from anytile.npu.iron.controlflow import else_, if_, range_, yield_

X = np.array([-7, -3, -1, 0, 2, 5, 9, 100], np.int32)


@pytest.fixture
def run(npu, one_core, tmp_path):
    def both_ways(body, *extra, x=X, **types):
        program = one_core(body, *extra, **types).resolve_program()
        (path := tmp_path / "design.mlir").write_text(str(program))
        direct, printed = (npu.kernel(design)(x).numpy() for design in (program, path))
        np.testing.assert_array_equal(direct, printed)
        return direct

    return both_ways


def each(function):
    def body(x, y):
        for i in range_(len(y)):
            y[i] = function(x[i])

    return body


@pytest.mark.parametrize(
    "function",
    [
        lambda v: 3 - v * 2 + np.int32(5) * v,
        lambda v: -v // 2 + (v * v) % 7,
        lambda v: (v << 3 | 1) ^ (~v >> 1 & 0xFF),
    ],
)
def test_integer_operators(run, function):
    np.testing.assert_array_equal(run(each(function)), function(X))


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_float_operators(run, array, dtype):
    def function(v):
        return 1 - -v * 0.5 / 4

    x = X.astype(dtype)
    np.testing.assert_array_equal(
        run(each(function), x=x, source=array(8, dtype=dtype)), function(X).astype(dtype)
    )


def test_conditions(run):
    def body(x, y):
        for i in range_(8):
            with if_((x[i] < 0) | (i == 7)) as branch:
                y[i] = i
            with else_(branch):
                y[i] = x[i] * 10

    np.testing.assert_array_equal(run(body), [0, 1, 2, 0, 20, 50, 90, 7])


def test_computed_bounds_and_indices(run):
    def body(x, y):
        for i in range_(8):
            y[i] = 0
        for i in range_(1, x[6] - 1, x[4]):
            y[i] = x[x[4] + i // 2]
        y[6] = 1

    np.testing.assert_array_equal(run(body), [0, -1, 0, 0, 0, 2, 1, 5])


def test_a_loop_carries_values(run, array):
    def body(x, y):
        for i, (total, squares), results in range_(8, iter_args=[0, 0], insert_yield=False):
            yield_([total + x[i], squares + x[i] * x[i]])
            sums = results
        y[0], y[1] = sums

    np.testing.assert_array_equal(run(body, result=array(2)), [X.sum(), (X * X).sum()])


def test_views(run, array):
    def body(x, y):
        y[0] = x[1]
        y[1, :2] = x[0, 1:3]
        for i in range_(2):
            y[1][2 + i] = x[i, 0]

    np.testing.assert_array_equal(run(body, source=array(2, 4)), [2, 5, 9, 100, -3, -1, -7, 2])


def test_an_ellipsis_stands_for_the_axes_that_are_left_out(run, array):
    def body(x, y):
        for i in range_(2):
            y[i], y[2 + i], y[4 + i], y[6 + i] = (
                x[..., 1][i, 0],
                x[1, ..., 0][i],
                x[...][0, 0, i],
                x[i, 1, ..., 1],
            )

    x = X.reshape(2, 2, 2)
    want = [x[..., 1][:, 0], x[1, ..., 0], x[0, 0], x[:, 1, 1]]
    np.testing.assert_array_equal(run(body, source=array(2, 2, 2), result=array(8)), np.ravel(want))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_a_loop_index_mixes_with_an_element_in_either_order(run, array, dtype):
    x, index = np.full(8, np.iinfo(dtype).max, dtype), np.arange(8, dtype=dtype)

    def stored(function):
        def body(x, y):
            for i in range_(8):
                y[i] = function(i, x[i])

        return run(body, x=x, source=array(8, dtype=dtype))

    np.testing.assert_array_equal(stored(lambda i, v: (i + v) * 3 - (v * i)), (index + x) * 3 - x * index)
    for halved in (lambda i, v: (i + v) // 2, lambda i, v: (v + i + 0) >> 1):
        if dtype is np.int32:
            np.testing.assert_array_equal(stored(halved), (index + x) // 2)
            continue
        with pytest.raises(at.CompileError, match="would depend on the order in which a loop index"):
            stored(halved)


def test_floats_compare_as_upstreams_do(run, array):
    def body(x, y):
        for i in range_(8):
            y[i] = 0
            with if_(x[i] != 2):
                y[i] = 1

    x = np.float32([1, 2, np.nan, 3] * 2)
    np.testing.assert_array_equal(run(body, x=x, source=array(8, dtype=np.float32)), [1, 0, 0, 1] * 2)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x, y: x[-2], "index -2 counts from the end here, .* write 6"),
        (lambda x, y: [i - 1 >= 0 for i in range_(8)], "compare it as unsigned"),
    ],
)
def test_what_upstream_reads_otherwise_is_a_warning(one_core, body, message):
    with pytest.warns(UserWarning, match=message) as caught:
        one_core(body).resolve_program()
    assert caught[0].filename == __file__


def test_buffers_keep_their_values_between_rounds(npu, one_core):
    def body(x, y, table):
        rounds = LocalBuffer(initial_value=np.zeros(1, np.int32))
        rounds[0] += 1
        for i in range_(8):
            y[i] = x[i] + table[i] * rounds[0]

    kernel = npu.kernel(one_core(body, Buffer(initial_value=np.arange(8, dtype=np.int32)), count=2))
    want = X + [[1], [2]] * np.arange(8)
    np.testing.assert_array_equal(kernel(np.tile(X, 2)).numpy(), want.ravel())


def test_the_dialects(run, array):
    from aie.dialects import arith, index, memref
    from aie.extras import types as T
    from aie.extras.dialects.ext.arith import constant, index_cast
    from aie.helpers.dialects.func import func
    from aie.ir import F32Type

    @func
    def halved(value: np.int32):
        wide = arith.mulf(arith.sitofp(F32Type.get(), value), arith.constant(T.f32(), 0.5))
        return arith.FPToSIOp(T.i32(), wide).result

    def body(x, y):
        words = memref.view(x, (8,), T.i32())
        for i in range_(8):
            word = memref.load(words, [index.add(i, constant(0, index=True))])
            low = arith.extsi(T.i32(), arith.trunci(T.i8(), word * 2))
            small = arith.cmpi(arith.CmpIPredicate.slt, word, index_cast(i, to=T.i32()))
            y[i] = arith.select(small, halved(word), arith.minsi(low, 12))

    got = run(body, x=X.view(np.int8), source=array(32, dtype=np.int8), result=array(8))
    np.testing.assert_array_equal(got, [-3, -1, 0, 0, 1, 10, 12, -56])


def escaping(x, y):
    total = x[0]
    for i in range_(8):
        total = total + x[i]
    y[0] = total


def nesting(x, y):
    for _ in range_(1):
        nesting(x, y)


def breaking(x, y):
    for _ in range_(8):
        break


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (escaping, at.CompileError, "is used outside the range_, if_ or function that made it"),
        (nesting, at.ResourceError, "range_ and if_ nest at most 32 deep"),
        (breaking, at.CompileError, "this range_ was left by break or return"),
        (lambda x, y: max(x[0], 0), TypeError, r"use `with if_\(...\)`"),
        (lambda x, y: [[1, 2][i] for i in range_(2)], TypeError, "cannot index a Python list"),
        (lambda x, y: [i in {0, 1} for i in range_(2)], TypeError, "a lookup in a set or dict"),
        (lambda x, y: {0: 5}.get(x[0], 1), TypeError, "a lookup in a set or dict"),
        (lambda x, y: x[0] in (0, 1), TypeError, "cannot see a value"),
        (lambda x, y: 3 in x, TypeError, "cannot see a value"),
        (lambda x, y: x == 0, TypeError, "cannot be compared as a whole"),
        (lambda x, y: np.zeros(8) != x, TypeError, "cannot be compared as a whole"),
        (lambda x, y: abs(x[0]), TypeError, "abs cannot take"),
        (lambda x, y: 2 ** x[0], TypeError, "multiply, or call"),
        (lambda x, y: float(x[0]), TypeError, "int or float cannot take"),
        (lambda x, y: x[0] << 32, ValueError, "i32 shifts by 0 to 31 bits, not 32"),
        (lambda x, y: x[..., 0, ...], IndexError, "at most one ellipsis"),
        (lambda x, y: x[8], IndexError, r"index 8 is outside axis 0 of an object of \(8,\)"),
        (lambda x, y: x[0, 0], IndexError, "cannot take 2 indices"),
        (lambda x, y: x[0] * 0.5, ValueError, "0.5 is not a value of the type i32"),
        (lambda x, y: x[0] + (x[1] < 0), TypeError, "must have the type i32, not i1"),
        (
            lambda x, y: Buffer(initial_value=np.ones(1, np.uint8))[0] + 1,
            TypeError,
            "unsigned type ui8: use np.int8",
        ),
        (lambda x, y: list(range_(0, 4, 0)), ValueError, "range_: step must be at least 1, not 0"),
    ],
)
def test_mistakes_name_the_line(one_core, body, error, message):
    with pytest.raises(error, match=message) as caught:
        one_core(body).resolve_program()
    assert "test_core_functions.py:" in str(caught.value)


def test_unrolling_has_a_limit(one_core, monkeypatch):
    monkeypatch.setattr("anytile.npu.iron._recording.MOST_OPERATIONS", 100)
    with pytest.raises(at.ResourceError, match="at most 100 operations; Python's range unrolls a loop"):
        one_core(lambda x, y: [x[0] for _ in range(100)]).resolve_program()


def test_a_loop_outside_a_design():
    with pytest.raises(at.CompileError, match="range_ belongs inside a Worker's function or a sequence"):
        next(range_(4))
