"""The arguments of a binary. A `Decoupled` kernel has them in a file beside its sources."""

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


def number_type(dtype: DType) -> str:
    return "float" if is_real(dtype) else "Int64"


@dataclass(frozen=True)
class Interface:
    platform: str
    binary: str
    lanes: int
    scalars: list[str]
    """The names that the signature's have."""
    kernels: dict[str, dict[str, str]]
    """The name and C type of each one's arguments. A number is a `float`, or an integer of 64 bits."""

    @property
    def types(self) -> dict[str, str]:
        return {name: kind for arguments in self.kernels.values() for name, kind in arguments.items()}

    @classmethod
    def among(cls, sources: Mapping[str, str]) -> "Interface":
        return cls(**json.loads(sources[FILE]))

    def file(self) -> dict[str, str]:
        return {FILE: json.dumps(vars(self), indent=1) + "\n"}
