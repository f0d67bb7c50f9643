"""Which of a grid's programs each core runs, and the arguments that tell it so."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from anytile.backend.dtypes import Shape
from anytile.tenstorrent._models import Core

SEMAPHORES = 4  # as `shared.hpp` uses them
_READS_ALONE = [0, 1, *[0] * 6]
_LEAST_SIDE = 3  # of a rectangle of cores that is worth its multicasts
_MOST_IMBALANCE = 1.5


class Shares(NamedTuple):
    cores: Sequence[Core]
    grid: Shape
    """What a core's `ProgramId` steps through."""
    args: list[list[int]]


class Rectangle(NamedTuple):
    """Cores that share a product's operands along their rows and columns. Each has a patch of its blocks."""

    rows: int
    columns: int
    patch: tuple[int, int]


def runs(grid: Shape, cores: Sequence[Core]) -> Shares:
    """Each core has consecutive programs."""
    ends = [math.prod(grid) * number // len(cores) for number in range(len(cores) + 1)]
    starts = np.transpose(np.unravel_index(ends[:-1], grid)).tolist()
    ranges = zip(itertools.pairwise(ends), starts, strict=True)
    return Shares(cores, grid, [[end - first, *start] for (first, end), start in ranges])


def rectangle(grid: Shape, cores: Sequence[Core]) -> Rectangle | None:
    """None if the cores are no rectangle, or it would leave too many idle."""
    width, height = (1 + max(each) - min(each) for each in zip(*cores, strict=True))
    *batch, down, across = grid
    patch = -(-down // height), -(-across // width)
    rows, columns = -(-down // patch[0]), -(-across // patch[1])
    is_even = math.prod([*batch, *patch]) <= _MOST_IMBALANCE * -(-math.prod(grid) // len(cores))
    if len(set(cores)) < width * height or min(rows, columns) < _LEAST_SIDE or not is_even:
        return None
    return Rectangle(rows, columns, patch)


def of_a_product(grid: Shape, cores: Sequence[Core], noc_coords: Callable[[Core], Core]) -> Shares:
    """For a kernel whose operands may be shared. A patch may run past the product, and is padding there."""
    if not (shape := rectangle(grid, cores)):
        alone = runs(grid, cores[: math.prod(grid)])
        return alone._replace(args=[[*each, 0, 0, *_READS_ALONE * 2] for each in alone.args])
    (left, top), (rows, columns, patch) = min(cores), shape
    own = (*grid[:-2], *patch)

    def line(places: list[Core], leader: int, own: int) -> list[int]:
        named = (noc_coords((left + x, top + y)) for x, y in (places[leader], places[0], places[-1]))
        return [len(places) - 1, int(own == leader), *itertools.chain(*named)]

    # The leaders lie on two diagonals, so that their reads come down different columns.
    places = [(x, y) for y in range(rows) for x in range(columns)]
    args = [
        [
            *(math.prod(own), *[0] * len(own), y * patch[0], x * patch[1]),
            *line([(each, y) for each in range(columns)], y % columns, x),
            *line([(x, each) for each in range(rows)], (x + 1) % rows, y),
        ]
        for x, y in places
    ]
    return Shares([(left + x, top + y) for x, y in places], own, args)
