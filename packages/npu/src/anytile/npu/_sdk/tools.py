"""The stand-ins for Peano's `clang++`, `llvm-objcopy` and `aiecc`."""

import argparse
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from xdsl.rewriter import Rewriter

from anytile import CompileError
from anytile.backend.build import read_source
from anytile.backend.sim import Worker
from anytile.npu._design import elaborate
from anytile.npu._design.place import doubt_search
from anytile.npu._mlir import aie, objectfifo, text
from anytile.npu._project import Project, outside_headers
from anytile.npu._sdk.card import settings
from anytile.npu._sdk.products import DEFAULT_KERNEL, Bundle, Object, instruction_text
from anytile.npu._simulator.linking import Linker
from anytile.npu._source import Source

_PATH_FLAG = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include|-imacros)(.*)")
_TYPE_FLAG = re.compile(r"-f(no-)?((un)?signed-char|short-enums|pack-struct(=\d+)?)")

# What changes how AMD's compiler works, but not what the design computes.
_UNUSED_SWITCHES = """-v --verbose --no-compile-host --no-aiesim --no-xchesscc --no-xbridge --xchesscc
    --xbridge --unified --no-unified --dump-intermediates --get-input-with-addresses --progress
    --compile --link"""
_UNUSED_OPTIONS = """-j --peano --tmpdir --host-target --sysroot --xclbin-instance-name --xclbin-kernel-id
    --placer --sa-seed -O"""


def peano(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("clang++ (simulated)", allow_abbrev=False, add_help=False)
    parser.add_argument("--target", "-target", required=True)
    parser.add_argument("-c", action="store_true", required=True)
    parser.add_argument("-o", type=Path)
    parser.add_argument("-MD", "-MMD", action="store_true")
    parser.add_argument("-MF", type=Path)
    parser.add_argument("-MT")
    given, rest = parser.parse_known_args(arguments)
    if (arch := given.target.partition("-")[0]) not in ("aie2", "aie2p"):
        parser.error(f"the target must be aie2 or aie2p, not {given.target}")
    flags = list(_meaningful_flags(rest))
    files = [Path(each) for each in rest if each[:1] != "-" and Path(each).suffix in (".cc", ".cpp", ".c")]
    if len(files) != 1:
        parser.error(f"it compiles one source file, not {len(files)}")
    source = Source(files[0], text=read_source(files[0]), flags=flags)
    unit = (project := Project()).add(source, Source("."))
    Linker(arch, Worker(0, checks_all=settings().get("checks_all", False))).compile(project.files, [unit])
    (output := given.o or Path(f"{files[0].stem}.o")).write_bytes(Object(arch, source).pack())
    if given.MD:
        (given.MF or output.with_suffix(".d")).write_bytes(_rules(given.MT or _for_make(output), source))


def _rules(target: str, source: Source) -> bytes:
    """The object depends on each header, which has a rule too, so that it may be deleted."""
    paths = outside_headers([source.text or ""], source.flags, source.path.parent)
    headers = [_for_make(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (it never raises)
    lines = [" ".join([f"{target}:", _for_make(source.path), *headers]), *(f"{each}:" for each in headers)]
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _for_make(path: Path) -> str:
    return re.sub(r"([ #:])", r"\\\1", str(path)).replace("$", "$$")


def _meaningful_flags(arguments: Sequence[str]) -> Iterator[str]:
    """Those that change what the source means. Paths are absolute, as it is run in other folders."""
    remaining = iter(arguments)
    for flag in remaining:
        if flag.startswith(("-D", "-U")):
            yield flag + (next(remaining, "") if len(flag) == 2 else "")
        elif named := _PATH_FLAG.fullmatch(flag):
            path = Path(named[2] or next(remaining, ""))
            if named[1] in ("-include", "-imacros"):
                # -imacros would come before the prelude. A file that is not here is in an include folder.
                yield from ["-include", str(path.absolute() if path.exists() else path)]
            else:
                yield f"{named[1]}{path.absolute()}"
        elif _TYPE_FLAG.fullmatch(flag):
            yield flag
        elif flag.startswith(("@", "-Wp,", "-Xpreprocessor")):
            raise CompileError(f"{flag} is not simulated; give its options directly")


def objcopy(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("llvm-objcopy (simulated)", allow_abbrev=False)
    parser.add_argument("--redefine-sym", action="append", default=[], metavar="OLD=NEW")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path, nargs="?")
    given = parser.parse_args(arguments)
    made, *others = Object.read(given.input)
    if others:
        parser.error("it takes an object file, not an archive")
    old = made.source
    symbols = {wanted: own for own, wanted in old.renamed}
    for before, _, after in (pair.partition("=") for pair in given.redefine_sym):
        symbols[after] = symbols.pop(before, before)
    try:
        renamed = Source(old.path, text=old.text, flags=old.flags, rename=symbols)
    except ValueError as error:
        parser.error(str(error))
    (given.output or given.input).write_bytes(Object(made.arch, renamed).pack())


def _aiecc_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("aiecc (simulated)", allow_abbrev=False)
    parser.add_argument("design", type=Path)
    parser.add_argument("--get-xclbin", "--aie-generate-xclbin", "--aie-generate-cdo", action="store_true")
    parser.add_argument("--get-npu-insts", "--aie-generate-npu-insts", action="store_true")
    parser.add_argument("--aie-generate-npu", "--aie-only-generate-npu", dest="formerly", action="store_true")
    parser.add_argument("--get-elf", "--aie-generate-elf", action="store_true")
    parser.add_argument("--get-full-elf", "--generate-full-elf", action="store_true")
    parser.add_argument("--get-scratchpad-parameters", action="store_true")
    parser.add_argument("--xclbin-name", default="final.xclbin")
    parser.add_argument("--npu-insts-name", default="npu_insts.bin")
    parser.add_argument("--elf-name", default="design.elf")
    parser.add_argument("--full-elf-name", default="aie.elf")
    parser.add_argument("--output-dir", type=Path, default=Path())
    parser.add_argument("--xclbin-kernel-name", default=DEFAULT_KERNEL)
    parser.add_argument("--xclbin-input", type=Path, help="an xclbin whose kernels go in too")
    parser.add_argument("--device-name", "--aie-device-name")
    parser.add_argument("--alloc-scheme", choices=["basic-sequential", "bank-aware"])
    parser.add_argument("--packet-sw-objFifos", action="store_true")
    for switch in _UNUSED_SWITCHES.split():
        parser.add_argument(switch, action="store_true", help=argparse.SUPPRESS)
    for option in _UNUSED_OPTIONS.split():
        parser.add_argument(option, help=argparse.SUPPRESS)
    return parser


def aiecc(arguments: Sequence[str]) -> None:
    known = [each for each in arguments if not each.startswith("--dynamic-objFifos")]
    given, unknown = _aiecc_options().parse_known_args(known)
    if unknown:
        raise CompileError(
            f"{' '.join(unknown)} is not simulated; docs/npu-sdk.md lists the options that are"
        )
    module = text.parse_module(read_source(given.design), str(given.design.absolute()))
    if given.device_name:
        for other in [op for op in module.walk() if isinstance(op, aie.DeviceOp)]:
            if other.sym_name != given.device_name:
                Rewriter.erase_op(other)
    for op in module.walk():
        if isinstance(op, aie.TileOp | aie.LogicalTileOp) and op.allocation_scheme is None:
            is_shim = op.row == 0 or (isinstance(op, aie.LogicalTileOp) and op.tile_type.startswith("Shim"))
            op.allocation_scheme = None if is_shim else given.alloc_scheme
        elif isinstance(op, objectfifo.FifoOp) and given.packet_sw_objFifos:
            op.in_packets = True
    design = elaborate(module)
    doubt_search(design)
    bundle = Bundle.link(module, design, [Path.cwd(), given.design.absolute().parent])
    bundle.check(design)

    instructions = bundle.pack("instructions")
    others = given.xclbin_input.read_bytes() if given.xclbin_input else b""
    is_text = given.formerly and given.npu_insts_name.endswith(".txt")
    words = instruction_text(instructions) if is_text else instructions
    parameters = [
        f"{each.name} {index} {each.type} {'addr' if each.is_offset else 'core'}\n"
        for index, each in enumerate(design.parameters)
    ]
    for is_wanted, name, contents in [
        (given.get_xclbin, given.xclbin_name, others + bundle.pack("xclbin", given.xclbin_kernel_name)),
        (given.get_npu_insts or given.formerly, given.npu_insts_name, words),
        (given.get_scratchpad_parameters, "params.txt", f"{len(parameters)}\n{''.join(parameters)}".encode()),
        (given.get_elf, given.elf_name, instructions),
        (given.get_full_elf, given.full_elf_name, given.get_full_elf and bundle.pack("xclbin")),
    ]:
        if is_wanted:
            given.output_dir.mkdir(parents=True, exist_ok=True)
            (given.output_dir / name).write_bytes(contents)
