"""Runs a `BlockKernel` in NumPy. This defines each instruction, and tests compare devices with it."""

import functools
import itertools
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anytile._backend.device import BaseDevice, TileInfo
from anytile._backend.launches import Arguments, Launcher
from anytile._dtypes import Array, Shape, is_float
from anytile._ir import block
from anytile._ir.block import BlockKernel, Index, Instruction, Region, Value, Window
from anytile._ir.primitives import Primitive, cast, identity
from anytile._ir.target import Target
from anytile._passes.split import split
from anytile._protocols import TileKind
from anytile._registry import DeviceSpec


class InterpretedDevice(BaseDevice):
    """Runs the kernels that `target` gives, whole or split, and so compiles no C++."""

    def __init__(self, target: Target, *, splits: bool = False) -> None:
        super().__init__(
            DeviceSpec("interpreter", "", "numpy"), [TileInfo(0, 0, TileKind.COMPUTE, 0)], target
        )
        self._splits = splits
        self.kernels: list[BlockKernel] = []

    def generate(self, kernel: BlockKernel, options: Any) -> Mapping[str, str]:
        self.kernels.append(kernel)
        return {"number": str(len(self.kernels) - 1), "Makefile": ""}

    def load(self, sources: Mapping[str, str], signature: block.Signature, options: Any) -> Launcher:
        kernel = self.kernels[int(sources["number"])]
        parts = split(kernel, reader_fills=self.word == 1) if self._splits else [kernel]
        return functools.partial(interpret, parts, word=self.word)


def interpret(parts: Sequence[BlockKernel], arguments: Arguments, word: int = 1) -> None:
    """Runs a kernel, or the parts of a split one in turn.

    An access outside its array's memory is an `IndexError`, as is one that a DMA of that `word` cannot do.
    """
    pairs = list(zip(arguments.arrays, parts[0].signature.arrays, strict=True))
    arrays = [
        _Array(
            np.frombuffer(pointer.buffer.memory.bytes, each.dtype),
            pointer.offset // each.dtype.itemsize,
            each.is_written,
            max(word // each.dtype.itemsize, 1) if word > 1 else None,
        )
        for pointer, each in pairs
    ]
    for part, ids in itertools.product(parts, itertools.product(*map(range, arguments.grid))):
        _Program(arrays, ids).run(part.body, *arguments.scalars)
    if any(array.stream for array in arrays):
        raise IndexError("a block was sent and never taken")


@dataclass
class _Array:
    elements: Array
    start: int
    is_written: bool
    per_word: int | None
    stream: deque[Array] = field(default_factory=deque)


class _Program:
    def __init__(self, arrays: Sequence[_Array], ids: Sequence[int]) -> None:
        self._arrays, self._ids = arrays, ids
        self._values: dict[Value, Array] = {}
        self._kept: dict[tuple[int, int], Array] = {}

    def run(self, region: Region, *arguments: Any) -> list[Array]:
        self._bind(region.arguments, arguments)
        for instruction in region.instructions:
            self._bind(instruction.results, self._execute(instruction))
        return [self._values[value] for value in region.yields]

    def _bind(self, values: Sequence[Value], contents: Sequence[Any]) -> None:
        for value, content in zip(values, contents, strict=True):
            self._values[value] = np.broadcast_to(cast(content, value.dtype), value.shape)

    def _execute(self, instruction: Instruction) -> Sequence[Any]:
        of = self._values
        match instruction:
            case block.Constant():
                return [instruction.value]
            case block.ProgramId(_, axis):
                return [self._ids[axis]]
            case block.Iota((result,), axis):
                return [np.indices(result.shape)[axis]]
            case block.Apply(_, primitive, arguments):
                return [primitive.evaluate(*(of[each] for each in arguments))]
            case block.Cast(_, source) | block.Broadcast(_, source):
                return [of[source]]
            case block.Stage(_, source, precision):
                return [cast(of[source], precision)]
            case block.Reshape((result,), source):
                return [of[source].reshape(result.shape)]
            case block.Transpose(_, source):
                return [of[source].T]
            case block.Load((result,), window, fill):
                return [self._load(window, result.shape, fill)]
            case block.Gather((result,), window, offsets):
                return [self._load(window, result.shape, None, of[offsets])]
            case block.Store(_, window, source):
                self._store(window, of[source])
                return []
            case block.Move(_, window, shape, fill):
                if (array := self._arrays[window.array]).is_written:
                    self._store(window, array.stream.popleft())
                else:
                    array.stream.append(self._load(window, shape, fill))
                return []
            case block.Pop((result,), number, bounds, fill):
                popped = self._arrays[number].stream.popleft()
                return [np.where(self._inside(bounds, result.shape), popped, of[fill]) if fill else popped]
            case block.Push(_, number, source):
                self._arrays[number].stream.append(of[source])
                return []
            case block.Reduce(_, combiner, source, bound):
                return [_combine(combiner, of[source][..., : self._index(bound)], -1)[..., None]]
            case block.Dot(_, left, right, total):
                wide = np.float64 if is_float(total.dtype) else np.int64
                with np.errstate(all="ignore"):
                    return [of[total] + of[left].astype(wide) @ of[right].astype(wide)]
            case block.Weigh(_, scores, peak, total, sums, scale, seen, slope):
                row, column = np.indices(scores.shape)
                with np.errstate(all="ignore"):
                    scaled = np.where(
                        column < self._index(seen) + slope * row, of[scores] * of[scale], -np.inf
                    )
                    highest = np.maximum(of[peak], scaled.max(-1, keepdims=True))
                    fade, weights = np.exp(of[peak] - highest), np.exp(scaled - highest)
                    return [
                        highest,
                        of[total] * fade + weights.sum(-1, keepdims=True),
                        of[sums] * fade,
                        weights,
                    ]
            case block.Keep(_, scratch, slot, source):
                self._kept[scratch, self._index(slot)] = of[source]
                return []
            case block.Recall(_, scratch, slot):
                return [self._kept[scratch, self._index(slot)]]
            case block.Loop(_, count, initial, body):
                carried = [of[value] for value in initial]
                for counter in range(self._index(count)):
                    carried = self.run(body, counter, *carried)
                return carried
            case block.Fold(_, count, combiner, body):
                parts = [self.run(body, counter) for counter in range(self._index(count))]
                return [_combine(combiner, np.array([part for (part,) in parts]), 0)] if combiner else []
            case block.Branch(_, condition, if_true, if_false):
                return self.run(if_true if of[condition] else if_false)
        raise NotImplementedError(instruction)

    def _index(self, index: Index) -> int:
        return index if isinstance(index, int) else int(self._values[index])

    def _load(self, window: Window, shape: Shape, fill: Value | None, offsets: Any = 0) -> Array:
        elements, inside = self._arrays[window.array].elements, self._inside(window.bounds, shape)
        unspecified = np.nan if is_float(elements.dtype) else 77
        loaded = np.full(shape, self._values[fill] if fill else unspecified).astype(elements.dtype)
        loaded[inside] = elements[self._places(window, inside, offsets)]
        return loaded

    def _store(self, window: Window, values: Array) -> None:
        elements, inside = self._arrays[window.array].elements, self._inside(window.bounds, values.shape)
        elements[self._places(window, inside)] = cast(values[inside], elements.dtype)

    def _inside(self, bounds: Sequence[Index], shape: Shape) -> Array:
        inside = np.ones(shape, bool)
        for along, bound in zip(np.indices(shape), bounds, strict=True):
            inside &= along < self._index(bound)
        return inside

    def _places(self, window: Window, inside: Array, offsets: Any = 0) -> Array:
        array = self._arrays[window.array]
        places = np.full(inside.shape, array.start + self._index(window.offset)) + offsets
        for along, stride in zip(np.indices(inside.shape), window.strides, strict=True):
            places += along * self._index(stride)
        used: Array = places[inside]
        if (used < 0).any():
            raise IndexError("a block starts before its array")
        if array.per_word and (np.setdiff1d(used, used + 1) % array.per_word).any():
            raise IndexError("a run of elements starts inside a word")
        return used


def _combine(combiner: Primitive, values: Array, axis: int) -> Array:
    wide = values.astype(np.float64) if is_float(values.dtype) else values
    with np.errstate(all="ignore"):
        return np.asarray(getattr(np, combiner).reduce(wide, axis, initial=identity(combiner, values.dtype)))
