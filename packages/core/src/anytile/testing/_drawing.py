"""Seeded block kernels with every kind of instruction, to compare a device with the interpreter."""

import random
from collections.abc import Callable, Sequence

import numpy as np

from anytile._backend.device import BaseDevice
from anytile._backend.launches import Arguments, Launcher, Pointer
from anytile._dtypes import BFLOAT16, FLOAT32, INT32, INT64, Array
from anytile._ir import block
from anytile._ir.block import Index, Value
from anytile._ir.builder import KernelBuilder
from anytile._ir.primitives import Primitive
from anytile._passes.binding import Geometry
from anytile.testing._interpreter import interpret
from anytile.testing._reference import assert_ulp

_ROUNDS = 3
_LIMIT = 9


class Drawing:
    """Its floats are small whole numbers, so every order of summing gives the same bits."""

    def __init__(self, device: BaseDevice, seed: int, shapes: Sequence[tuple[int, int]]) -> None:
        self._device, self._rng, self._out = device, random.Random(seed), KernelBuilder()
        self._shape = rows, columns = self._rng.choice(shapes)
        # The last block of each axis is ragged, and every run is whole words.
        self._word = max(1, device.word // BFLOAT16.itemsize)
        self._sizes = 2 * rows - rows // 2, 3 * columns - columns // 3 // self._word * self._word
        self._pitch = self._sizes[1] + _ROUNDS * self._word
        grid = -(-self._sizes[0] // rows), -(-self._sizes[1] // columns)
        spans = (self._sizes[0] * self._pitch,) * 3
        self._geometry = Geometry(grid, {"rounds": _ROUNDS}, spans, self._sizes[0] * self._sizes[1])

        out = self._out
        for number in range(3):
            out.array(f"array{number}", self._rng.choice([BFLOAT16, FLOAT32]), is_written=number == 2)
        self._rounds = out.scalar("rounds")
        self._ids = [out.define(block.ProgramId, INT64, (), axis) for axis in range(2)]
        out.emit(block.Store, [], self._window(2, 0), self._value(3, 0))
        self.kernel = out.finish("drawn", 2)

    def load(self) -> Launcher:
        device, options = self._device, self._device.kernel_options()
        sources = device.generate_for(self.kernel, self._geometry, options)
        return device.load(sources, self.kernel.signature, options)

    def check(self, launcher: Launcher) -> None:
        assert_ulp(self._run(launcher), self._run(lambda arguments: interpret([self.kernel], arguments)))

    def _run(self, launcher: Launcher) -> Array:
        rng, shape = np.random.default_rng(0), (self._sizes[0], self._pitch)
        arrays = (rng.integers(-2, 3, shape).astype(each.dtype) for each in self.kernel.signature.arrays)
        buffers = [self._device.buffer(array) for array in arrays]
        launcher(Arguments([Pointer(each, 0) for each in buffers], [_ROUNDS], self._geometry, False))
        if storage := buffers[-1].storage:
            storage.written(by_launch=True)
        return buffers[-1].numpy()

    def _window(self, array: int, shift: Index) -> block.Window:
        index, strides = self._out.index, (self._pitch, 1)
        offset, bounds = index(Primitive.MULTIPLY, shift, self._word), []
        for program, size, length, stride in zip(self._ids, self._shape, self._sizes, strides, strict=True):
            start = index(Primitive.MULTIPLY, program, size)
            offset = index(Primitive.ADD, offset, index(Primitive.MULTIPLY, start, stride))
            bounds.append(index(Primitive.MINIMUM, index(Primitive.SUBTRACT, length, start), size))
        return block.Window(array, offset, strides, tuple(bounds))

    def _value(self, depth: int, shift: Index) -> Value:
        out, shape, rng = self._out, self._shape, self._rng
        if not depth:
            window = self._window(rng.randrange(2), shift)
            return out.define(block.Load, FLOAT32, shape, window, out.constant(1, FLOAT32))
        a = self._value(depth - 1, shift)

        def another(shift: Index = shift) -> Value:
            return self._value(depth - 1, shift)

        def transposed(value: Value) -> Value:
            return out.define(block.Transpose, FLOAT32, value.shape[::-1], value)

        def reduced(value: Value) -> Value:
            combiner, bound = rng.choice([Primitive.ADD, Primitive.MAXIMUM]), rng.randint(1, shape[1])
            return out.define(block.Reduce, FLOAT32, (shape[0], 1), combiner, value, bound)

        def iota() -> Value:
            return out.define(
                block.Cast, FLOAT32, shape, out.define(block.Iota, INT32, shape, rng.randrange(2))
            )

        def step(counter: Value, first: Value, second: Value) -> list[Value]:
            return [second, out.apply(Primitive.SUBTRACT, first, another(counter))]

        is_first = out.apply(Primitive.LESS, self._ids[1], out.constant(1, INT64))
        choices: list[Callable[[], Value]] = [
            lambda: out.apply(Primitive.MULTIPLY, a, another()),
            lambda: out.apply(Primitive.WHERE, out.apply(Primitive.LESS, a, iota()), a, another()),
            lambda: out.apply(Primitive.SUBTRACT, a, reduced(another())),
            lambda: out.define(block.Reshape, FLOAT32, shape, transposed(a)),
            lambda: self._dot(self._small(self._dot(a, transposed(another())), out.constant(0, FLOAT32)), a),
            lambda: out.loop(self._rounds, [a, iota()], step)[0],
            lambda: out.fold(self._rounds, Primitive.ADD, lambda counter: [another(counter)])[0],
            lambda: out.branch(is_first, lambda: [another()], lambda: [a])[0],
        ]
        return self._small(rng.choice(choices)(), a)

    def _dot(self, left: Value, right: Value) -> Value:
        out, target = self._out, self._device.compiler_target
        if target and target.dot_types:
            left, right = (out.define(block.Cast, target.dot_types[0], x.shape, x) for x in (left, right))
        zeros = out.broadcast(out.constant(0, FLOAT32), (left.shape[0], right.shape[1]))
        return out.define(block.Dot, FLOAT32, zeros.shape, left, right, zeros)

    def _small(self, value: Value, otherwise: Value) -> Value:
        out = self._out
        fits = out.apply(Primitive.LESS, out.apply(Primitive.ABSOLUTE, value), out.constant(_LIMIT, FLOAT32))
        return out.apply(Primitive.WHERE, fits, value, otherwise)
