"""One C++ file of a design, with how to compile it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, init=False)
class Source:
    """An entry of `link=` with macros and include folders of its own. One file may be linked twice so.

    `text` stands in for the file's contents, `flags` are further compiler flags, and `rename` maps a
    symbol of the design to the name that the C++ gives it.
    """

    path: Path
    text: str | None
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[Path, ...]
    flags: tuple[str, ...]
    renamed: tuple[tuple[str, str], ...] = ()
    """Pairs of a function's name in the C++ and its symbol in the design."""

    def __init__(
        self,
        path: PathLike,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[PathLike] = (),
        text: str | None = None,
        flags: Iterable[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"link: an entry is the path of a C++ file or an npu.Source, not {path!r}")
        renamed = {own: wanted for wanted, own in (rename or {}).items()}
        if invalid := [name for name in renamed if not name.isidentifier()]:
            raise ValueError(f"rename: {invalid[0]!r} is not a name that a C++ function can have")
        if len(renamed) < len(rename or {}):
            raise ValueError("rename: one function cannot have two symbols; link the file once for each")
        fields = {
            "path": Path(path).absolute(),
            "text": text,
            "defines": macros(defines),
            "include_dirs": folders(include_dirs),
            "flags": tuple(map(str, flags)),
            "renamed": tuple((own, wanted) for own, wanted in renamed.items() if own != wanted),
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)


def macros(defines: Mapping[str, object] | None) -> tuple[tuple[str, str], ...]:
    """A value of None or True defines a macro as 1, as a bare `-D` does."""
    if not isinstance(defines, Mapping | None):
        raise TypeError(f'defines must map names to values, as {{"DIM_M": 64}} does, not be {defines!r}')
    found = []
    for name, value in (defines or {}).items():
        text = "1" if value is None else str(int(value) if isinstance(value, bool) else value)
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII):
            raise ValueError(f"defines: {name!r} is not a name that a macro can have")
        if re.search(r"[\n\r\0]", text):
            raise ValueError(f"defines: the value of {name} must be on one line, not {text!r}")
        found.append((name, text))
    return tuple(found)


def folders(include_dirs: PathLike | Iterable[PathLike]) -> tuple[Path, ...]:
    listed = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs
    return tuple(Path(folder).absolute() for folder in listed)
