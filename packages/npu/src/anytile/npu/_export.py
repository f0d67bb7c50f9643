"""The files of a user's design: what AMD's tools need to build the program that the simulator runs."""

import dataclasses
import posixpath
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from anytile.npu._design import pin_tiles
from anytile.npu._design.netlist import Design
from anytile.npu._makefile import makefile
from anytile.npu._mlir import aie, text, versions
from anytile.npu._project import DESIGN_FILE, Unit
from anytile.npu._runtimes import called_by
from anytile.npu._simulator.linking import Library

_DEFAULT_OBJECT = "kernels.a"


def project_files(
    arch: str,
    version: versions.Version,
    module: ModuleOp,
    written: str,
    files: Mapping[str, str],
    libraries: Mapping[str, Library],
) -> dict[str, str]:
    """`written` is the module's text, which is kept if it will do. `libraries` has each function's."""
    edited = any(isinstance(op, aie.LogicalTileOp) for op in module.walk())
    design = pin_tiles(module := module.clone())

    for core in design.cores:
        if core.op.link_files or core.op.link_merge_files:  # aiecc lists them again, from the functions
            core.op.link_files = core.op.link_merge_files = ()
            edited = True

    names: dict[str, str] = {}
    objects: dict[str, dict[Unit, None]] = {}
    for symbol, units in _units(libraries).items():
        function = design.functions[symbol]
        if not (linked := [name for each in linked_with(design, function) for name in each]):
            function.attributes["link_with"] = StringAttr(_DEFAULT_OBJECT)
            linked, edited = [_DEFAULT_OBJECT], True
        for name in linked:
            inside = names.setdefault(name, _inside_project(name, len(names), files))
            objects.setdefault(inside, {}).update(dict.fromkeys(units))
    for op in module.walk():
        if (file := _link_with(op)) is not None and names.get(file, file) != file:
            holder = op.properties if isinstance(op, aie.CoreOp) else op.attributes
            holder["link_with"], edited = StringAttr(names[file]), True

    build = makefile(arch, {name: list(units) for name, units in objects.items()}, version)
    edited |= versions.restate(module, version) or versions.is_spelled_formerly(written)
    return {DESIGN_FILE: text.print_module(module) if edited else written, **files, "Makefile": build}


def _units(libraries: Mapping[str, Library]) -> dict[str, list[Unit]]:
    """The units behind each symbol, which rename every function that the design knows by another name."""
    renamed: dict[Unit, dict[str, str]] = {}
    for symbol, library in libraries.items():
        if (own := library.names.get(symbol, symbol)) != symbol:
            for unit in library.units:
                renamed.setdefault(unit, dict(unit.renamed))[own] = symbol
    return {
        symbol: [
            dataclasses.replace(unit, renamed=tuple(renamed[unit].items())) if unit in renamed else unit
            for unit in library.units
        ]
        for symbol, library in libraries.items()
        if library.units
    }


def _link_with(op: Operation) -> str | None:
    name = op.get_attr_or_prop("link_with")
    return name.data if isinstance(name, StringAttr) else None


def linked_with(design: Design, function: func.FuncOp) -> list[list[str]]:
    """The object file that the function names, or else those of each core that calls it."""
    if name := _link_with(function):
        return [[name]]
    callers = (core.op for core in design.cores if function.sym_name.data in called_by(core))
    lists = ([*filter(None, [op.link_with]), *op.link_files, *op.link_merge_files] for op in callers)
    return list(filter(None, lists))


def _inside_project(name: str, number: int, files: Collection[str]) -> str:
    """The Makefile writes and deletes an object file, so that must be no file of the user's."""
    path = posixpath.normpath(name)
    if path.partition("/")[0] in ("", ".", "..") or path in (*files, DESIGN_FILE, "Makefile"):
        return f"{PurePosixPath(path).stem}.linked{number}.o"
    return name
