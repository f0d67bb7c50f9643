"""A chip, and the options of a kernel for it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from anytile import ResourceError
from anytile.backend.dtypes import DType
from anytile.backend.support import size_text
from anytile.fpga._codegen.options import check_count, check_depths, depths_of_launch

PORT_BITS = 512
ARRAY_ROWS = 4
"""The rows of multiply-accumulate units in a matmul. Each has one for every lane."""


@dataclass(frozen=True)
class Fabric:
    """What a plan has to know of a chip and its language."""

    name: str
    ram_bytes: int
    least_depth: int
    streams_inputs: bool
    """Whether an input is read once and forked. If not, each unit reads it from memory."""

    def misfit(self, nbytes: int) -> str | None:
        if nbytes <= self.ram_bytes:
            return None
        return f"{size_text(nbytes)} of FIFOs, and {self.name} has {size_text(self.ram_bytes)} of block RAM"


@dataclass(frozen=True)
class Options:
    lanes: int | None
    depths: Mapping[str, int]
    binary: Path | None

    @classmethod
    def checked(cls, lanes: object, depths: object, binary: object) -> "Options":
        if not isinstance(binary, str | os.PathLike | None):
            raise TypeError(f"kernel: binary must be the path of an .aocx or .xclbin file, not {binary!r}")
        return cls(
            None if lanes is None else check_count("lanes", lanes, PORT_BITS // 16),
            check_depths(depths),
            None if binary is None else Path(binary).absolute(),
        )

    def of_launch(self, folder: str) -> "Options":
        """For one of several."""
        if self.binary:
            raise ValueError(
                "kernel: binary= holds one launch, and this function takes several on such inputs; "
                "make a kernel of each part, or leave binary= out to have them built"
            )
        return Options(self.lanes, depths_of_launch(self.depths, folder), None)

    def lanes_for(self, name: str, widest: DType) -> int:
        most = PORT_BITS // max(16, 8 * widest.itemsize)
        if self.lanes is not None and self.lanes > most:
            raise ResourceError(
                f"{name}: a {PORT_BITS}-bit port gives {most} {widest} elements a "
                f"clock, so lanes may be at most {most}, not {self.lanes}; choose fewer"
            )
        return self.lanes or most
