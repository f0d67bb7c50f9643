"""The arguments of a block kernel's binary. A host reads them from a file beside the sources."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from anytile.backend import Signature
from anytile.backend.dtypes import DType
from anytile.backend.ir import identifier

FILE = "arguments.json"


def scalar_names(signature: Signature) -> list[str]:
    """The number keeps each apart from the languages' words and from the generator's own."""
    return [f"{identifier(each.name)}_{number}" for number, each in enumerate(signature.scalars)]


def is_real(dtype: DType) -> bool:
    return dtype.kind not in "biu"


@dataclass(frozen=True)
class Interface:
    """Array N is read through `inN` and written through `outN`. Each is a whole buffer, in which the array
    starts at element `startN`. A launch runs the programs from `first_program` up to `end_program`, in
    row-major order, of a grid whose sizes are `grid0`, `grid1` and so on.
    """

    platform: str
    binary: str
    lanes: int
    scalars: list[str]
    kernels: dict[str, list[str]]
    """The names of each one's arguments. A scalar is a float32 or an int64, and so is any other number."""

    @classmethod
    def among(cls, sources: Mapping[str, str]) -> "Interface":
        return cls(**json.loads(sources[FILE]))

    def file(self) -> dict[str, str]:
        return {FILE: json.dumps(vars(self), indent=1) + "\n"}
