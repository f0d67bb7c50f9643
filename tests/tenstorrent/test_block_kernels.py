"""Block kernels that no schedule of the tiler's makes, against the interpreter."""

import numpy as np
import pytest

import anytile as at
from anytile._backend.launches import Arguments, Pointer
from anytile._dtypes import BFLOAT16, BOOL, FLOAT32, INT32, INT64
from anytile._ir import block
from anytile._ir.builder import KernelBuilder
from anytile._ir.function import row_major_strides
from anytile._ir.primitives import Primitive as P
from anytile._passes.binding import Geometry
from anytile.testing._drawing import Drawing
from anytile.testing._interpreter import interpret


@pytest.fixture(
    scope="module",
    params=[
        "wormhole",
        pytest.param("blackhole", marks=pytest.mark.slow),
        pytest.param("theirs", marks=pytest.mark.vendor),
    ],
)
def chip(request):
    return request.getfixturevalue(request.param)


class Kernel(KernelBuilder):
    """Each array and scalar is declared with its contents."""

    def __init__(self):
        super().__init__()
        self.contents, self.numbers = [], {}

    def input(self, values):
        self.contents.append(values)
        return self.array(f"array{len(self.contents)}", values.dtype)

    def output(self, shape, dtype):
        self.contents.append(np.full(shape, 7, dtype))
        return self.array(f"array{len(self.contents)}", dtype, is_written=True)

    def number(self, number, dtype=INT64):
        self.numbers[name := f"number{len(self.numbers)}"] = number
        return self.scalar(name, dtype)

    def real(self, number, shape=()):
        return self.broadcast(self.constant(number, FLOAT32), shape)

    def load(self, array, shape, offset=0, strides=None, bounds=None, fill=None, dtype=None):
        dtype = dtype or (INT32 if self.contents[array].dtype == INT32 else FLOAT32)
        window = block.Window(array, offset, strides or row_major_strides(shape), bounds or shape)
        return self.define(
            block.Load, dtype, shape, window, None if fill is None else self.constant(fill, dtype)
        )

    def read(self, values):
        return self.load(self.input(values), values.shape)

    def write(self, value, dtype=None):
        array = self.output(value.shape, dtype or value.dtype)
        self.emit(block.Store, [], block.Window(array, 0, row_major_strides(value.shape), value.shape), value)

    def cast(self, value, dtype):
        return self.define(block.Cast, dtype, value.shape, value)

    def reshape(self, value, *shape):
        return self.define(block.Reshape, value.dtype, shape, value)

    def transpose(self, value):
        return self.define(block.Transpose, value.dtype, value.shape[::-1], value)

    def reduce(self, combiner, value, bound=None):
        bound = value.shape[-1] if bound is None else bound
        return self.define(block.Reduce, value.dtype, (*value.shape[:-1], 1), combiner, value, bound)

    def dot(self, left, right, total=None):
        total = total or self.real(0, (left.shape[0], right.shape[1]))
        return self.define(block.Dot, FLOAT32, total.shape, left, right, total)

    def results(self, device, grid=()):
        """The device's and the interpreter's."""
        kernel = self.finish("built", len(grid))
        geometry = Geometry(grid, self.numbers, tuple(each.size for each in self.contents), 1)
        options = device.kernel_options()
        launcher = device.load(device.generate_for(kernel, geometry, options), kernel.signature, options)
        for run in (launcher, lambda arguments: interpret([kernel], arguments)):
            buffers = [device.buffer(each) for each in self.contents]
            run(Arguments([Pointer(each, 0) for each in buffers], [*self.numbers.values()], geometry, False))
            arrays = zip(buffers, kernel.signature.arrays, strict=True)
            yield [buffer.numpy().astype(float) for buffer, array in arrays if array.is_written]

    def check(self, device, grid=(), **tolerance):
        for got, want in zip(*self.results(device, grid), strict=True):
            np.testing.assert_allclose(got, want, **{"rtol": 0} | tolerance)


def whole(*shape, dtype=FLOAT32, limit=3):
    return np.random.default_rng(shape).integers(-limit, limit + 1, shape).astype(dtype)


def test_causal_attention(chip):
    heads, length, width, side = (2, 70, 64, 32) if chip.runtime == "sim" else (1, 40, 32, 32)
    inputs = np.random.default_rng(0).standard_normal((3, heads, length, width)).astype(BFLOAT16)
    out = Kernel()
    q, k, v, result = *map(out.input, inputs), out.output(inputs[0].shape, BFLOAT16)
    rows = out.number(length)
    head, own = (out.define(block.ProgramId, INT64, (), axis) for axis in range(2))

    def window(array, number):
        start = out.index(P.MULTIPLY, number, side)
        offset = out.index(P.MULTIPLY, out.index(P.ADD, out.index(P.MULTIPLY, head, rows), start), width)
        height = out.index(P.MINIMUM, out.index(P.SUBTRACT, rows, start), side)
        return block.Window(array, offset, (width, 1), (height, width))

    def load(array, number):
        return out.define(
            block.Load, BFLOAT16, (side, width), window(array, number), out.constant(0, BFLOAT16)
        )

    def step(other, top, total, mixed):
        scores = out.apply(P.MULTIPLY, out.dot(queries, out.transpose(load(k, other))), out.real(width**-0.5))
        lag = out.cast(out.index(P.MULTIPLY, out.index(P.SUBTRACT, own, other), side), INT32)
        latest = out.apply(P.ADD, out.define(block.Iota, INT32, (side, 1), 0), lag)
        is_seen = out.apply(P.LESS_EQUAL, out.define(block.Iota, INT32, (1, side), 1), latest)
        scores = out.apply(P.WHERE, is_seen, scores, out.real(-np.inf))
        higher = out.apply(P.MAXIMUM, top, out.reduce(P.MAXIMUM, scores))
        weights, decay = (out.apply(P.EXP, out.apply(P.SUBTRACT, x, higher)) for x in (scores, top))
        total = out.apply(P.ADD, out.apply(P.MULTIPLY, total, decay), out.reduce(P.ADD, weights))
        mixed = out.apply(P.MULTIPLY, mixed, decay)
        return higher, total, out.dot(out.cast(weights, BFLOAT16), load(v, other), mixed)

    queries = load(q, own)
    start = out.real(-np.inf, (side, 1)), out.real(0, (side, 1)), out.real(0, (side, width))
    _, total, mixed = out.loop(out.index(P.ADD, own, 1), start, step)
    out.emit(block.Store, [], window(result, own), out.apply(P.DIVIDE, mixed, total))
    out.check(chip, (heads, -(-length // side)), atol=2**-7, rtol=2**-7)


def test_nested_loops_swap_their_values(chip):
    out = Kernel()
    array, rounds = out.input(whole(4, 5, 40)), out.number(2)

    def outer(i, a, b, count):
        def inner(j, c, d):
            offset = out.index(P.MULTIPLY, out.index(P.ADD, i, j), 200)
            return d, out.apply(P.SUBTRACT, c, out.load(array, (5, 40), offset))

        c, d = out.loop(out.index(P.ADD, i, 1), [a, b], inner)
        grown = out.apply(P.ADD, d, out.reduce(P.MINIMUM, c, count))
        return b, grown, out.index(P.ADD, count, 17)

    first = out.load(array, (5, 40))
    for each in out.loop(rounds, [first, out.real(1, (5, 40)), out.number(20)], outer)[:2]:
        out.write(each)
    out.check(chip)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch_on_data_and_arithmetic_on_scalars(chip, sign):
    out = Kernel()
    x, scale = out.read(sign * (1 + abs(whole(1, 9)))), out.number(16.0, FLOAT32)
    total = out.reshape(out.reduce(P.ADD, x))
    root = out.apply(P.ADD, out.apply(P.SQRT, scale), total)
    whole_root = out.apply(P.REMAINDER, out.cast(root, INT32), out.number(-5, INT32))
    arms = (
        lambda: [out.apply(P.MULTIPLY, x, root), whole_root],
        lambda: [out.real(2, (1, 9)), out.constant(1, INT32)],
    )
    for each in out.branch(out.apply(P.LESS, total, out.real(0)), *arms):
        out.write(each)
    out.check(chip, rtol=1e-6)


def test_addresses_and_trip_counts_from_an_array(chip):
    out = Kernel()
    table, pages = out.input(np.array([[2, 3, 1], [0, 9, 9], [1, 0, 9]], INT32)), out.input(whole(4, 2, 24))
    row = out.index(P.MULTIPLY, out.define(block.ProgramId, INT64, (), 0), 3)

    def entry(column):
        return out.cast(out.load(table, (), out.index(P.ADD, row, column)), INT64)

    def step(n, total):
        page = out.load(pages, (2, 24), out.index(P.MULTIPLY, entry(out.index(P.ADD, n, 1)), 48))
        return [out.apply(P.ADD, total, page)]

    (total,) = out.loop(count := entry(0), [out.real(0, (2, 24))], step)
    window = block.Window(
        out.output((3, 2, 24), BFLOAT16), out.index(P.MULTIPLY, count, 48), (24, 1), (2, 24)
    )
    out.emit(block.Store, [], window, total)
    out.check(chip, (3,))


@pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT32], ids=str)
def test_windows_of_any_strides_bounds_and_fill(chip, dtype):
    out = Kernel()
    array, step = out.input(whole(700, dtype=dtype, limit=99)), out.number(3)
    blocks = [
        out.load(array, (3, 35), 5, (110, step), (2, 31), fill=-np.inf),
        out.load(array, (3, 35), 600, (-70, -1), (3, 4), fill=0.5),
        out.load(array, (3, 35), 1, (1, 9), (3, 34), fill=np.nan if dtype == FLOAT32 else 0),
        out.load(array, (3, 35), 0, (0, 1), (out.number(0), 35), fill=2),
    ]
    total = blocks[0]
    for each in blocks[1:]:
        total = out.apply(P.MAXIMUM, total, each)
    out.emit(block.Store, [], block.Window(out.output(400, dtype), 3, (120, step), (3, 33)), total)
    out.emit(block.Store, [], block.Window(out.output(400, dtype), 0, (1, 4), (3, 35)), blocks[0])
    out.check(chip)


def test_a_bf16_block_may_be_filled_with_nan(wormhole):
    out = Kernel()
    out.write(out.load(out.input(whole(9, dtype=BFLOAT16)), (3000,), bounds=(9,), fill=np.nan))
    out.check(wormhole)


def test_blocks_of_three_axes(chip):
    out, shape = Kernel(), (3, 5, 9)
    x = out.load(out.input(whole(400)), shape, 1, (100, 16, 1), (2, 4, 9), fill=1)
    for other in (whole(3, 1, 9, dtype=BFLOAT16), whole(1, 5, 1), whole(1, 1, 9)):
        x = out.apply(P.ADD, x, out.read(other))
    x = out.apply(P.MULTIPLY, x, out.cast(out.define(block.Iota, INT32, shape, 1), FLOAT32))
    out.write(x, BFLOAT16)
    out.write(out.reshape(out.reduce(P.ADD, x), 15))
    out.write(out.reshape(x, 3, 45))
    out.check(chip)


def test_scratches_keep_their_order(chip):
    out = Kernel()
    x, slots = out.read(whole(2, 40)), out.number(2)
    floats, counts = out.scratch(FLOAT32, x.shape, slots), out.scratch(INT32, x.shape, 1)

    def recall(slot):
        return out.define(block.Recall, FLOAT32, x.shape, floats, slot)

    out.emit(block.Keep, [], counts, 0, out.define(block.Iota, INT32, x.shape, 1), x.shape)
    out.emit(block.Keep, [], floats, 0, x, x.shape)
    before = recall(0)
    out.fold(
        slots, None, lambda n: out.emit(block.Keep, [], floats, n, out.apply(P.ADD, recall(0), x), x.shape)
    )
    out.write(out.apply(P.MULTIPLY, out.apply(P.ADD, before, recall(0)), recall(1)))
    out.write(out.define(block.Recall, INT32, x.shape, counts, 0))
    out.check(chip)


def test_an_array_is_updated_and_erf_is_composed(chip):
    out = Kernel()
    array = out.output((2, 1100), FLOAT32)
    old = out.load(array, (2, 1100))
    new = out.apply(P.ERF, out.apply(P.DIVIDE, out.read(whole(1, 1100)), old))
    out.emit(block.Store, [], block.Window(array, 0, (1100, 1), (2, 1100)), new)
    out.check(chip, rtol=1e-5)


def test_a_long_fold_of_blocks_is_compensated(wormhole):
    out = Kernel()
    array = out.input(np.full((33, 33), 0.1, FLOAT32))
    out.write(*out.fold(out.number(3000), P.ADD, lambda _: [out.load(array, (33, 33))]))
    out.check(wormhole, rtol=5e-7)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # of a signalling NaN
@pytest.mark.parametrize("divisor", [1, 0])
def test_a_computed_operand_may_not_be_finite(chip, divisor):
    out, divisors = Kernel(), np.ones((6, 5), FLOAT32)
    divisors[[0, 1, 1, 2], [0, 1, 2, 3]] = divisor
    left = out.cast(out.apply(P.DIVIDE, out.read(whole(6, 5)), out.read(divisors)), BFLOAT16)
    out.write(out.dot(left, out.load(out.input(whole(5, 7, dtype=BFLOAT16)), (5, 7), dtype=BFLOAT16)))
    (got,), (want,) = out.results(chip)
    assert divisor or (np.isnan(want).any() and np.isinf(want).any())
    np.testing.assert_array_equal(got, want)


def test_integers(chip):
    rng, out = np.random.default_rng(0), Kernel()
    a, b = rng.integers(-(2**31), 2**31, (2, 30, 31), INT32) >> rng.integers(0, 32, (2, 30, 31), INT32)
    edges = np.array([0, 1, -1, 31, 32, -32, 2**31 - 1, -(2**31)])
    a[:8, :8], b[:8, :8] = edges[:, None], edges
    x, y = out.read(a), out.read(b)
    for primitive in filter(lambda each: each.takes(INT32) and each is not P.WHERE, P):
        out.write(out.cast(out.apply(primitive, *(x, y)[: primitive.arity]), INT32))
    out.write(out.apply(P.WHERE, out.cast(x, BOOL), y, out.constant(-3, INT32)))
    out.check(chip)


def test_integers_are_cast_and_reduced(chip):
    out = Kernel()
    x = out.read(np.random.default_rng(0).integers(-(2**31), 2**31, (3, 40), INT32))
    for combiner in (P.ADD, P.MINIMUM, P.MAXIMUM):
        out.write(out.reduce(combiner, x, 37))
    out.write(out.cast(x, FLOAT32))
    out.write(out.transpose(x))
    out.write(out.cast(out.read(whole(3, 40, limit=2**20) * np.float32(0.37)), INT32))
    out.check(chip)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda out, x: out.apply(P.SIN, x), "it has no sin"),
        (lambda out, x: out.dot(x, x), "a dot takes bfloat16, not float32"),
        (lambda out, x: out.cast(out.cast(x, INT64), FLOAT32), "computes on .* not int64"),
        (lambda out, x: out.load(0, (1, 1), out.cast(out.reshape(x), INT64)), "cannot depend on data"),
    ],
)
def test_a_refusal_has_the_line(wormhole, build, message):
    out = Kernel()
    out.line = " (at mine.py:3)"
    out.write(build(out, out.read(whole(1, 1))))
    with pytest.raises(at.CompileError, match=f"built .*{message}.*mine.py:3"):
        out.check(wormhole)


def test_the_frame_is_reused(wormhole):
    out = Kernel()
    x = out.read(whole(128, 128))
    for _ in range(30):
        x = out.transpose(out.apply(P.SUBTRACT, x, out.reduce(P.MINIMUM, x)))
    out.write(x)
    out.check(wormhole)


@pytest.mark.vendor
def test_a_drawn_kernel_on_their_stack(theirs):
    drawing = Drawing(theirs, 0, [(2, 20)])
    drawing.check(drawing.load())
