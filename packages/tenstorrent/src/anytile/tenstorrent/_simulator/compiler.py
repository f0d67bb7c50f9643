"""Compiles a Metalium kernel for the host, against the project's own headers."""

import contextlib
import functools
import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from anytile import CompileError
from anytile.backend.build import (
    BASE_FLAGS,
    SIMULATOR_FLAGS,
    KernelChecks,
    compile_library,
    engine_link_flags,
    host_compiler,
    is_debugging,
    resource,
    within_entry,
)
from anytile.tenstorrent._models import Model
from anytile.tenstorrent._program import WHOLE_TILE, ComputeConfig, KernelSpec, PageLayout, in_metalium
from anytile.tenstorrent._simulator import headers, scalar_cost
from anytile.tenstorrent.metal import Program

_FLAGS = (
    *SIMULATOR_FLAGS,
    "-fno-plt",
    "-fpermissive",  # kernels cast pointers to 32 bits, which GCC allows with this and Clang with the next
    "-fms-extensions",
    "-Wno-invalid-constexpr",  # Clang's error for looking a name up in empty named_args
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-threadsafe-statics",
    "-fvisibility=hidden",
)
_UNIT_FILE = "anytile-unit.cpp"
_NO_FORMAT = 0xFF
_MAX_REMEMBERED = 1024

# The standard headers would triple the time of every build, so a kernel gets them if it names the library, or
# if it fails without them.
_NAMES_THE_LIBRARY = re.compile(r"\bstd::(?!u?int\w*_t\b|size_t\b)|\bmem(cpy|set|move)\b|<array>")
_THREADS = ("UNPACK", "MATH", "PACK")
_TELLS_THREADS_APART = re.compile(
    rb"\b(?:(?:TRISC|UCK_CHLKC)_(?:UNPACK|MATH|PACK)\b|(?:UNPACK|MATH|PACK)\s*\(|COMPILE_FOR_TRISC\b|mailbox_read"
    rb"|\w+_(?:packthread_tile|tile_pack\b))"
)
_USES_SFPI = re.compile(r"\b(sfpi|vFloat|dst_reg|SFPU_\w+ARY_CALL\w*|_llk_math_eltwise_\w+_params_)\b")
_PRINTS_STATEMENTS = re.compile(r"\bDPRINT\s*<<")
_READ_BY_HEADERS = re.compile(r"^#define (?:REDUCE_OP|REDUCE_DIM|TOPK_UINT16_FP32_DEST) .*\n", re.MULTILINE)
UNROLL_REFUSED = "#pragma GCC unroll' requires"
_UNDECLARED = re.compile(
    r"error: (?:'(\w+)' (?:was not declared|has not been declared|does not name a type)"
    r"|use of undeclared identifier '(\w+)'|.* has no member named '(\w+)'|no member named '(\w+)')"
)
_MISSING_HEADER = re.compile(r"fatal error: (?:(\S+): No such file|'(\S+)' file not found)")
_OF_THE_FABRIC = re.compile(r"\b(tt_metal/fabric|fabric/hw|internal/ethernet)/")
_ERROR_IN_THE_LLK = re.compile(r"/tt-llk/\S+ error: ")
_RAW = re.compile(r"TTI?_[A-Z]+\w*|_?llk_\w+|ckernel_sfpu\w*")


class _Unit(NamedTuple):
    """All that a build depends on, but for the files that it includes."""

    name: str
    path: Path | None
    include_dirs: tuple[Path, ...]
    installed_dirs: tuple[Path, ...]
    text: str
    macros: str
    processor: int | None
    noc: int
    compute: ComputeConfig
    compile_args: tuple[int, ...]
    named_args: tuple[tuple[str, int], ...]
    layouts: tuple[tuple[int, PageLayout], ...]
    """Of its cores' circular buffers."""
    model: Model
    is_users: bool

    @classmethod
    def of(cls, kernel: KernelSpec, program: Program, model: Model, is_users: bool) -> "_Unit":
        cores = set(kernel.cores)
        buffers = [each for each in program._circular_buffers if not cores.isdisjoint(each.cores)]
        return cls(
            kernel.name,
            kernel.path,
            kernel.include_dirs,
            kernel.ttnn_dirs + kernel.metalium_dirs,
            kernel.text,
            kernel.macros,
            kernel.processor,
            kernel.noc,
            kernel.compute,
            kernel.compile_args,
            tuple(kernel.named_args.items()),
            tuple(layout for buffer in buffers for layout in buffer.layouts.items()),
            model,
            is_users,
        )


_remembered: dict[_Unit, list[Path]] = {}
_counting: set[Path] = set()


def counts_scalar_work(library: Path) -> bool:
    return library in _counting


def compile_kernels(program: Program, model: Model, *, is_users: bool = True) -> list[list[Path]]:
    """The libraries of each of the program's kernels, built side by side.

    The chip builds a compute kernel once for each of its threads. One build serves for all three, unless the
    source tells them apart.
    """
    units = [_Unit.of(kernel, program, model, is_users) for kernel in program._kernels]
    libraries = {
        unit: known for unit in units if (known := _remembered.get(unit)) and all(map(Path.exists, known))
    }
    missing = {
        unit: [[thread] for thread in _THREADS] if _tells_threads_apart(kernel) else [list(_THREADS)]
        for unit, kernel in zip(units, program._kernels, strict=True)
        if unit not in libraries
    }
    if missing:
        build = functools.partial(_build, headers.include_folders())
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            started = {unit: pool.map(build, [unit] * len(each), each) for unit, each in missing.items()}
            libraries |= {unit: list(built) for unit, built in started.items()}
        if len(_remembered) > _MAX_REMEMBERED:
            _remembered.clear()
        _remembered.update({unit: libraries[unit] for unit in missing if _includes_cannot_change(unit)})
    return [libraries[unit] for unit in units]


def _tells_threads_apart(kernel: KernelSpec) -> bool:
    if kernel.role != "compute":
        return False
    texts = [
        (kernel.macros + kernel.text).encode(errors="replace"),
        *map(Path.read_bytes, kernel.own_headers()),
    ]
    return any(map(_TELLS_THREADS_APART.search, texts))


def _includes_cannot_change(unit: _Unit) -> bool:
    if unit.include_dirs or unit.installed_dirs:
        return False
    if unit.path is None:
        return not re.search(r'["<](/|\.\.)', unit.macros + unit.text)
    return within_entry(unit.path) is not None


def _prelude(unit: _Unit, threads: Sequence[str]) -> str:
    """What Metalium's build passes on the command line, and the headers that its firmware includes first."""
    model, computes = unit.model, unit.processor is None
    formats = [_NO_FORMAT] * model.circular_buffers
    tiles = [WHOLE_TILE] * model.circular_buffers
    for index, layout in unit.layouts:
        formats[index], tiles[index] = in_metalium(layout.format)[1], layout.tile
    macros: dict[str, object] = {
        f"ARCH_{model.name.upper()}": 1,
        "KERNEL_BUILD": 1,
        "ANYTILE_DRAM_ALIGNMENT": model.dram_alignment,
        "ANYTILE_DRAM_BANKS": model.dram_banks,
        "ANYTILE_L1_BANKS": model.banks("l1"),
        "ANYTILE_L1_SIZE": model.l1_size,
        "ANYTILE_NOC_PACKET": model.noc.packet_bytes,
        "ANYTILE_CIRCULAR_BUFFERS": model.circular_buffers,
        "ANYTILE_NOC": unit.noc,
        "ANYTILE_FORMATS": ", ".join(map(str, formats)),
        "ANYTILE_TILE_SHAPES": _listed(f"{{{rows}, {columns}}}" for rows, columns in tiles),
        "ANYTILE_FP32_DST": int(unit.compute.fp32_dst),
        "ANYTILE_UNPACK_TO_DST": f"{sum(1 << index for index in unit.compute.unpack_to_dst)}ull",
        "ANYTILE_COMPILE_ARGS": _listed(f"{value}u" for value in unit.compile_args),
        "ANYTILE_NAMED_ARGS": _listed(f'{{"{name}", {value}u}}' for name, value in unit.named_args),
    }
    if computes:
        config = unit.compute
        macros |= {f"{prefix}_{thread}": 1 for prefix in ("TRISC", "UCK_CHLKC") for thread in threads}
        macros |= {
            "COMPILE_FOR_TRISC": _THREADS.index(threads[0]),
            "ANYTILE_DST_FULL_SYNC": int(config.dst_full_sync),
            "ANYTILE_APPROX": int(config.approx),
            "ANYTILE_FIDELITY": config.fidelity,
        }
    else:
        macros["COMPILE_FOR_NCRISC" if unit.processor else "COMPILE_FOR_BRISC"] = 1
    included = [headers.COMPUTE if computes else headers.DATAFLOW]
    if computes and _USES_SFPI.search(unit.text):
        included.append(headers.SFPI)
    if "PRINT" in unit.text:
        included.append(headers.PRINTING)
    if _PRINTS_STATEMENTS.search(unit.text):
        macros["ANYTILE_PRINTS_STATEMENTS"] = 1

    # The user's macros come last, so that they cannot rename anything in a header, but for those it reads.
    return "".join(
        [
            *(f"#define {name} {value}\n" for name, value in macros.items()),
            *_READ_BY_HEADERS.findall(unit.macros),
            *(f"#include <{header}>\n" for header in included),
            unit.macros,
        ]
    )


def _listed(items: Iterable[object]) -> str:
    return "".join(f"{item}, " for item in items)


def _build(folders: list[Path], unit: _Unit, threads: Sequence[str]) -> Path:
    shown = os.fsencode(unit.path or unit.name)
    literal = "".join(
        chr(byte) if re.match(rb"[\w ./+-]", bytes([byte])) else f"\\{byte:03o}" for byte in shown
    )
    start = f'{_prelude(unit, threads)}#line 1 "{literal}"\n'
    source = f"{start}{unit.text}\n"
    # One precompiled header serves all of ttnn. A kernel with folders of its own would need another.
    precompiles = unit.installed_dirs and not unit.path and not unit.include_dirs

    flags = [*_FLAGS, *(["-iquote", str(unit.path.parent)] if unit.path else [])]
    standard = f"#include <{headers.STANDARD}>\n"
    whole, precompiled = standard + source, headers.STANDARD if precompiles else None
    listed = {unit.name: unit.text} if is_debugging() and not unit.path else {}  # for gdb to show

    def attempt(text: str, prelude: str | None = None) -> Path:
        return compile_library(
            {**listed, _UNIT_FILE: text},
            name=unit.name,
            units=[_UNIT_FILE],
            flags=flags,
            include_dirs=[*folders, *unit.include_dirs],
            installed_dirs=unit.installed_dirs,
            link_flags=engine_link_flags(),
            checks=KernelChecks(is_users=unit.is_users, watch_memory=True),
            prelude=prelude,
        )

    is_light = not _NAMES_THE_LIBRARY.search(source)
    if counted := unit.is_users and not is_debugging() and scalar_cost.counted(unit.text):
        for before, prelude in [("", None)] * is_light + [(standard, precompiled)]:
            with contextlib.suppress(CompileError):
                _counting.add(library := attempt(f"{before}{start}{counted}\n", prelude))
                return library
    elif is_light:
        with contextlib.suppress(CompileError):
            return attempt(source)
    try:
        try:
            return attempt(whole, precompiled)
        except CompileError as error:
            if "RingPointer" in str(error):
                return attempt(f"#define ANYTILE_PLAIN_POINTERS\n{whole}")
            if UNROLL_REFUSED not in str(error):
                raise
        searched = [*folders, *unit.include_dirs, resource("include"), *unit.installed_dirs]
        return attempt(without_unrolling(whole, [*BASE_FLAGS, *flags, *(f"-I{each}" for each in searched)]))
    except CompileError as error:
        raise CompileError(_explained(unit.name, str(error))) from None


def without_unrolling(source: str, flags: Sequence[str]) -> str:
    """Preprocesses, and drops the hints to unroll, which before GCC 14 cannot use a template's arguments."""
    command = [*host_compiler(), *flags, "-E", "-x", "c++", "-"]
    done = subprocess.run(command, input=os.fsencode(source), capture_output=True, check=False)
    if done.returncode:
        raise CompileError(f"a kernel does not preprocess:\n{os.fsdecode(done.stderr)}")
    return re.sub(r"(?m)^#pragma GCC unroll.*", "", os.fsdecode(done.stdout))


def _explained(name: str, message: str) -> str:
    """Put what the kernel lacks before the compiler's own words."""
    if "internal compiler error" in message:
        return f"the C++ compiler crashes on {name}; set CXX to a later one, such as GCC 14:\n{message}"
    if _OF_THE_FABRIC.search(message):
        return f"{name} uses the fabric or Ethernet, but the simulator has one chip and neither:\n{message}"
    if _ERROR_IN_THE_LLK.search(message):
        return f"{name} includes a part of the LLK that the simulator lacks; use runtime='vendor':\n{message}"
    found = [*_UNDECLARED.finditer(message), *_MISSING_HEADER.finditer(message)]
    names = list(dict.fromkeys(match[match.lastindex or 0] for match in found))
    if not names:
        return message
    diagnostics = message.partition("\n")[2]
    if raw := [each for each in names if _RAW.fullmatch(Path(each).stem)]:
        return (
            f"{name} uses {raw[0]}, but the simulator has few raw Tensix instructions, and little of the "
            f"LLK; use the compute API's calls or SFPI, or runtime='vendor':\n{diagnostics}"
        )
    return (
        f"{name} uses {', '.join(names[:5])}, which is neither its own nor in the simulator's subset of "
        f"Metalium; docs/tenstorrent.md lists what is:\n{diagnostics}"
    )
