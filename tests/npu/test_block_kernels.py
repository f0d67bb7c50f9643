"""Block kernels of kinds that the conformance suite does not draw, against the interpreter."""

import functools

import numpy as np
import pytest

import anytile as at
from anytile._backend.launches import Arguments, Pointer
from anytile._dtypes import BFLOAT16, BOOL, FLOAT32, INT32, INT64
from anytile._ir import block
from anytile._ir.builder import KernelBuilder
from anytile._ir.primitives import Primitive
from anytile._passes.binding import Geometry
from anytile.testing._interpreter import interpret

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module", params=["npu1", pytest.param("npu2", marks=pytest.mark.slow)])
def dev(request):
    with at.device(f"npu:{request.param}", schedule_seed=3) as opened:
        yield opened


class Writer(KernelBuilder):
    """Its last array is the result. A primitive is a method, which takes numbers too."""

    def __init__(self, arrays, grid, **sizes):
        super().__init__()
        self.arrays, self.grid, self._sizes = arrays, grid, sizes
        for number, array in enumerate(arrays):
            self.array(f"array{number}", array.dtype, is_written=array is arrays[-1])
        self.sizes = [self.scalar(name) for name in sizes]
        self.ids = [self.define(block.ProgramId, INT64, (), axis) for axis in range(len(grid))]

    def __getattr__(self, name):
        def apply(*operands):
            dtype = [each.dtype for each in operands if isinstance(each, block.Value)][-1]
            values = (x if isinstance(x, block.Value) else self.constant(x, dtype) for x in operands)
            return self.apply(Primitive(name), *values)

        return apply

    def full(self, shape, number, dtype=FLOAT32):
        return self.broadcast(self.constant(number, dtype), shape)

    def cast(self, value, dtype):
        return self.define(block.Cast, dtype, value.shape, value)

    def load(self, dtype, shape, *window, fill=None):
        fill = None if fill is None else self.constant(fill, dtype)
        return self.define(block.Load, dtype, shape, block.Window(*window), fill)

    def store(self, value, *window):
        self.emit(block.Store, [], block.Window(len(self.arrays) - 1, *window), value)

    def reduce(self, name, value):
        shape = *value.shape[:-1], 1
        return self.define(block.Reduce, value.dtype, shape, Primitive(name), value, value.shape[-1])

    def transpose(self, value):
        return self.define(block.Transpose, value.dtype, value.shape[::-1], value)

    def dot(self, left, right, sums):
        return self.define(block.Dot, sums.dtype, sums.shape, left, right, sums)

    def results(self, dev):
        """The device's and the interpreter's."""
        kernel = self.finish("written", len(self.grid))
        geometry = Geometry(self.grid, self._sizes, tuple(array.size for array in self.arrays), 1)
        self.sources = dev.generate_for(kernel, geometry, dev.kernel_options())
        found = []
        for run in dev.load(self.sources, kernel.signature, None), functools.partial(interpret, [kernel]):
            buffers = [dev.buffer(array) for array in self.arrays]
            run(Arguments([Pointer(each, 0) for each in buffers], [*self._sizes.values()], geometry, False))
            found.append(buffers[-1].numpy().astype(float))
        return found


def whole_numbers(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def paged_product(rows, columns):
    """Each sequence multiplies the first so many rows of its pages, which have 8 each, by one matrix."""
    left, right, result = whole_numbers(
        BFLOAT16, (10, 8, rows * 4), (8, columns * 16), (5, rows * 4, columns * 16)
    )
    out = Writer([left, right, result.astype(FLOAT32)], (5, rows, columns))
    sequence, row, column = out.ids
    length = out.remainder(out.multiply(sequence, 19), 25)

    def step(counter, sums):
        page = out.remainder(out.multiply(out.add(sequence, counter), 7), 10)
        start = out.add(out.multiply(page, left[0].size), out.multiply(row, 4))
        used = out.minimum(out.subtract(length, out.multiply(counter, 8)), 8)
        a = out.load(BFLOAT16, (4, 8), 0, start, (1, rows * 4), (4, used), fill=0)
        b = out.load(BFLOAT16, (8, 16), 1, out.multiply(column, 16), (columns * 16, 1), (8, 16))
        return [out.dot(a, b, sums)]

    (sums,) = out.loop(out.floor_divide(out.add(length, 7), 8), [out.full((4, 16), 0)], step)
    place = out.add(
        out.multiply(out.add(out.multiply(sequence, rows), row), 4 * columns * 16), out.multiply(column, 16)
    )
    out.store(sums, place, (columns * 16, 1), (4, 16))
    return out


@pytest.mark.parametrize("sides", [(3, 5), (1, 1), (7, 1)])
def test_lengths_and_pages_that_differ_by_program(dev, sides):
    np.testing.assert_array_equal(*paged_product(*sides).results(dev))


def attention(heads, length, causal, side=32, width=64):
    arrays = [*np.random.default_rng(0).standard_normal((4, heads, length, width)).astype(BFLOAT16)]
    out = Writer(arrays, (heads, -(-length // side)), length=length, blocks=-(-length // side))
    (head, row), (length, blocks) = out.ids, out.sizes

    def window(number):
        start = out.multiply(number, side)
        offset = out.multiply(out.add(out.multiply(head, length), start), width)
        return offset, (width, 1), (out.minimum(out.subtract(length, start), side), width)

    def positions(shape, axis, number):
        return out.add(
            out.define(block.Iota, INT32, shape, axis), out.cast(out.multiply(number, side), INT32)
        )

    def step(column, top, total, sums):
        k, v = (out.load(BFLOAT16, (side, width), array, *window(column), fill=0) for array in (1, 2))
        scores = out.multiply(out.dot(q, out.transpose(k), out.full((side, side), 0)), width**-0.5)
        last = positions((side, 1), 0, row) if causal else out.cast(out.subtract(length, 1), INT32)
        scores = out.where(out.less_equal(positions((1, side), 1, column), last), scores, -np.inf)
        higher = out.maximum(top, out.reduce("maximum", scores))
        weights, decay = (out.exp(out.subtract(each, higher)) for each in (scores, top))
        total = out.add(out.multiply(total, decay), out.reduce("add", weights))
        return higher, total, out.dot(out.cast(weights, BFLOAT16), v, out.multiply(sums, decay))

    q = out.load(BFLOAT16, (side, width), 0, *window(row), fill=0)
    initial = out.full((side, 1), -np.inf), out.full((side, 1), 0), out.full((side, width), 0)
    _, total, sums = out.loop(out.add(row, 1) if causal else blocks, initial, step)
    out.store(out.divide(sums, total), *window(row))
    return out


@pytest.mark.parametrize(
    ("heads", "length", "causal"), [(2, 70, True), (5, 200, True), (1, 150, True), (3, 150, False)]
)
def test_flash_attention(dev, heads, length, causal):
    np.testing.assert_allclose(*attention(heads, length, causal).results(dev), rtol=2**-7, atol=2**-10)


def test_indices_that_are_carried_divided_and_chosen(dev):
    out = Writer(whole_numbers(INT32, 4000, (7, 5, 20)), (7, 5), rounds=3)
    row, column = out.ids

    def outer(counter, place, jump, total):
        def inner(number, total):
            (shift,) = out.branch(out.equal(number, column), lambda: [jump], lambda: [number])
            return [out.add(total, out.load(INT32, (20,), 0, out.add(place, shift), (3,), (17,), fill=-1))]

        (total,) = out.loop(out.add(counter, out.remainder(column, 2)), [total], inner)
        return out.add(place, 40), out.multiply(jump, 2), out.multiply(total, out.cast(jump, INT32))

    initial = out.multiply(out.floor_divide(row, 2), 100), out.constant(1, INT64), out.full((20,), 0, INT32)
    total = out.loop(out.sizes[0], initial, outer)[2]
    out.store(total, out.multiply(out.add(out.multiply(row, 5), column), 20), (1,), (20,))
    np.testing.assert_array_equal(*out.results(dev))


def test_a_store_under_a_branch_of_a_kernel_that_reads_nothing(dev):
    out = Writer(whole_numbers(FLOAT32, (9, 6)), (9,))

    def store():
        value = out.add(out.define(block.Iota, INT32, (6,), 0), out.cast(out.ids[0], INT32))
        out.store(out.cast(value, FLOAT32), out.multiply(out.ids[0], 6), (1,), (6,))
        return []

    out.branch(out.less(out.ids[0], 4), store, list)
    np.testing.assert_array_equal(*out.results(dev))


def test_scratches_masks_and_a_branch_on_data(dev):
    out = Writer(whole_numbers(FLOAT32, (6, 3, 5, 18), (6, 5, 18)), (6,), rounds=3)
    (rounds,), shape = out.sizes, (5, 18)
    blocks, masks = (out.scratch(dtype, shape, rounds) for dtype in (FLOAT32, BOOL))

    def keep(counter):
        x = out.load(
            FLOAT32, shape, 0, out.multiply(out.add(out.multiply(out.ids[0], 3), counter), 90), (18, 1), shape
        )
        out.emit(block.Keep, [], blocks, counter, x, shape)
        out.emit(block.Keep, [], masks, out.subtract(2, counter), out.less(x, 0), shape)
        return [out.reduce("minimum", x)]

    def recall(counter, total, seen):
        x, mask = (
            out.define(block.Recall, FLOAT32, shape, blocks, counter),
            out.define(block.Recall, BOOL, shape, masks, counter),
        )
        whole = out.reduce("add", out.define(block.Reshape, FLOAT32, (90,), x))
        is_negative = out.less(out.define(block.Reshape, FLOAT32, (), whole), 0)
        (term,) = out.branch(is_negative, lambda: [out.where(seen, x, least)], lambda: [total])
        return out.add(total, term), out.bitwise_xor(seen, mask)

    (least,) = out.fold(rounds, Primitive.MAXIMUM, keep)
    total, _ = out.loop(rounds, [out.full(shape, 1), out.full(shape, False, BOOL)], recall)
    out.store(total, out.multiply(out.ids[0], 90), (18, 1), shape)
    np.testing.assert_array_equal(*out.results(dev))


def test_blocks_of_three_axes(dev):
    out = Writer(whole_numbers(BFLOAT16, (5, 3, 4, 22), (3, 22), (5, 3, 4, 22)), (5,))
    window = out.multiply(out.ids[0], 264), (88, 22, 1)
    x = out.load(FLOAT32, (3, 4, 22), 0, *window, (2, 3, 19), fill=1)
    y = out.add(x, out.load(FLOAT32, (3, 1, 22), 1, 0, (22, 0, 1), (3, 1, 22)))
    top = out.reduce("add", out.negative(out.reduce("maximum", y)))
    out.store(
        out.add(out.add(y, top), out.cast(out.define(block.Iota, INT32, (1, 4, 1), 1), FLOAT32)),
        *window,
        (3, 3, 20),
    )
    np.testing.assert_array_equal(*out.results(dev))


@pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT32, INT32], ids=str)
def test_products_of_any_type_order_and_size(dev, dtype):
    wide = INT32 if dtype == INT32 else FLOAT32
    out = Writer([*whole_numbers(dtype, (3, 10, 6), (10, 19 + 1)), *whole_numbers(wide, (3, 19, 6))], (3,))
    left = out.load(dtype, (6, 10), 0, out.multiply(out.ids[0], 60), (1, 6), (5, 9), fill=0)
    right = out.load(dtype, (10, 19), 1, 0, (20, 1), (7, 19), fill=2)
    sums = out.dot(left, right, out.full((6, 19), 1, wide))
    column = out.dot(left, out.full((10, 1), 3, dtype), out.reduce("maximum", sums))
    out.store(out.add(out.dot(left, right, sums), column), out.multiply(out.ids[0], 114), (1, 6), (6, 19))
    np.testing.assert_array_equal(*out.results(dev))


def test_what_it_cannot_do_is_refused_with_the_line(npu):
    def refused(reason, make):
        out = Writer(
            whole_numbers(BFLOAT16, 64, 64) + whole_numbers(INT32, 8) + whole_numbers(FLOAT32, 8), (2,)
        )
        out.line = " (kernel.py:7)"
        out.store(make(out), 0, (1,), (8,))
        with pytest.raises(at.CompileError, match=rf"{reason}.* \(kernel.py:7\)"):
            out.results(npu)

    def gather(out):
        return out.load(FLOAT32, (8,), 0, out.cast(out.load(FLOAT32, (), 1, 0, (), ()), INT64), (1,), (8,))

    refused("multiple of 4 bytes", lambda out: out.load(FLOAT32, (8,), 0, out.ids[0], (1,), (8,)))
    refused("consecutive", lambda out: out.load(FLOAT32, (8,), 0, 0, (2,), (8,)))
    refused("no tanh", lambda out: out.tanh(out.full((8,), 1)))
    refused("no int8", lambda out: out.cast(out.cast(out.full((8,), 1), np.dtype(np.int8)), FLOAT32))
    refused("only on sizes", gather)
