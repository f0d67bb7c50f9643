from collections.abc import Sequence
from pathlib import Path

ARGUMENTS_BASE: int
OVERFLOW_BASE: int
OVERFLOW_SIZE: int

def largest_magnitude(address: int, count: int, element_bytes: int, /) -> float: ...
def are_tiles_of(tiles: int, matrix: int, rows: int, columns: int, /) -> bool: ...
def map_l1_on_demand() -> None: ...
def convert_block_floats(
    encodes: bool, words: int, packed: int, tiles: int, data_format: int, rows: int, columns: int, /
) -> None: ...

class Chip:
    joined_pages: list[list[bool]]

    def __init__(
        self,
        workers: Sequence[tuple[int, int]],
        columns: int,
        dram_banks: Sequence[tuple[int, int]],
        l1_banks: Sequence[tuple[int, int]],
        dram_alignment: int,
        l1_size: int,
        overflow_bytes: int,
        accesses_to_watch: int,
        /,
    ) -> None: ...
    def add_network(self, noc: tuple[float, ...], workers: Sequence[tuple[int, int]], /) -> None: ...
    def add_buffer(
        self,
        in_dram: bool,
        address: int,
        page_size: int,
        data: int,
        nbytes: int,
        writable: bool,
        shards: tuple[Sequence[int], Sequence[int], Sequence[int]] | None,
        serial: int,
        starts_unwritten: bool,
        /,
    ) -> None: ...
    def add_raw_buffer(
        self, in_dram: bool, address: int, end: int, data: int, nbytes: int, bank_pitch: int, /
    ) -> None: ...
    def add_circular_buffer(
        self,
        cores: Sequence[int],
        indices: Sequence[tuple[int, int, int, int, int]],
        address: int,
        size: int,
        on_buffer: bool,
        /,
    ) -> None: ...
    def add_semaphore(self, cores: Sequence[int], id: int, initial: int, /) -> None: ...
    def add_kernel(
        self,
        name: str,
        libraries: Sequence[Path],
        cores: Sequence[int],
        args: Sequence[Sequence[int]],
        common_args: Sequence[int],
        compute: tuple[bool, bool, int, int, bool] | None,
        /,
    ) -> None: ...
