"""Access patterns, and the limits that a buffer descriptor puts on them."""

import itertools
import math
from dataclasses import dataclass, replace

from anytile.npu._design.layout import Pool, Segment
from anytile.npu._design.netlist import Descriptor, End
from anytile.npu._mlir.syntax import Pairs
from anytile.npu._target import WORD, TileLimits

LARGEST_ITERATION = 64
LARGEST_REPEAT = 256


@dataclass(frozen=True)
class Pattern:
    """Counted in elements, with the dimensions outermost first."""

    offset: int
    dims: Pairs
    itemsize: int

    @property
    def length(self) -> int:
        return math.prod(size for size, _ in self.dims)

    @property
    def stop(self) -> int:
        """One past the last element touched."""
        return self.offset + 1 + sum((size - 1) * stride for size, stride in self.dims)

    def stop_after(self, length: int) -> int:
        """One past the furthest of its first `length` elements."""
        before, reach, whole = length - 1, 1, 1
        for size, stride in reversed(self.dims):
            before, index = divmod(before, size)
            reach = max(index * stride + reach, (index - 1) * stride + whole if index else 0)
            whole += (size - 1) * stride
        return self.offset + reach

    @property
    def is_contiguous(self) -> bool:
        run = 1
        for size, stride in reversed(self.dims):
            if size > 1 and stride != run:
                return False
            run *= size
        return True

    def __str__(self) -> str:
        return f"sizes {[size for size, _ in self.dims]} and strides {[stride for _, stride in self.dims]}"


def walks(end: End, pool: Pool) -> list[tuple[int, Pattern]]:
    """The descriptors with which an end's DMA covers an object: one for each segment that is the end's."""
    return [
        (number, _segment_pattern(end, segment))
        for number, segment in enumerate(pool.segments)
        if end in (segment.writer, segment.reader)
    ]


def _segment_pattern(end: End, segment: Segment) -> Pattern:
    itemsize = end.type.dtype.itemsize
    offset, length = segment.offset // itemsize, segment.length // itemsize
    pads = end.produces and end.fifo.padding
    if all(size == 1 for size, _ in end.dims) and not pads:  # dimensions that never step are no layout
        return Pattern(offset, ((length, 1),), itemsize)
    (size, stride), *inner = end.dims
    step = math.prod(size for size, _ in inner)
    if step > 0 and length % step == 0 and not pads:
        size = length // step  # the descriptor's length, not a size, ends the outermost dimension
    return Pattern(offset, ((size, stride), *inner), itemsize)


def walk(descriptor: Descriptor) -> Pattern:
    """Its length, and not a size, ends the outermost dimension, so this may go on past that."""
    dims = descriptor.dims or ((descriptor.length, 1),)
    (size, stride), *inner = dims
    if (step := math.prod(size for size, _ in inner)) > 0 and not descriptor.padding:
        size = -(-descriptor.length // step)
    return Pattern(descriptor.offset, ((size, stride), *inner), descriptor.itemsize)


def broken_rule(pattern: Pattern, limits: TileLimits) -> str | None:
    """What keeps one descriptor from holding the pattern. Dimensions are numbered from the innermost."""
    itemsize, dims = pattern.itemsize, pattern.dims[::-1]
    if any(size < 1 for size, _ in dims):
        return "every size must be positive"
    if pattern.offset < 0 or pattern.offset * itemsize % WORD:
        return (
            f"the offset must be a whole number of 4-byte words, and it is {pattern.offset * itemsize} bytes"
        )
    if pattern.length * itemsize % WORD:
        return (
            f"the length must be a whole number of 4-byte words, and it is {pattern.length * itemsize} bytes"
        )
    if (words := pattern.length * itemsize // WORD) > limits.length:
        return f"the length is {words:,} words, and the limit is {limits.length:,}"
    if pattern.is_contiguous:
        return None
    if len(dims) > limits.dimensions:
        return f"there are {len(dims)} dimensions, and the limit is {limits.dimensions}"
    for number, (size, stride) in enumerate(dims):
        if number == 0 and size * itemsize % WORD:
            return (
                f"the innermost run must be a whole number of 4-byte words, and it is {size * itemsize} bytes"
            )
        if number == 0 and size > 1 and stride != 1 and itemsize < WORD:
            return f"a DMA moves 4-byte words, so it cannot step over or transpose {itemsize}-byte elements"
        if number == 0 and size > 1 and stride != 1 and itemsize > WORD:
            return f"a DMA moves 4-byte words, so the innermost stride of {itemsize}-byte elements must be 1"
        if (number, stride) != (0, 1) and (rule := _broken_stride(number, size, stride * itemsize, limits)):
            return rule
        count, unit = (size * itemsize // WORD, " words") if number == 0 else (size, "")
        if number < limits.dimensions - 1 and count > limits.size:
            return f"size {number} is {count:,}{unit}, and the limit is {limits.size:,}"
    return None


def _broken_stride(number: int, size: int, nbytes: int, limits: TileLimits) -> str | None:
    if size == 1:
        return None
    if nbytes < 1:
        return f"stride {number} must be positive; only a shim's outermost of four may be 0"
    if nbytes % WORD:
        return f"stride {number} must be a whole number of 4-byte words, and it is {nbytes} bytes"
    if nbytes // WORD > limits.stride:
        return f"stride {number} is {nbytes // WORD:,} words, and the limit is {limits.stride:,}"
    return None


def broken_shim_rule(pattern: Pattern, limits: TileLimits) -> str | None:
    """A shim has three dimensions, and a fourth along which it repeats them."""
    if rule := broken_rule(replace(pattern, dims=pattern.dims[-3:]), limits):
        return rule
    size, stride = pattern.dims[0] if len(pattern.dims) == 4 else (1, 0)
    if not 1 <= size <= LARGEST_ITERATION:
        return f"size 3 is {size:,}, and the limit is {LARGEST_ITERATION}"
    return _broken_stride(3, size, stride * pattern.itemsize, limits) if stride else None


def can_be_split(pattern: Pattern, limits: TileLimits, *, may_repeat: bool) -> bool:
    """Whether aiecc makes an oversized shim transfer fit, by factoring sizes or cutting the outermost."""

    def fits(dims: Pairs, spare: int) -> bool:
        if broken_shim_rule(replace(pattern, dims=dims), limits) is None:
            return True
        for position, (size, stride) in enumerate(dims if spare > 0 else ()):
            for inner in _factors(size):
                factored = (size // inner, inner * stride), (inner, stride)
                if fits((*dims[:position], *factored, *dims[position + 1 :]), spare - 1):
                    return True
        (size, stride), *rest = dims
        largest = LARGEST_ITERATION if len(dims) == 4 else limits.size
        if len(dims) == 1:
            largest = largest * WORD // pattern.itemsize
        return largest < size <= largest * limits.descriptors and fits(((largest, stride), *rest), 0)

    dims = tuple(itertools.dropwhile(lambda dim: dim[0] == 1, pattern.dims))
    spare = (4 if may_repeat else 3) - len(dims)
    # Splitting fixes sizes alone, so the pattern must be legal where they have no limit.
    unlimited = replace(limits, size=limits.length)
    inner = replace(pattern, dims=dims[-3:])
    return bool(dims) and spare >= 0 and broken_rule(inner, unlimited) is None and fits(dims, spare)


def _factors(size: int) -> list[int]:
    small = [factor for factor in range(2, math.isqrt(size) + 1) if size % factor == 0]
    return sorted({*small, *(size // factor for factor in small)}, reverse=True)
