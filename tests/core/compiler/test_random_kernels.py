"""Seeded block kernels of every kind of instruction: the renderers and the split, against the interpreter."""

import ctypes
import random

import numpy as np
import pytest

from anytile._backend.launches import Arguments, Pointer
from anytile._dtypes import BFLOAT16, FLOAT32, INT32, INT64
from anytile._ir import block
from anytile._ir.builder import KernelBuilder
from anytile._passes.binding import Geometry
from anytile._passes.split import split
from anytile.backend import Primitive, Renderer, c_type, compile_library
from anytile.testing import assert_ulp
from anytile.testing._interpreter import interpret

ROWS, COLUMNS, PITCH = 7, 45, 50


class Drawing:
    """Its floats are small whole numbers, so every order of summing gives the same bits."""

    def __init__(self, seed):
        self.rng, self.out = random.Random(seed), KernelBuilder()
        self.shape = self.rng.choice([(2, 20), (4, 4), (1, 33), (3, 1)])
        self.types = [self.rng.choice([BFLOAT16, FLOAT32]) for _ in range(3)]
        for number, dtype in enumerate(self.types):
            self.out.array(f"array{number}", dtype, is_written=number == 2)
        self.rounds = self.out.scalar("rounds")
        self.ids = [self.out.define(block.ProgramId, INT64, (), axis) for axis in range(2)]
        self.out.emit(block.Store, [], self.window(2), self.value(4))
        self.kernel = self.out.finish("drawn", 2)

    def window(self, array, shift=0):
        index, offset, bounds = self.out.index, shift, []
        for program, size, length, stride in zip(
            self.ids, self.shape, (ROWS, COLUMNS), (PITCH, 1), strict=True
        ):
            start = index(Primitive.MULTIPLY, program, size)
            offset = index(Primitive.ADD, offset, index(Primitive.MULTIPLY, start, stride))
            bounds.append(index(Primitive.MINIMUM, index(Primitive.SUBTRACT, length, start), size))
        return block.Window(array, offset, (PITCH, 1), tuple(bounds))

    def value(self, depth, shift=0):
        if not depth:
            window = self.window(self.rng.randrange(2), shift)
            return self.out.define(block.Load, FLOAT32, self.shape, window, self.out.constant(1, FLOAT32))
        out, shape, a = self.out, self.shape, self.value(depth - 1, shift)

        def another(shift=shift):
            return self.value(depth - 1, shift)

        def transposed(value):
            return out.define(block.Transpose, FLOAT32, value.shape[::-1], value)

        def dot(left, right):
            zeros = out.broadcast(out.constant(0, FLOAT32), (left.shape[0], right.shape[1]))
            return out.define(block.Dot, FLOAT32, zeros.shape, left, right, zeros)

        def reduced(value):
            combiner = self.rng.choice([Primitive.ADD, Primitive.MAXIMUM])
            return out.define(
                block.Reduce, FLOAT32, (shape[0], 1), combiner, value, self.rng.randint(1, shape[1])
            )

        def iota():
            return out.define(
                block.Cast, FLOAT32, shape, out.define(block.Iota, INT32, shape, self.rng.randrange(2))
            )

        def step(counter, first, second):
            return [second, out.apply(Primitive.SUBTRACT, first, another(counter))]

        is_first = out.apply(Primitive.LESS, self.ids[1], out.constant(1, INT64))
        drawn = self.rng.choice(
            [
                lambda: out.apply(Primitive.MULTIPLY, a, another()),
                lambda: out.apply(Primitive.WHERE, out.apply(Primitive.LESS, a, iota()), a, another()),
                lambda: out.apply(Primitive.SUBTRACT, a, reduced(another())),
                lambda: out.define(block.Reshape, FLOAT32, shape, transposed(a)),
                lambda: dot(dot(a, transposed(another())), a),
                lambda: out.loop(self.rounds, [a, iota()], step)[0],
                lambda: out.fold(self.rounds, Primitive.ADD, lambda counter: [another(counter)])[0],
                lambda: out.branch(is_first, lambda: [another()], lambda: [a])[0],
            ]
        )()
        is_small = out.apply(Primitive.LESS, out.apply(Primitive.ABSOLUTE, drawn), out.constant(9, FLOAT32))
        return out.apply(Primitive.WHERE, is_small, drawn, a)

    def run(self, cpu, launcher):
        rng = np.random.default_rng(0)
        buffers = [cpu.buffer(rng.integers(-2, 3, (ROWS, PITCH)).astype(dtype)) for dtype in self.types]
        grid = -(-ROWS // self.shape[0]), -(-COLUMNS // self.shape[1])
        launcher(
            Arguments(
                [Pointer(each, 0) for each in buffers], [3], Geometry(grid, {}, (), ROWS * COLUMNS), False
            )
        )
        return buffers[-1].numpy()

    def check(self, cpu, launcher):
        assert_ulp(
            self.run(cpu, launcher), self.run(cpu, lambda arguments: interpret([self.kernel], arguments))
        )


def seeds(quick, more):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, more))]


@pytest.mark.parametrize("seed", seeds(3, 16))
def test_on_the_cpu(cpu, seed):
    drawing = Drawing(seed)
    drawing.check(cpu, cpu.load(cpu.generate(drawing.kernel, None), drawing.kernel.signature, None))


@pytest.mark.parametrize("seed", seeds(3, 16))
def test_the_plain_renderer(cpu, seed):
    drawing = Drawing(seed)
    arrays = "".join(f"{c_type(dtype)}* array{number}, " for number, dtype in enumerate(drawing.types))
    head = f'extern "C" void run({arrays}Int64 rounds, const Int64* id)'
    source = "\n".join(
        [
            '#include "anytile/scalar.hpp"',
            f"namespace anytile {{ {head} {{",
            *Renderer(drawing.kernel).body(),
            "}}",
        ]
    )
    library = ctypes.CDLL(str(compile_library({"kernel.cpp": source}, name="drawn")))

    def launch(arguments):
        addresses = [ctypes.c_void_p(array.address) for array in arguments.arrays]
        for place in np.ndindex(arguments.grid):
            library.run(*addresses, ctypes.c_int64(*arguments.scalars), np.int64(place).tobytes())

    drawing.check(cpu, launch)


@pytest.mark.parametrize("seed", range(12))
def test_the_split(cpu, seed):
    drawing = Drawing(seed)
    parts = split(drawing.kernel, reader_fills=seed % 2)
    assert not any(value.shape for part in parts[::2] for each in part.body.walk() for value in each.results)
    drawing.check(cpu, lambda arguments: interpret(parts, arguments))
