from collections.abc import Sequence
from typing import Any, TypeAlias

_Spec: TypeAlias = tuple[Sequence[int], int]

MOST_THREADS: int
PROGRAM_WIDTH: int

def default_pool() -> int: ...
def follow_affinity() -> None: ...
def call_kernel(kernel: object, /, *inputs: object, out: Any = None, **named: object) -> Any: ...

class Program:
    def __init__(
        self, library: object, entry: int, threads: int, timeout: float, cache_bytes: int, tabulate: bool
    ) -> None: ...
    def run(
        self, arrays: Sequence[int], scalars: list[int | float], grid: Sequence[int], elements: int, /
    ) -> None: ...
    @property
    def tabulated(self) -> bool: ...

class Step:
    def __init__(
        self,
        program: Program,
        feeds: Sequence[tuple[int, int]],
        slides: Sequence[tuple[int, int, int, int]],
        scalars: list[int | float],
        scalar_arguments: Sequence[tuple[int, int]],
        grid: Sequence[int],
        elements: int,
        checks: Sequence[tuple[int, type[Exception], str]],
        frees: Sequence[int],
    ) -> None: ...

class Shortcut:
    def __init__(self, device: object, /) -> None: ...
    def add(
        self,
        inputs: Sequence[_Spec],
        results: Sequence[_Spec],
        always_tuple: bool,
        updated: Sequence[int],
        read: Sequence[tuple[int, bool]],
        constants: Sequence[object],
        temporary_bytes: Sequence[int],
        steps: Sequence[Step],
    ) -> None: ...
    def clear(self) -> None: ...
    def call(self, inputs: tuple[object, ...], out: object) -> Any:
        """`NotImplemented` if the call needs the general path."""
    def call_on_tensors(self, inputs: tuple[object, ...], /) -> Any:
        """Likewise, for integers and tensors. Autograd is neither asked nor told."""
