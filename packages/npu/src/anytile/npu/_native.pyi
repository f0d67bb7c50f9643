from collections.abc import Sequence
from typing import TypedDict

from anytile.npu._simulator.image import Image

OPCODES: dict[str, int]

class Array:
    def __init__(self, image: Image) -> None: ...
    def replace_sequence(self, instructions: object) -> None: ...
    def launch(self, arguments: Sequence[tuple[int, int]]) -> None: ...

class _RegisterMap(TypedDict):
    fields: dict[str, tuple[int, int, int]]
    descriptors: int
    channels: int

def register_map(row: int) -> _RegisterMap: ...
def exports(library: str, symbol: str) -> bool: ...
