"""A design's C++ files, gathered into one folder, and how each is compiled."""

import itertools
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from anytile.backend.build import Origins, possible_includes, read_source, search_folders
from anytile.npu._source import Source

DESIGN_FILE = "aie.mlir"

_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """One compilation of one of a kernel's sources."""

    file: str
    flags: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    """The other sources that it includes."""
    renamed: tuple[tuple[str, str], ...] = ()
    """Pairs of a function's name in the C++ and its symbol in the design."""
    generated: bool = False
    folder: str = field(default="", compare=False)
    """Where the user keeps the file and those headers, for a debugger."""


def outside_headers(texts: Iterable[str], flags: Sequence[str], folder: Path) -> list[Path]:
    """Every path from which a compile may read a header, given one more `folder` than the flags name."""
    implied = [
        f'#include "{name}"' for flag, name in itertools.pairwise(flags) if flag in ("-include", "-imacros")
    ]
    implied += [f"#define {flag[2:].replace('=', ' ', 1)}" for flag in flags if flag.startswith("-D")]
    return possible_includes([*texts, *implied], [folder, *search_folders(["c++", *flags])])


@dataclass
class Project:
    """C++ files gathered under names of their own, each with the headers that lie beside it."""

    files: dict[str, str] = field(default_factory=dict)
    units: dict[Source, Unit] = field(default_factory=dict)
    _origins: list[Origins] = field(default_factory=list)

    def add(self, source: Source, shared: Source) -> Unit:
        """`shared` holds the macros and folders that every source gets."""
        if source in self.units:
            return self.units[source]
        folder = source.path.parent
        texts = {source.path.name: read_source(source.path) if source.text is None else source.text}
        unread, reaches_out = list(texts), False
        while unread:
            including = unread.pop()
            for written in _LOCAL_INCLUDE.findall(texts[including]):
                name = posixpath.normpath(posixpath.join(posixpath.dirname(including), written))
                if name in texts or not os.path.isfile(folder / name):  # noqa: PTH113 (it never raises)
                    continue
                if name.startswith(("../", "/")):
                    reaches_out = True
                else:
                    texts[name] = read_source(folder / name)
                    unread.append(name)

        prefix, attempt = "", 1
        while any(self.files.get(prefix + name, text) != text for name, text in texts.items()):
            prefix = f"{(attempt := attempt + 1)}/"
        self.files |= {prefix + name: text for name, text in texts.items()}
        flags = (
            *(f"-D{name}={value}" for name, value in dict(shared.defines + source.defines).items()),
            *(f"-I{include}" for include in (*source.include_dirs, *shared.include_dirs)),
            *([f"-iquote{folder}"] if reaches_out else []),
            *source.flags,
        )
        headers_read = outside_headers([texts[source.path.name]], flags, folder)
        self._origins.append(Origins([source.path] if source.text is None else [], headers_read))
        file, *headers = (prefix + name for name in texts)
        origin = str(folder) if os.path.isfile(source.path) else ""  # noqa: PTH113
        return self.units.setdefault(source, Unit(file, flags, tuple(headers), source.renamed, folder=origin))

    def is_current(self) -> bool:
        """Whether every file that the sources are made from is as it was when they were added."""
        return not any(each.have_changed() for each in self._origins)

    def was_edited(self) -> bool:
        return not self.is_current() and all(each.remain() for each in self._origins)
