from collections.abc import Sequence
from typing import Any, TypeAlias

_Sizes: TypeAlias = tuple[int, int, int, int]
_Spec: TypeAlias = tuple[Sequence[int], int]

MOST_THREADS: int

def default_pool() -> int: ...
def call_kernel(kernel: object, /, *inputs: object, out: Any = None) -> Any: ...

class Program:
    def __init__(
        self, library: object, entry: int, threads: int, timeout: float, cache_bytes: int, tabulate: bool
    ) -> None: ...
    def run(self, inputs: list[int | float], results: Sequence[int], sizes: _Sizes, /) -> None: ...
    @property
    def tabulated(self) -> bool: ...

class Shortcut:
    def __init__(self, device: object, /) -> None: ...
    def add(
        self,
        inputs: Sequence[_Spec],
        program: Program,
        sizes: _Sizes,
        feeds: Sequence[tuple[int | None, float, bool, bool]],
        results: Sequence[_Spec],
        always_tuple: bool,
        /,
    ) -> None: ...
    def clear(self) -> None: ...
    def call(self, inputs: tuple[object, ...], out: object) -> Any: ...
