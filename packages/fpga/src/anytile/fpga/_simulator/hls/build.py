"""Compiles HLS C++ into a library for the simulator: preprocess, enact the pragmas, compile."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anytile import CompileError
from anytile.backend.build import (
    BASE_FLAGS,
    SIMULATOR_FLAGS,
    KernelChecks,
    cached_folder,
    compile_library,
    engine_link_flags,
    host_compiler,
    host_cpu,
    is_debugging,
    possible_includes,
    read_source,
    resource,
    search_folders,
    within_entry,
    write_sources,
)

if TYPE_CHECKING:
    from tree_sitter import Node

    from anytile.fpga._simulator.hls.preprocessor import Unit
    from anytile.fpga._simulator.hls.program import Program

_FLAGS = (*SIMULATOR_FLAGS, "-fno-math-errno", "-fvisibility=hidden")
_GENERATED_FLAGS = (
    *_FLAGS,
    "-w",
    "-fno-exceptions",
    "-D_GLIBCXX_INCLUDE_NEXT_C_HEADERS=",  # C's own math.h: the C++ one nearly doubles the time to compile
)
# Hardware wraps round.
_USER_FLAGS = (*_FLAGS, "-fwrapv", "-faligned-new", "-Wno-attributes", "-Wno-psabi")
_GENERATED_CHECKS = KernelChecks(is_users=False, has_heap=True)
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx")
_AP_TYPES = re.compile(r"\bap_(int|fixed)\.h.*(No such file|not found)")

ENTRY = (
    'extern "C" __attribute__((visibility("default"))) '
    "int anytile_main(int count, const ::anytile::hls::Array* arguments)"
)
"""How the function starts that the simulator calls."""


@dataclass(frozen=True)
class Project:
    """A user's design."""

    files: tuple[Path, ...]
    top: str
    include_dirs: tuple[Path, ...]
    defines: Mapping[str, str]
    standard: str

    @classmethod
    def checked(
        cls, files: Sequence[Path], top: object, include_dirs: Any, defines: Any, standard: str = "c++14"
    ) -> Project:
        if not isinstance(top, str) or not all(part.isidentifier() for part in top.split("::")):
            raise ValueError(f"top must be the name of the design's top function, not {top!r}")
        if not isinstance(defines, Mapping):
            raise TypeError(f"defines must map the names of macros to their values, not be {defines!r}")
        macros = {str(name): str(int(v) if isinstance(v, bool) else v) for name, v in defines.items()}
        for name, value in macros.items():
            if not name.partition("(")[0].isidentifier() or not (name + value).isprintable():
                raise ValueError(f"a macro is a name and a value on one line, not {name!r} and {value!r}")
        folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs
        # Vitis projects list their headers among their sources.
        units = [file for file in files if file.suffix.lower() not in _HEADER_SUFFIXES]
        if not units:
            raise ValueError("a design needs a C++ file that is not a header")
        return cls(
            tuple(dict.fromkeys(units)),
            top,
            tuple(map(Path, folders)),
            macros,
            standard,
        )

    @property
    def flags(self) -> list[str]:
        return [*_USER_FLAGS, f"-std=gnu{self.standard[1:]}"]

    def preprocess(self, folder: Path, prelude: str = "stream.hpp") -> list[Unit]:
        """`folder` is where relative paths start."""
        from anytile.fpga._simulator.hls.preprocessor import preprocess

        # They come after the prelude, which a macro named `size` would break.
        macros = "".join(f"#define {name} {value}\n" for name, value in self.defines.items())
        write = functools.partial(write_sources, {"macros.h": macros})
        defined = cached_folder(["hls macros", macros], write, doing="defining macros") / "macros.h"
        flags = [*BASE_FLAGS, *self.flags, *_prelude(prelude), "-include", str(defined)]
        flags += [f"-I{each}" for each in (*self.include_dirs, *_ap_types())]
        for file in self.files:
            read_source(folder / file)  # for its messages
        try:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                return list(pool.map(lambda file: preprocess(str(file), flags, folder), self.files))
        except CompileError as error:
            if not _AP_TYPES.search(str(error)):
                raise
            raise CompileError(
                f"{error}\nXilinx's ap_int.h and ap_fixed.h come with the fpga extra (in a clone of anytile, "
                'run: pip install ".[fpga]"); or name a folder that has them, with -I or include_dirs='
            ) from None

    def top_function(self, program: Program) -> tuple[Unit, Node]:
        if not (found := program.functions.get(self.top.rpartition("::")[2])):
            defined = [
                name
                for name, ((unit, function), *_) in program.functions.items()
                if Path(unit.site(function.start_byte)[0]) in self.files and name != "main"
            ]
            raise CompileError(
                f"no function {self.top} is defined in {', '.join(file.name for file in self.files)}; "
                f"the top function must be one of {', '.join(defined[:20]) or 'theirs, and they have none'}"
            )
        return found[0]


def for_debugger(text: str, folder: Path) -> str:
    """Under a debugger, which must find the user's files, gives their paths from `folder` in full."""
    if not is_debugging():
        return text
    start = "".join(f"\\{byte:03o}" for byte in os.fsencode(f"{folder}/"))
    return re.sub(r'(?m)^# \d+ "(?![/<])', lambda marker: marker[0] + start, text)


def users_checks(checks_all: bool) -> KernelChecks:
    """A testbench has a heap, so it is the design's text that is checked for uses of one."""
    return KernelChecks(
        has_heap=True, watch_memory=checks_all, watch_subscripts=True, vendors_files=r"ap_\w+\.h"
    )


def link(
    name: str,
    units: Sequence[str],
    flags: Sequence[str],
    checks: KernelChecks,
    link_flags: Sequence[str] = (),
) -> Path:
    # With no symbol but these exported, the loader can unload the library.
    sources = {f"unit{n}.cpp": text for n, text in enumerate(units)} | {
        "exports": "{ global: anytile_*; local: *; };"
    }
    linking = [
        str(resource("fpga/libanytile_hls.so")),
        *engine_link_flags(),
        "-Wl,--no-undefined,--version-script=exports,--wrap=__ubsan_handle_out_of_bounds",
        *link_flags,
    ]
    return compile_library(sources, name=name, flags=flags, link_flags=linking, checks=checks)


def enacted_testbench(project: Project, checks_all: bool) -> list[str]:
    """The text to compile for each file of a design and its testbench."""

    def translate(folder: Path) -> tuple[list[str], list[Path]]:
        from anytile.fpga._simulator.hls.pragmas import enact
        from anytile.fpga._simulator.hls.program import Program

        units = project.preprocess(Path())
        program = Program(units)
        project.top_function(program)
        if "main" not in program.functions:
            raise CompileError("none of the files has a main function; add the testbench to them")
        read = [Path(file).absolute() for unit in units for file in unit.files if within_entry(file) is None]
        read += resource("fpga/include/anytile_hls").glob("*.hpp")
        folders = [resource("fpga/include"), *project.include_dirs, *_ap_types(), *search_folders(BASE_FLAGS)]
        outside = possible_includes([], [each.absolute() for each in folders], read)
        return enact(program, project.top, checks_all), outside

    key = [repr(project), project.flags, str(Path.cwd()), str(_ap_types()), checks_all]
    return [for_debugger(text, Path.cwd()) for text in _cached(key, project.top, translate)]


def compile_generated(sources: Mapping[str, str], top: str, call: str) -> Path:
    """`call` is C++ that calls the kernel with `arguments`."""

    def translate(folder: Path) -> tuple[list[str], list[Path]]:
        from anytile.fpga._simulator.hls.pragmas import enact
        from anytile.fpga._simulator.hls.preprocessor import preprocess
        from anytile.fpga._simulator.hls.program import Program

        write_sources(sources, folder)
        program = Program([preprocess(f"{top}.cpp", flags, folder)])
        return enact(program, top), possible_includes(sources.values(), [lean, resource("fpga/include")])

    lean = resource("fpga/include/anytile_hls/lean")
    flags = [*BASE_FLAGS, *_GENERATED_FLAGS, f"-I{lean}", *_prelude("runtime.hpp"), "-I."]
    name = top.removesuffix("_kernel")
    (text,) = _cached([dict(sources), flags], name, translate)
    return link(name, [f"{text}\n{ENTRY} {{ {call}; return 0; }}\n"], _GENERATED_FLAGS, _GENERATED_CHECKS)


def _cached(key: object, name: str, translate: Callable[[Path], tuple[list[str], list[Path]]]) -> list[str]:
    """`translate` gives the units' texts, and the outside files that they depend on."""

    def build(folder: Path) -> list[Path]:
        texts, outside = translate(folder)
        (folder / "units.json").write_text(json.dumps(texts))
        return [*outside, *Path(__file__).parent.glob("*.py")]

    compiler = host_compiler()
    toolchain = [compiler, Path(compiler[0]).stat().st_mtime_ns, host_cpu(), str(search_folders(BASE_FLAGS))]
    folder = cached_folder(["hls", key, toolchain], build, doing=f"reading the pragmas of {name}")
    return list(json.loads((folder / "units.json").read_bytes()))


def _prelude(header: str) -> list[str]:
    return [f"-I{resource('fpga/include')}", "-include", str(resource(f"fpga/include/anytile_hls/{header}"))]


def _ap_types() -> list[Path]:
    """Xilinx's open headers, as hls4ml ships them."""
    if not ((spec := find_spec("hls4ml")) and spec.origin):
        return []
    return [
        resource("fpga/include/anytile_hls/absent"),
        Path(spec.origin).parent / "templates/vivado/ap_types",
    ]
