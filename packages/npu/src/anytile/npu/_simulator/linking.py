"""Compiles a design's C++ for the simulator, and finds which file has each of its functions."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from anytile import CompileError
from anytile.backend.build import (
    KernelChecks,
    cached_folder,
    compile_library,
    engine_link_flags,
    is_debugging,
)
from anytile.backend.sim import Worker
from anytile.npu._project import Unit
from anytile.npu._simulator import frames, image, instrument, scalar_cost, signatures
from anytile.npu._simulator.host_flags import CHECK_FLAGS, defer_macros, host_flags


def plain_name(symbol: str) -> str:
    """AMD's `iron.jit` keeps two builds of one file apart by putting a hash before their symbols."""
    return re.sub(r"^[0-9a-f]{8}_", "", symbol)


class Library(NamedTuple):
    """What a unit compiles to."""

    path: Path
    units: tuple[Unit, ...]
    """The unit, and those that it had to be linked with."""
    names: dict[str, str]
    """For each wanted symbol that it defines, the function's name in the C++."""


class Linker:
    def __init__(self, arch: str, worker: Worker) -> None:
        self._arch = arch
        self._worker = worker
        self.uncounted = set[Path]()
        """The libraries of users' code whose scalar work could not be counted."""
        # A library's path names its contents, and a generated kernel has the same one at every length.
        self._exported = functools.lru_cache(256)(self._ask_worker)

    def libraries(
        self, files: Mapping[str, str], units: Sequence[Unit], wanted: Collection[str]
    ) -> dict[Unit, Library]:
        if not units:
            return {}
        self._worker.start()
        names = (*wanted, *map(plain_name, wanted), *(own for unit in units for own, _ in unit.renamed))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            each = pool.map if len(units) > 1 else map
            paths = tuple(each(lambda unit: self.compile(files, [unit], names), units))
        found = {}
        for unit, path, exported in zip(units, paths, self._exported(paths, names), strict=True):
            linked: tuple[Unit, ...] = (unit,)
            if isinstance(exported, str):  # it may call into another file
                linked = tuple(other for other in units if other == unit or _may_serve(other, unit))
                path = self.compile(files, linked, names)
                (exported,) = self._exported((path,), names)
            if isinstance(exported, str):
                raise CompileError(
                    f"{unit.file} does not link: {exported}; add the file that defines it to link="
                )
            symbols = {dict(unit.renamed).get(own, own): own for own in exported}
            defined = {
                symbol: symbols[name]
                for symbol in wanted
                for name in (plain_name(symbol), symbol)
                if name in symbols
            }
            found[unit] = Library(path, linked, defined)
        return found

    def local_arrays(
        self, files: Mapping[str, str], library: Library, name: str, stack: int
    ) -> list[frames.LocalArray]:
        """The arrays that are on the stack at once in a call of `name`, if `stack` may not hold them."""
        # Finding them takes a second compile, which small frames and anytile's own code are spared.
        if library.units[0].generated or frames.large_frames(library.path.parent) <= stack:
            return []
        listings = [
            self._build(files, [unit], frames.LISTING_FLAGS, None).read_text(errors="replace")
            for unit in library.units
        ]
        arrays = frames.deepest_arrays(listings, files, name)
        return arrays if frames.total_bytes(arrays) > stack else []

    def _ask_worker(self, libraries: Sequence[Path], names: Sequence[str]) -> list[list[str] | str]:
        # Loading a library runs its constructors, which is for the worker to risk.
        return self._worker.call(image.exported, [str(library) for library in libraries], names)

    def compile(self, files: Mapping[str, str], units: Sequence[Unit], wanted: Collection[str] = ()) -> Path:
        """The library has the signatures of the `wanted` functions."""
        if units[0].generated:
            return self._compile(files, units, wanted)
        names = [name for unit in units for name in (unit.file, *unit.headers)]
        counted = {name: text for name in names if (text := scalar_cost.counted(files[name])) is not None}
        # A debugger shows the text, and a compiler's errors quote it. Both should have the user's own.
        if counted.keys() >= {*names} and not is_debugging():
            with contextlib.suppress(CompileError):
                return self._compile({**files, **counted}, units, wanted)
        self.uncounted.add(library := self._compile(files, units, wanted))
        return library

    def _compile(self, files: Mapping[str, str], units: Sequence[Unit], wanted: Collection[str]) -> Path:
        probed = dict(files)
        for unit in (unit for unit in units if not unit.generated):
            around = [*(files[name] for name in unit.headers), *unit.flags]
            probed[unit.file] += signatures.probes(files[unit.file], around, wanted)

        def build() -> Path:
            options, is_users = [*CHECK_FLAGS, *frames.FRAME_FLAGS], not units[0].generated
            checks = KernelChecks(is_users, watch_memory=is_users and self._worker.checks_all)
            try:
                return self._build(probed, units, options, checks)
            except CompileError as error:
                if signatures.PROBES_FILE not in str(error):
                    raise
            # One of the names is a type's here, or the file's own mistake runs on into the probes.
            return self._build(files, units, options, checks)

        def copy(folder: Path) -> None:
            shutil.copytree(
                build().parent, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("manifest.json")
            )

        library, renamed = build(), [unit.renamed for unit in units]
        if not any(renamed):
            return library
        # One file under two sets of symbols is two objects on a card, each with its own static data.
        return cached_folder([str(library), renamed], copy, doing=f"copying {units[0].file}") / library.name

    def _build(
        self,
        files: Mapping[str, str],
        units: Sequence[Unit],
        options: Sequence[str],
        checks: KernelChecks | None,
    ) -> Path:
        names = dict.fromkeys(name for unit in units for name in (unit.file, *unit.headers))
        groups = dict.fromkeys(unit.flags for unit in units)
        flags, macros = defer_macros(flag for group in groups for flag in _for_host(group))
        headers, searching = instrument.mark_outside((files[name] for name in names), flags)
        own = {name: files[name] for name in names} | macros
        sources = {name: instrument.mark(text) for name, text in own.items()} | headers
        for unit in (unit for unit in units if unit.folder and is_debugging()):
            for name in (unit.file, *unit.headers):
                original = Path(unit.folder, Path(name).relative_to(Path(unit.file).parent))
                sources[name] = instrument.as_if_at(str(original), instrument.mark(own[name]))
        flags = [*host_flags(self._arch), *options, *searching, *flags]
        compiled = [unit.file for unit in units]
        name = " and ".join(compiled)
        if any(map(instrument.needs_preprocessing, sources.values())):
            expanded = {f"{file}.ii": _preprocessed(sources, file, flags) for file in compiled}
            sources, compiled, flags = sources | expanded, list(expanded), list(_without_includes(flags))
        return compile_library(
            {file: instrument.count_loops(text) for file, text in sources.items()},
            name=name,
            units=compiled,
            flags=[*flags, instrument.IGNORE_MARKS],
            link_flags=engine_link_flags() if checks else (),
            checks=checks,
        )


def _preprocessed(sources: Mapping[str, str], file: str, flags: Sequence[str]) -> str:
    text = compile_library(sources, name=file, units=[file], flags=[*flags, "-E", "-g0"])
    return text.read_text(encoding="utf-8", errors="surrogateescape")


def _without_includes(flags: Iterable[str]) -> Iterator[str]:
    remaining = iter(flags)
    for flag in remaining:
        if flag in ("-include", "-imacros"):
            next(remaining, None)
        elif not flag.startswith(("-include", "-imacros")):
            yield flag


def _for_host(flags: Iterable[str]) -> Iterator[str]:
    """Leave out what only AMD's compiler knows. The Makefile keeps it."""
    remaining = iter(flags)
    for flag in remaining:
        if flag in ("-mllvm", "-Xclang", "-target"):
            next(remaining, None)
        elif not flag.startswith(("--target=", "-mllvm=", "-mllvm ", "-Xclang=")):
            yield flag


def _may_serve(other: Unit, unit: Unit) -> bool:
    """The units of one library are compiled with one set of macros."""
    macros = [[flag for flag in each.flags if flag.startswith("-D")] for each in (other, unit)]
    return macros[0] == macros[1] and other.renamed in ((), unit.renamed) and other.file != unit.file
