"""Searches for the smallest channel depths that let a deadlocked program finish."""

import bisect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

MAX_DEPTH = 1024

Depths: TypeAlias = Mapping[str, int]


def legal_depths(declared: int, step: int = 1) -> range:
    """The depths to try: from the declared one up to the cap, which is at least four times that."""
    return range(declared, max(MAX_DEPTH, 4 * declared) + 1, step)


@dataclass(frozen=True)
class Resizing:
    """How a vendor's program can be deepened. Its names need not be those of the engine's channels."""

    choices: Mapping[str, Sequence[int]]
    """For each depth that the user can set, its legal values in rising order, the declared one first."""
    build: Callable[[Depths], Callable[[], object]]
    """The job for the same program with these depths, given for every name, whether or not they fit."""
    as_written: Callable[[Depths], Mapping[str, int | list[int]]] = dict
    """The depths that had to grow, as the user would write them."""
    misfit: Callable[[Depths], str | None] = lambda depths: None
    """Given every depth: why they do not fit the chip, with the tile, the amount and the limit."""
    push: str = "push"
    pop: str = "pop"
    """What the user calls the two ends' operations, for a message that says that one is missing."""


def search(choices: Mapping[str, Sequence[int]], finishes: Callable[[Depths], bool]) -> dict[str, int] | None:
    """Depths that finish, of which none can drop to its next legal value; or None if the deepest do not."""
    tried: dict[tuple[int, ...], bool] = {}

    def works(steps: Mapping[str, int]) -> bool:
        key = tuple(steps.values())
        if key not in tried:
            tried[key] = any(key) and finishes({name: choices[name][step] for name, step in steps.items()})
        return tried[key]

    # Growing by leaps keeps the trials small when a little is enough.
    deepest = {name: len(legal) - 1 for name, legal in choices.items()}
    leap = 3
    while not works(steps := {name: min(leap, last) for name, last in deepest.items()}):
        if steps == deepest:
            return None
        leap = 8 * leap + 7

    def shrink(names: Sequence[str]) -> None:
        """Most channels are innocent, so they are put back by halves."""
        if works(steps | dict.fromkeys(names, 0)):
            steps.update(dict.fromkeys(names, 0))
        elif len(names) > 1:
            shrink(names[: len(names) // 2])
            shrink(names[len(names) // 2 :])
        else:
            (name,) = names
            steps[name] = bisect.bisect_left(range(steps[name]), True, key=lambda n: works(steps | {name: n}))

    shrink(list(steps))
    # With semaphores or polling, deeper is not always better, so what is promised is checked.
    while slack := next((name for name, n in steps.items() if n and works(steps | {name: n - 1})), None):
        steps[slack] -= 1
    return {name: choices[name][step] for name, step in steps.items()}
