"""What the stand-ins write in place of AMD's binaries: a line that says so, and then sources as JSON."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

import anytile
from anytile import CompileError
from anytile.npu._design.errors import refuse
from anytile.npu._design.netlist import Design
from anytile.npu._device import NpuDevice
from anytile.npu._export import linked_with
from anytile.npu._mlir import text
from anytile.npu._project import Project, Unit
from anytile.npu._source import Source

Kind: TypeAlias = Literal["object", "xclbin", "instructions"]

DEFAULT_KERNEL = "MLIR_AIE"

_HEADING = "anytile {kind} for the NPU simulator, not for a card: "
"""xrt.h reads this too."""


def _pack(kind: Kind, name: str, contents: object) -> bytes:
    packed = f"{_HEADING.format(kind=kind)}{name}\n{json.dumps(contents)}\n".encode()
    return packed + b" " * (-len(packed) % 4)


def _unpack(kind: Kind, data: bytes, what: object) -> list[tuple[str, Any]]:
    """An archive has its members one after another, and an xclbin its kernels. Each comes with its name."""
    members = re.findall(re.escape(_HEADING.format(kind=kind).encode()) + rb"(.*)\n(.*)\n", data)
    try:
        found = [(name.decode(), json.loads(body)) for name, body in members]
    except ValueError:
        found = []
    if not found:
        raise CompileError(f"{what} is no {kind} of the simulator's; build it again under `anytile sdk npu`")
    return found


def instruction_text(words: bytes) -> bytes:
    """Until March 2025 instructions were a line of hexadecimal for each word."""
    return "".join(f"{words[at : at + 4][::-1].hex()}\n" for at in range(0, len(words), 4)).encode()


def instruction_words(data: bytes) -> bytes:
    """From a file of either kind."""
    lines = data.split()
    if all(re.fullmatch(rb"[0-9a-f]{8}", line) for line in lines):
        return b"".join(bytes.fromhex(line.decode())[::-1] for line in lines)
    return data


@dataclass(frozen=True)
class Object:
    arch: str
    source: Source

    def pack(self) -> bytes:
        source = self.source
        fields = {"path": str(source.path), "text": source.text, "flags": source.flags}
        symbols = {wanted: own for own, wanted in source.renamed}
        return _pack("object", self.arch, fields | {"rename": symbols})

    @classmethod
    def read(cls, path: Path) -> list[Self]:
        """The one in an object file, or those in an archive."""
        return [cls(arch, Source(**source)) for arch, source in _unpack("object", path.read_bytes(), path)]


def _object_files(design: Design, function: func.FuncOp) -> list[str]:
    """Those that every core which calls it links with."""
    lists = linked_with(design, function)
    if not (common := [name for name in next(iter(lists), ()) if all(name in each for each in lists)]):
        files = " and ".join(dict.fromkeys(name for each in lists for name in each)) or "no file"
        symbol = function.sym_name.data
        refuse(function, f"{symbol} is linked with {files}; name its one object file with link_with")
    return common


@dataclass(frozen=True)
class Bundle:
    """A whole design. An xclbin and its instructions each hold it, as the simulator needs it in one piece."""

    model: str
    mlir: str
    sites: Sequence[tuple[str, int] | None]
    """The user's line of each operation, which the text does not have if IRON printed it."""
    files: Mapping[str, str]
    candidates: Mapping[str, Sequence[Unit]]

    @classmethod
    def link(
        cls,
        module: ModuleOp,
        design: Design,
        folders: Sequence[Path],
        sources: Mapping[str, Iterable[Source]] | None = None,
    ) -> Self:
        """A function that has no `sources` is in the file that it links with, in one of the `folders`."""
        project, candidates, plain = Project(), {}, Source(".")
        for symbol, function in design.external_functions.items():
            found = [*(sources or {}).get(symbol, ())]
            for name in [] if found else _object_files(design, function):
                if (path := next((at / name for at in folders if (at / name).is_file()), None)) is None:
                    refuse(function, f"{symbol} is linked with {name}, which is not in {folders[0]}")
                for each in Object.read(path):
                    if each.arch != design.target.arch.name.lower():
                        refuse(function, f"{name} is compiled for {each.arch}, not for {design.target.name}")
                    found.append(each.source)
            candidates[symbol] = [project.add(source, plain) for source in found]
        return cls(
            design.target.name, text.print_module(module), text.sites(module), project.files, candidates
        )

    def check(self, design: Design) -> None:
        """Raise what a link would. A design may be built for another chip than the card's."""
        with anytile.device(f"npu:{design.target.name}") as device:
            assert isinstance(device, NpuDevice)
            device.launcher(design, self.files, self.candidates)

    def module(self) -> ModuleOp:
        module = text.parse_module(self.mlir)
        text.set_sites(module, self.sites)
        return module

    def pack(self, kind: Kind, kernel: str = DEFAULT_KERNEL) -> bytes:
        return _pack(kind, kernel, dataclasses.asdict(self))

    @classmethod
    def kernels(cls, xclbin: bytes, what: object) -> dict[str, Self]:
        return {name: cls._of(fields) for name, fields in _unpack("xclbin", xclbin, what)}

    @classmethod
    def instructions(cls, data: bytes, what: object) -> Self:
        return cls._of(_unpack("instructions", instruction_words(data), what)[0][1])

    @classmethod
    def sent(cls, data: bytes) -> Self:
        """The instructions that a host gives to a run."""
        try:
            return cls.instructions(data, "it")
        except CompileError:
            raise CompileError(
                "the run has not got the whole of the simulator's instructions; build them under "
                "`anytile sdk npu`, sync their buffer to the device, and pass their count of words"
            ) from None

    @classmethod
    def _of(cls, fields: Mapping[str, Any]) -> Self:
        def unit(each: Mapping[str, Any]) -> Unit:
            lists = (*each["flags"],), (*each["headers"],), (*map(tuple, each["renamed"]),)
            return Unit(each["file"], *lists, folder=each.get("folder", ""))

        candidates = {symbol: list(map(unit, units)) for symbol, units in fields["candidates"].items()}
        return cls(fields["model"], fields["mlir"], fields["sites"], fields["files"], candidates)
