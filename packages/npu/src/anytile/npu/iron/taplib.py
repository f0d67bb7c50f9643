"""Access patterns: the order in which a transfer visits a tensor. This is `aie.helpers.taplib`."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anytile.backend.support import user_line
from anytile.npu._source import PathLike
from anytile.npu.iron._arguments import ceildiv, whole_number
from anytile.npu.iron._drawing import animate_from_accesses, visualize_from_accesses
from anytile.npu.iron._values import Scalar

__all__ = ["TensorAccessPattern", "TensorAccessSequence", "TensorTiler2D"]


def _numbers(values: Iterable[int], what: str, least: int = 1) -> list[int]:
    numbers = [whole_number(value, f"each of {what}", least=least) for value in values]
    if not numbers:
        raise ValueError(f"{what} needs at least one dimension")
    return numbers


def _dimensions(values: Iterable[int], what: str) -> list[int]:
    """A vector counts as one row."""
    numbers = _numbers(values, what)
    return numbers if len(numbers) > 1 else [1, *numbers]


def _pitches(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _quotient(size: int, divisor: int, what: str) -> int:
    if size % whole_number(divisor, what):
        raise ValueError(f"{what}: a dimension of {size} is not divisible by {divisor}{user_line()}")
    return size // int(divisor)


def _bound(given: Any, usual: int) -> Any:
    if given is None:
        return usual
    return given if isinstance(given, Scalar) else whole_number(given, "a bound of a computed slice", least=0)


class _Accesses:
    """What can be told from the flat indices that are visited."""

    tensor_dims: list[int]

    def _indices(self) -> NDArray[np.int64]:
        raise NotImplementedError

    def access_order(self) -> NDArray[np.int32]:
        """For each element, the number of the last access to it, or -1."""
        indices = self._indices()
        order = np.full(math.prod(self.tensor_dims), -1, np.int32)
        np.maximum.at(order, indices, np.arange(indices.size, dtype=np.int32))
        return order.reshape(self.tensor_dims)

    def access_count(self) -> NDArray[np.int32]:
        """For each element, how often it is visited."""
        counts = np.bincount(self._indices(), minlength=math.prod(self.tensor_dims))
        return counts.astype(np.int32).reshape(self.tensor_dims)

    def accesses(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        return self.access_order(), self.access_count()

    def _draw(self, title: str, plot_access_count: bool, *options: Any) -> None:
        count = self.access_count() if plot_access_count else None
        visualize_from_accesses(self.access_order(), count, title, *options)


class TensorAccessPattern(_Accesses):
    """Visits `offset + sum(index[k] * strides[k])` for each index below `sizes`, the last one fastest.

    Like a view in NumPy, it can be indexed, transposed and reshaped. Each of these gives a new pattern.
    """

    padding: tuple[tuple[int, int], ...] | None = None

    def __init__(
        self, tensor_dims: Sequence[int], offset: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> None:
        self.tensor_dims = _dimensions(tensor_dims, "tensor_dims")
        self.offset: Any = whole_number(offset, "TensorAccessPattern: offset", least=0)
        self._sizes, self._strides = _numbers(sizes, "sizes"), _numbers(strides, "strides", least=0)
        if self.offset >= math.prod(self.tensor_dims):
            raise ValueError(
                f"TensorAccessPattern: offset {offset} is outside a tensor of {self.tensor_dims}"
            )
        if len(self._sizes) != len(self._strides):
            raise ValueError(
                f"TensorAccessPattern: sizes {self.sizes} need as many strides, not {self.strides}"
            )
        for unused, _ in enumerate(itertools.takewhile(lambda size: size == 1, self._sizes[:-1])):
            self._strides[unused] = 0

    @classmethod
    def full(cls, tensor_dims: Sequence[int]) -> Self:
        """The whole tensor, row by row."""
        shape = _numbers(tensor_dims, "tensor_dims")
        return cls(shape, 0, shape, _pitches(shape))

    @classmethod
    def from_slice(cls, tensor_dims: Sequence[int], key: Any) -> "TensorAccessPattern":
        return cls.full(tensor_dims)[key]

    @property
    def rank(self) -> int:
        return len(self._sizes)

    @property
    def numel(self) -> int:
        return math.prod(self._sizes)

    @property
    def padded_sizes(self) -> list[int]:
        margins = self.padding or [(0, 0)] * self.rank
        return [size + sum(margin) for size, margin in zip(self._sizes, margins, strict=True)]

    @property
    def sizes(self) -> list[int]:
        return list(self._sizes)

    @property
    def strides(self) -> list[int]:
        return list(self._strides)

    @property
    def transformation_dims(self) -> list[tuple[int, int]]:
        """The pattern as `dims_to_stream` takes it."""
        return list(zip(self._sizes, self._strides, strict=True))

    def _view(self, dims: Sequence[tuple[int, int]], shift: Any = 0) -> "TensorAccessPattern":
        if self.padding:
            raise ValueError(f"a padded pattern cannot be changed; call pad() last{user_line()}")
        sizes, strides = zip(*(dims or [(1, 1)]), strict=True)
        # The constructor checks plain numbers, so one stands in for each that is computed.
        plain = [2 if isinstance(size, Scalar) else size for size in sizes]
        view = TensorAccessPattern(self.tensor_dims, 0, plain, strides)
        view.offset = self.offset + shift
        view._sizes = [n if isinstance(n, Scalar) else int(n) for n in sizes]  # type: ignore[misc]
        return view

    def _axis(self, dim: int) -> int:
        if not -self.rank <= whole_number(dim, "a pattern's dimension", least=None) < self.rank:
            raise IndexError(f"a pattern with sizes {self._sizes} has no dimension {dim}{user_line()}")
        return dim % self.rank

    def __getitem__(self, key: Any) -> "TensorAccessPattern":
        """Takes integers, forward slices, `...`, `None`, and numbers that the sequence computes."""
        keys = list(key) if isinstance(key, tuple) else [key]
        spare = self.rank - sum(each is not None and each is not ... for each in keys)
        gaps = [place for place, each in enumerate(keys) if each is ...] or [len(keys)]
        if spare < 0 or len(gaps) > 1:
            raise IndexError(f"{key!r} is too many indices for the sizes {self._sizes}{user_line()}")
        keys[gaps[0] : gaps[0] + 1] = [slice(None)] * spare
        remaining, dims = iter(self.transformation_dims), []
        shift: Any = 0
        for each in keys:
            size, stride = (1, 0) if each is None else next(remaining)
            if isinstance(each, slice) and any(isinstance(n, Scalar) for n in (size, each.start, each.stop)):
                start, stop = _bound(each.start, 0), _bound(each.stop, size)
                step = whole_number(1 if each.step is None else each.step, "the step of a slice")
                dims.append(((stop - start + step - 1) // step, stride * step))
                shift += start * stride
            elif each is None or isinstance(each, slice):
                chosen = range(size)[each or slice(None)]
                if not chosen or chosen.step < 0:
                    raise ValueError(f"{each} of a dimension of {size} is empty or backward{user_line()}")
                dims.append((len(chosen), stride * chosen.step))
                shift += chosen.start * stride
            elif isinstance(each, Scalar):
                shift += each * stride
            elif -size <= whole_number(each, "an index of a pattern", least=None) < size:
                shift += int(each) % size * stride
            else:
                raise IndexError(f"index {each} is outside a pattern's dimension of {size}{user_line()}")
        return self._view(dims, shift)

    def __iter__(self) -> Iterator["TensorAccessPattern"]:
        return map(self.__getitem__, range(self._sizes[0]))

    def permute(self, axes: Iterable[int]) -> "TensorAccessPattern":
        order = list(axes)
        if sorted(order) != list(range(self.rank)):
            raise ValueError(f"permute needs each of 0 to {self.rank - 1} once, not {order}{user_line()}")
        return self._view([self.transformation_dims[axis] for axis in order])

    @property
    def T(self) -> "TensorAccessPattern":
        return self._view(self.transformation_dims[::-1])

    def repeat(self, count: int) -> "TensorAccessPattern":
        return self._view([(whole_number(count, "repeat: count"), 0), *self.transformation_dims])

    def split(self, dim: int, inner: int) -> "TensorAccessPattern":
        """One dimension becomes two, the second of size `inner`."""
        dims, axis = self.transformation_dims, self._axis(dim)
        size, stride = dims[axis]
        dims[axis : axis + 1] = (_quotient(size, inner, "split"), stride * inner), (inner, stride)
        return self._view(dims)

    def partition(self, parts: int, dim: int = 0) -> "TensorAccessPattern":
        """A new first dimension counts the equal parts of `dim`."""
        axis = self._axis(dim)
        dims = self.split(axis, _quotient(self._sizes[axis], parts, "partition")).transformation_dims
        return self._view([dims.pop(axis), *dims])

    def tile(self, tile_dims: Sequence[int]) -> "TensorAccessPattern":
        """The dimensions of the grid of tiles, and then those of a tile."""
        if len(tile_dims) != self.rank:
            raise ValueError(f"tile needs an extent for each of {self._sizes}, not {tile_dims}{user_line()}")
        inside = list(zip(tile_dims, self._strides, strict=True))
        grid = [(_quotient(n, t, "tile"), t * step) for n, (t, step) in zip(self._sizes, inside, strict=True)]
        return self._view(grid + inside)

    def merge(self, dim: int) -> "TensorAccessPattern":
        """A dimension and the next become one."""
        dims, axis = self.transformation_dims, self._axis(dim)
        (count, pitch), (size, stride) = dims[axis], dims[self._axis(axis + 1)]
        if count > 1 and pitch != size * stride:
            raise ValueError(f"merge: {dims[axis : axis + 2]} are not contiguous{user_line()}")
        dims[axis : axis + 2] = [(count * size, stride)]
        return self._view(dims)

    def _squeezed(self) -> "TensorAccessPattern":
        return self._view([dim for dim in self.transformation_dims if dim[0] > 1])

    def coalesce(self) -> "TensorAccessPattern":
        """The same order in as few dimensions as will do."""
        fewest = self._squeezed()
        for axis in reversed(range(fewest.rank - 1)):
            if fewest._strides[axis] == math.prod(fewest.transformation_dims[axis + 1]):
                fewest = fewest.merge(axis)
        return fewest

    def inverse(self) -> "TensorAccessPattern":
        """The pattern that reads this one's stream back into the tensor's order."""
        own = self._squeezed()
        order = sorted(range(own.rank), key=lambda axis: -own._strides[axis])
        if own.permute(order).coalesce() != self.full(self.tensor_dims).coalesce():
            raise ValueError(f"inverse: {self} does not visit each element once{user_line()}")
        return own._view(list(zip(own._sizes, _pitches(own._sizes), strict=True))).permute(order)

    def pad(self, padding: Sequence[Sequence[int]]) -> "TensorAccessPattern":
        """For a FIFO's `to_stream`: how many constants go before and after each dimension."""
        if [len(margin) for margin in padding] != [2] * self.rank:
            raise ValueError(f"pad needs a pair for each of {self._sizes}, not {padding}{user_line()}")
        padded = self._view(self.transformation_dims)
        margins = [_numbers(margin, "padding", least=0) for margin in padding]
        if any(map(any, margins)):
            padded.padding = tuple((before, after) for before, after in margins)
        return padded

    def gather(self, tensor: ArrayLike, pad_value: Any = 0) -> NDArray[Any]:
        """The stream that a DMA with this pattern makes of `tensor`."""
        visited = np.reshape(tensor, self.tensor_dims).take(self._indices()).reshape(self._sizes)
        return np.pad(visited, self.padding or 0, constant_values=pad_value).ravel()

    def scatter(self, stream: ArrayLike, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The tensor that a DMA with this pattern makes of `stream`."""
        values = np.reshape(stream, self.numel)
        out = np.zeros(self.tensor_dims, values.dtype) if out is None else out
        out.put(self._squeezed()._indices(), values)
        return out

    def _indices(self) -> NDArray[np.int64]:
        indices = np.array([self.offset], np.int64)
        for size, stride in self.transformation_dims:
            indices = np.add.outer(indices, np.arange(size) * stride).ravel()
        return indices % math.prod(self.tensor_dims)

    def access_generator(self) -> Iterator[int]:
        return map(int, self._indices())

    def compare_access_orders(self, other: "TensorAccessPattern") -> bool:
        if not isinstance(other, TensorAccessPattern):
            raise ValueError(f"compare_access_orders needs a TensorAccessPattern, not {other!r}")
        return np.array_equal(self._indices(), other._indices())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorAccessPattern) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def visualize(
        self,
        show_arrows: bool | None = None,
        title: str | None = None,
        file_path: PathLike | None = None,
        show_plot: bool = True,
        plot_access_count: bool = False,
    ) -> None:
        self._draw(
            str(self) if title is None else title, plot_access_count, show_arrows, file_path, show_plot
        )

    def __repr__(self) -> str:
        fields = f"offset={self.offset}, sizes={self._sizes}, strides={self._strides}"
        return f"TensorAccessPattern({self.tensor_dims}, {fields})" + (
            f".pad({self.padding})" if self.padding else ""
        )


class TensorAccessSequence(_Accesses, list[TensorAccessPattern]):
    """Patterns over one tensor. Each `_fn(step, previous)` gives that step's value."""

    def __init__(
        self,
        tensor_dims: Sequence[int],
        num_steps: int,
        offset: int | None = None,
        sizes: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        offset_fn: Callable[[int, Any], int] | None = None,
        sizes_fn: Callable[[int, Any], Sequence[int]] | None = None,
        strides_fn: Callable[[int, Any], Sequence[int]] | None = None,
    ) -> None:
        self.tensor_dims = _dimensions(tensor_dims, "tensor_dims")
        for step in range(whole_number(num_steps, "TensorAccessSequence: num_steps", least=0)):
            offset = offset_fn(step, offset) if offset_fn else offset
            sizes = sizes_fn(step, sizes) if sizes_fn else sizes
            strides = strides_fn(step, strides) if strides_fn else strides
            if offset is None or sizes is None or strides is None:
                raise ValueError(
                    "TensorAccessSequence needs a value or a function for offset, sizes and strides"
                )
            self.append(TensorAccessPattern(self.tensor_dims, offset, sizes, strides))

    @classmethod
    def from_taps(cls, taps: Sequence[TensorAccessPattern]) -> Self:
        shapes = {tuple(tap.tensor_dims) for tap in taps}
        if len(shapes) != 1:
            raise ValueError(f"from_taps needs patterns over one shape of tensor, not {sorted(shapes)}")
        sequence = cls(shapes.pop(), 0)
        sequence.extend(taps)
        return sequence

    def _indices(self) -> NDArray[np.int64]:
        return np.concatenate([np.empty(0, np.int64), *(tap._indices() for tap in self)])

    def compare_access_orders(self, other: "TensorAccessSequence") -> bool:
        return len(self) == len(other) and all(map(TensorAccessPattern.compare_access_orders, self, other))

    def visualize(
        self,
        title: str | None = None,
        file_path: PathLike | None = None,
        show_plot: bool = True,
        plot_access_count: bool = False,
    ) -> None:
        self._draw(title or f"{len(self)} patterns", plot_access_count, False, file_path, show_plot)

    def animate(self, title: str | None = None, animate_access_count: bool = False) -> Any:
        """Matplotlib's `FuncAnimation`, with a frame for each pattern."""
        counts = [each.access_count() for each in self] if animate_access_count else None
        return animate_from_accesses(
            [each.access_order() for each in self], counts, title or f"{len(self)} patterns"
        )


def _groups(tiles: int, repeat: int, step: int) -> list[tuple[int, int]]:
    """Along one axis, each group's first tile and its number of tiles."""
    firsts = (block + phase for block in range(0, tiles, repeat * step) for phase in range(step))
    return [(first, min(repeat, ceildiv(tiles - first, step))) for first in firsts if first < tiles]


class TensorTiler2D:
    """Cuts a matrix into tiles. `prune_step` lets tiles that continue one another merge into one."""

    @classmethod
    def simple_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int] | None = None,
        tile_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        """A pattern for each tile."""
        return cls.group_tiler(
            tensor_dims,
            tensor_dims if tile_dims is None else tile_dims,
            tile_col_major=tile_col_major,
            iter_col_major=iter_col_major,
            pattern_repeat=pattern_repeat,
            prune_step=prune_step,
        )

    @classmethod
    def group_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int],
        tile_group_dims: Sequence[int] | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        allow_partial: bool = False,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        """A pattern for each block of `tile_group_dims` tiles."""
        return cls.step_tiler(
            tensor_dims,
            tile_dims,
            (1, 1) if tile_group_dims is None else tile_group_dims,
            tile_col_major=tile_col_major,
            tile_group_col_major=tile_group_col_major,
            iter_col_major=iter_col_major,
            allow_partial=allow_partial,
            pattern_repeat=pattern_repeat,
            prune_step=prune_step,
        )

    @classmethod
    def step_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int],
        tile_group_repeats: Sequence[int],
        tile_group_steps: Sequence[int] | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        allow_partial: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        """A pattern for each group of `tile_group_repeats` tiles that lie `tile_group_steps` tiles apart."""
        given = {
            "tensor_dims": tensor_dims,
            "tile_dims": tile_dims,
            "tile_group_repeats": tile_group_repeats,
            "tile_group_steps": (1, 1) if tile_group_steps is None else tile_group_steps,
        }
        tensor, tile, repeats, steps = pairs = [_dimensions(value, name) for name, value in given.items()]
        for name, pair in zip(given, pairs, strict=True):
            if len(pair) != 2:
                raise ValueError(f"TensorTiler2D: {name} has two dimensions, not {pair}")
        whole_number(pattern_repeat, "TensorTiler2D: pattern_repeat")
        for axis in (0, 1):
            span = tile[axis] * (1 if allow_partial else repeats[axis] * steps[axis])
            if tensor[axis] % span:
                remedy = (
                    "" if tensor[axis] % tile[axis] else "; pass allow_partial=True for a smaller last group"
                )
                raise ValueError(
                    f"TensorTiler2D: dimension {axis} of the tensor is {tensor[axis]}, "
                    f"which is not divisible by {span}{remedy}"
                )

        pitch = (tensor[1], 1)
        inside = (1, 0) if tile_col_major else (0, 1)
        across = (1, 0) if tile_group_col_major else (0, 1)

        def pattern(group: Sequence[tuple[int, int]]) -> TensorAccessPattern:
            extent, counts = list(tile), [count for _, count in group]
            if prune_step and across[1] == inside[0] and steps[axis := inside[0]] == 1:
                extent[axis], counts[axis] = extent[axis] * counts[axis], 1
            outer = [(counts[a], tile[a] * steps[a] * pitch[a]) for a in across if counts[a] > 1]
            dims = [(1, 0)] * (2 - len(outer)) + outer + [(extent[a], pitch[a]) for a in inside]
            if pattern_repeat > 1:
                if len(outer) == 2:
                    raise ValueError(
                        f"TensorTiler2D: the pattern {dims} leaves no dimension for pattern_repeat"
                    )
                dims[0] = (pattern_repeat, 0)
            offset = sum(first * tile[a] * pitch[a] for a, (first, _) in enumerate(group))
            return TensorAccessPattern(tensor, offset, *zip(*dims, strict=True))

        rows, cols = (_groups(tensor[a] // tile[a], repeats[a], steps[a]) for a in (0, 1))
        order = [(r, c) for c in cols for r in rows] if iter_col_major else itertools.product(rows, cols)
        return TensorAccessSequence.from_taps([pattern(group) for group in order])
