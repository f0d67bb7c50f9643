"""Compiles C++ with `$CXX` or `c++`, through the cache, and loads it with cffi."""

import ctypes
import functools
import itertools
import json
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import anytile
from anytile._errors import CompileError, DeviceUnavailable
from anytile._jit.cache import cached_folder, fingerprint, restore
from anytile._jit.files import resource, write_sources
from anytile._jit.includes import SEARCH_VARIABLES, listed_files, possible_includes, search_folders
from anytile._jit.kernels import KernelChecks, own_warnings, show_once
from anytile._jit.locks import no_fork
from anytile._jit.store import within_entry
from anytile._options import is_debugging

# Contraction is off so that a result does not depend on whether the CPU has FMA.
BASE_FLAGS = ("-std=c++20", "-O2", "-march=native", "-fPIC", "-pipe", "-ffp-contract=off")

SIMULATOR_FLAGS = ("-gdwarf-4", "-g1", "-fstack-clash-protection", "-fno-strict-aliasing")
"""For users' kernels in a worker: line tables for crash reports, and no stack frame that jumps its guard.

With DWARF 5, addr2line 2.40 names the wrong file for the first code in a unit.
"""

_SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".c")
_SYSTEM_HEADERS = ("/usr/include/", "/usr/lib/gcc", "/usr/lib/llvm", "/usr/lib/clang")  # too many to hash
_MAX_DIAGNOSTIC_LINES = 60
_WARNINGS_FILE = ".warnings.json"
_CPU_FIELDS = ("model name", "flags", "Features", "CPU implementer", "CPU part")


def compile_library(
    sources: Mapping[str, str],
    *,
    name: str,
    units: Sequence[str] | None = None,
    flags: Sequence[str] = (),
    include_dirs: Sequence[Path] = (),
    installed_dirs: Sequence[Path] = (),
    link_flags: Sequence[str] = (),
    prelude: str | None = None,
    checks: KernelChecks | None = None,
) -> Path:
    """Compile `sources`, which map file names to text, into a shared library, unless the cache has it.

    `units` are the files to compile, side by side: by default, every C++ file that is not a header. Core's
    headers are on the include path, and `flags` override the defaults. `name` is for messages. Raises
    `CompileError` with the compiler's diagnostics.

    `installed_dirs` are searched last. They are a package's, so an edit to a header there is noticed, but a
    new header is not looked for.

    `prelude` names a heavy header, on the include path, to put before each unit. It is precompiled once for
    each set of flags.

    `checks` is for a kernel that runs on the engine.
    """
    compiler = host_compiler()
    if checks:
        flags = [*checks.flags(compiler), *flags, *checks.last_flags()]
        link_flags = [*link_flags, *checks.link_flags()]
    if units is None:
        units = [file for file in sources if file.lower().endswith(_SOURCE_SUFFIXES)]
    folders = [Path(folder).absolute() for folder in (*include_dirs, resource("include"))]
    command = [*compiler, *BASE_FLAGS, *flags, "-I.", *(f"-I{folder}" for folder in folders)]
    binary = Path(compiler[0]).stat()
    searched = [os.environ.get(variable) for variable in SEARCH_VARIABLES]
    toolchain = [command, binary.st_size, binary.st_mtime_ns, host_cpu(), searched]
    installed = [f"-I{folder.absolute()}" for folder in installed_dirs]
    key = [toolchain, dict(sources), list(units), list(link_flags), prelude, *installed]

    def build(folder: Path) -> list[Path]:
        restore(" ".join([*command, *link_flags]))
        write_sources(sources, folder)
        prelude_flags, included = _precompile(prelude, command, toolchain) if prelude else ([], [])
        # The folder is renamed once it is whole, and a debugger looks for the sources in it.
        renaming = [f"-fdebug-prefix-map={folder}={folder.with_suffix('')}"] if is_debugging() else []
        output = _build([*command, *installed, *prelude_flags, *renaming], units, link_flags, folder, name)
        if (
            checks
            and checks.is_users
            and (found := own_warnings(output, installed_dirs, checks.vendors_files))
        ):
            (folder / _WARNINGS_FILE).write_text(json.dumps(found))
        archives = [Path(flag) for flag in link_flags if flag.startswith("/") and flag.endswith((".a", ".o"))]
        included = sorted({*included, *archives, *_dependencies(folder, sources, command)})
        # The loader knows a library by its path, so one made from other headers needs another name.
        (folder / ".linked").rename(folder / f"{fingerprint(included)}.so")
        return included

    entry = cached_folder(key, build, doing=f"compiling {name}")
    if checks and (entry / _WARNINGS_FILE).exists():
        show_once(json.loads((entry / _WARNINGS_FILE).read_bytes()))
    return next(entry.glob("*.so"))


def load_library(path: Path, declarations: str) -> Any:
    """Open a library with cffi, given C declarations of the functions to call. Calls release the GIL."""
    try:
        handle = ctypes.CDLL(os.fspath(path))._handle  # cffi itself opens only paths that are UTF-8
    except (OSError, UnicodeDecodeError) as error:
        if restore(os.fspath(path)):
            return load_library(path, declarations)
        raise CompileError(f"a compiled kernel does not load: {error}") from error
    with no_fork:  # cffi's parser has a lock
        interface = _interface(declarations)
        return interface.dlopen(interface.cast("void *", handle))


def engine_link_flags() -> tuple[str, ...]:
    """The `link_flags` of a library that uses anytile/sim.hpp."""
    return (str(resource("libanytile_engine.so")),)


def missing_compiler() -> str | None:
    """The obstacle to report if there is no C++ compiler."""
    program = _requested_compiler()[0]
    if shutil.which(program):
        return None
    return (
        f"no C++ compiler: {program!r} was not found; install one (on Debian or Ubuntu: "
        "sudo apt install g++), or set CXX to one that knows C++20"
    )


def _requested_compiler() -> list[str]:
    requested = os.environ.get("CXX", "").strip() or "c++"
    return [requested] if Path(requested).is_file() else shlex.split(requested)


def host_compiler() -> list[str]:
    program, *arguments = _requested_compiler()
    if not (found := shutil.which(program)):
        raise DeviceUnavailable(missing_compiler())
    return [str(Path(found).absolute()), *arguments]


@functools.cache
def host_cpu() -> list[str]:
    """What `-march=native` depends on, since machines may share a cache."""
    with Path("/proc/cpuinfo").open() as lines:
        return [line for line in itertools.takewhile(str.strip, lines) if line.startswith(_CPU_FIELDS)]


@functools.cache
def _interface(declarations: str) -> Any:
    import cffi

    interface = cffi.FFI()
    interface.cdef(declarations)
    return interface


def _build(
    command: list[str], units: Sequence[str], link_flags: Sequence[str], folder: Path, name: str
) -> str:
    """Returns the compiler's diagnostics."""

    def compiling(number: int, unit: str) -> list[str]:
        path = f"./{unit}" if unit.startswith(("-", "@")) else unit
        return [*command, "-MD", "-MF", f".{number}.d", "-MT", "unit", "-x", "c++", path, "-x", "none"]

    linking = ["-shared", "-o", ".linked", *link_flags]
    if len(units) == 1:
        return _run([*compiling(0, units[0]), *linking], folder, name)
    objects = [f".{number}.o" for number in range(len(units))]
    steps = [[*compiling(n, unit)[:-2], "-c", "-o", objects[n]] for n, unit in enumerate(units)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        output = "".join(pool.map(lambda step: _run(step, folder, name), steps))
    _run([*command, *objects, *linking], folder, name)
    for file in objects:
        (folder / file).unlink()
    return output


def _precompile(header: str, command: list[str], toolchain: object) -> tuple[list[str], list[Path]]:
    """The flags that include a precompiled header, and the files that went into it."""

    def build(folder: Path) -> list[Path]:
        sources = {"prelude.h": f'#include "{header}"\n'}
        write_sources(sources, folder)
        listing = ["-MD", "-MF", ".prelude.d", "-MT", "prelude"]
        _run([*command, *listing, "-x", "c++-header", "prelude.h", "-o", "prelude.h.gch"], folder, header)
        included = _dependencies(folder, sources, command)
        (folder / "included.json").write_text(json.dumps(list(map(str, included))))
        return included

    folder = cached_folder([toolchain, header], build, doing=f"precompiling {header}")
    included = json.loads((folder / "included.json").read_bytes())
    return ["-include", str(folder / "prelude.h")], list(map(Path, included))


def _run(command: Sequence[str], folder: Path, name: str) -> str:
    # Vendors read the diagnostics, so they must not be translated.
    environment = os.environ | {"LC_ALL": "C"}
    quiet = subprocess.DEVNULL
    with no_fork:  # a child that inherited the pipe would keep it open after the compiler ends
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE
        )
    with process:
        try:
            output = process.communicate()[1].decode(errors="replace")
        finally:
            process.kill()
    if status := process.returncode:
        lines = output.splitlines()
        if len(lines) > _MAX_DIAGNOSTIC_LINES:
            # Warnings must not crowd out the first error.
            first_error = next((n for n, line in enumerate(lines) if "error" in line), 0)
            start = max(0, first_error - _MAX_DIAGNOSTIC_LINES // 4)
            lines = [*lines[start : start + _MAX_DIAGNOSTIC_LINES], "..."]
        ending = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
        diagnostics = "\n".join(lines) or f"{command[0]} {ending}"
        raise CompileError(f"{name} does not compile:\n{diagnostics}")
    return output


def _dependencies(folder: Path, sources: Mapping[str, str], command: Sequence[str]) -> list[Path]:
    """The headers outside `folder` that the compiler listed, and where others would take their place."""
    read = set()
    for listing in folder.glob(".*.d"):
        for path in listed_files(listing):
            if path.is_absolute() and not str(path).startswith(_SYSTEM_HEADERS):
                read.add(path)
            elif os.path.normpath(path).startswith("../"):
                read.add((folder / path).resolve())
        listing.unlink()

    def can_change(path: Path) -> bool:
        return within_entry(path) is None and not any(map(path.is_relative_to, anytile.__path__))

    # Nobody adds headers to anytile's own folders, and every look-up in the cache would pay for them.
    folders = search_folders(command)
    if not any(map(can_change, [*folders, *read])):
        return sorted(read)
    return sorted({*read, *filter(can_change, possible_includes(sources.values(), folders, read))})
