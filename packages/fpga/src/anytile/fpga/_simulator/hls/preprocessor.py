"""Runs the host's preprocessor, so that pragmas which macros make or hide are as Vitis sees them."""

import bisect
import codecs
import functools
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from anytile import CompileError
from anytile.backend.build import host_compiler, resource

_DIRECTIVE = re.compile(rb'^# ?(?:(\d+) "(.*)"([ \d]*)|(define|undef|pragma)\b(.*))$', re.MULTILINE)
_PRAGMA = re.compile(
    r"\s*HLS\s+(?:if\s*(\(.*?\))\s*)?(dataflow|stream|pipeline|unroll|inline)\b(.*)", re.IGNORECASE
)
_OPTION = re.compile(r"(\w+)(?:\s*=\s*(.+?)(?=\s+\w+\s*=(?!=)|\s+(?i:off|rewind|enable_flush)\b|\s*$))?")
_VALUE_MARK = b"@value@"
_MAX_DIAGNOSTIC_LINES = 40


@dataclass(frozen=True)
class Pragma:
    start: int
    end: int
    kind: str
    options: dict[str, str]
    """By lower-case name. The condition of `#pragma HLS if (...)` is `if`."""


@dataclass
class Unit:
    """One preprocessed file. Positions are offsets into `text`."""

    text: bytearray
    code: bytearray
    """`text` with all but the user's own C++ blanked out."""
    pragmas: list[Pragma] = field(default_factory=list)
    files: dict[str, None] = field(default_factory=dict)
    """The user's, in the order that they were read."""
    guarded_files: set[str] = field(default_factory=set)
    """Those of them that hide something from synthesis."""
    marks: list[tuple[int, str, int]] = field(default_factory=list)

    def site(self, position: int) -> tuple[str, int]:
        start, file, line = self.marks[bisect.bisect(self.marks, position, key=lambda mark: mark[0]) - 1]
        return file, line + self.text.count(b"\n", start, position)

    def error(self, position: int, message: str) -> CompileError:
        return CompileError("{}:{}: {}".format(*self.site(position), message))


def preprocess(file: str, flags: Sequence[str], folder: Path) -> Unit:
    text = bytearray(
        _run([*flags, "-dD", file if not file.startswith(("-", "@")) else f"./{file}"], folder, file)
    )
    unit = Unit(text, bytearray(b" " * len(text)))
    is_library: dict[str, bool] = {}
    macros: list[bytes] = []  # the definitions, and between them the values that they apply to
    current, start = "", 0
    for directive in _DIRECTIVE.finditer(bytes(text)):
        is_users = not is_library.get(current, True)
        if is_users:
            unit.code[start : directive.start()] = text[start : directive.start()]
        start = directive.end()
        if directive[1]:
            current = os.fsdecode(codecs.decode(directive[2], "unicode_escape").encode("latin-1"))
            # A system macro's expansion is marked as a system header, too. The first mark tells the truth.
            if current not in is_library:
                is_library[current] = b"3" in directive[3] or _is_library(current, folder)
                unit.files |= {} if is_library[current] else {current: None}
            unit.marks.append((start + 1, current, int(directive[1])))
        elif directive[4] != b"pragma":
            macros.append(directive[0])
            text[directive.start() : start] = b" " * len(directive[0])
        elif is_users and (pragma := _pragma(directive)):
            unit.pragmas.append(pragma)
            macros += [_VALUE_MARK + os.fsencode(value) for value in pragma.options.values()]
    unit.code[start:] = text[start:]
    paths = {file: folder / file for file in unit.files if (folder / file).is_file()}
    unit.guarded_files = {file for file, path in paths.items() if b"__SYNTHESIS__" in path.read_bytes()}
    _expand_macros(unit, macros, folder)
    return unit


def _pragma(directive: re.Match[bytes]) -> Pragma | None:
    if not (match := _PRAGMA.match(os.fsdecode(directive[5]))):
        return None
    options = {name.lower(): value or "true" for name, value in _OPTION.findall(match[3])}
    if options.get("off", "false").lower() != "false":
        return None
    return Pragma(*directive.span(), match[2].lower(), options | ({"if": match[1]} if match[1] else {}))


def _expand_macros(unit: Unit, lines: list[bytes], folder: Path) -> None:
    """Vitis expands the macros in a pragma's values. The host's preprocessor must be asked to."""
    words = {word for line in lines if line.startswith(_VALUE_MARK) for word in re.findall(rb"\w+", line)}
    defined = {line.split()[1].partition(b"(")[0] for line in lines if line.startswith(b"#")}
    if words.isdisjoint(defined):
        return
    output = _run(["-undef", "-nostdinc", "-P", "-"], folder, "a pragma", b"\n".join([*lines, b""]))
    values = (os.fsdecode(b" ".join(value.split())) for value in output.split(_VALUE_MARK)[1:])
    unit.pragmas = [replace(p, options={name: next(values) for name in p.options}) for p in unit.pragmas]


def _is_library(file: str, folder: Path) -> bool:
    """The simulator's headers and Xilinx's hold nothing to enact, and are long."""
    path = folder / file
    return (
        file.startswith("<")
        or path.is_relative_to(resource("fpga/include"))
        or _is_xilinx(path.parent, path.name)
    )


def _is_xilinx(folder: Path, name: str) -> bool:
    return name.startswith("ap_") and (_has_ap_types(folder) or _has_ap_types(folder.parent))


@functools.lru_cache(256)
def _has_ap_types(folder: Path) -> bool:
    return (folder / "ap_decl.h").is_file()


def _run(arguments: Sequence[str], folder: Path, subject: str, source: bytes = b"") -> bytes:
    command = [*host_compiler(), "-E", "-w", "-x", "c++", *arguments, "-g0"]  # -g would note the folder
    environment = os.environ | {"LC_ALL": "C"}
    result = subprocess.run(
        command, cwd=folder, env=environment, input=source, capture_output=True, check=False
    )
    if result.returncode != 0:
        lines = result.stderr.decode(errors="replace").splitlines()[:_MAX_DIAGNOSTIC_LINES]
        raise CompileError("\n".join([f"{subject} does not compile:", *lines]))
    return result.stdout
