from collections.abc import Mapping, Sequence
from typing import TypeAlias

_Port: TypeAlias = tuple[str, int, int, Sequence[tuple[int, int, int]]]
_Activity: TypeAlias = tuple[int, int, int, list[tuple[int, int]]]

def drive_streams(
    create_model: int,
    inputs: Sequence[_Port],
    outputs: Sequence[_Port],
    scalars: Sequence[tuple[str, int]],
    probes: Sequence[str],
    patience: int,
    stall_seed: int | None,
    tracing: bool,
    waveform: int,
) -> tuple[int, bool, str, dict[str, _Activity]]: ...
def prepare_hls(
    name: str,
    library: bytes,
    is_private: bool,
    is_generated: bool,
    arguments: Sequence[tuple[str, int, int, int]],
    depths: Mapping[str, int],
    may_shrink: bool,
    /,
) -> None: ...
def hls_results() -> tuple[int, int, list[tuple[str, int, int]], list[tuple[int, int, bool]]]: ...

class SerialLine:
    def __init__(self, create_model: int, clocks_per_bit: float, waveform: int, /) -> None: ...
    def write(self, data: bytes, /) -> None: ...
    def read(self, patience: int, /) -> bytes: ...
    @property
    def clocks(self) -> int: ...

class OpenClHost:
    bytes_copied: int
    def keep_only(self, contents: set[str], /) -> None: ...
    def __init__(self, library: bytes, platform: str, index: int) -> None: ...
    def compile(self, source: str, options: str) -> bytes: ...
    def load(self, binary: bytes, kernels: Sequence[str]) -> None: ...
    def run(
        self,
        buffers: Sequence[tuple[int, int, bool, bool, str]],
        arguments: Sequence[Sequence[int | bytes]],
        seconds: float,
    ) -> list[str]: ...
