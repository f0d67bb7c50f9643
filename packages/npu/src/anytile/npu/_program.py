"""A user's own design as a Kernel."""

from __future__ import annotations

import functools
import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from anytile import CompileError, Report
from anytile.backend import (
    ArraySpec,
    BaseDevice,
    BaseKernel,
    BufferView,
    Executable,
    HostBuffer,
    Plan,
    Pointer,
)
from anytile.backend.build import Origins, read_source
from anytile.backend.support import count_text, user_frame, user_line
from anytile.npu._design import elaborate
from anytile.npu._design.netlist import Argument, Design
from anytile.npu._export import project_files
from anytile.npu._mlir import text
from anytile.npu._mlir.migration import migrate
from anytile.npu._mlir.versions import Version
from anytile.npu._models import SDK_SETTINGS
from anytile.npu._project import DESIGN_FILE, Project, Unit
from anytile.npu._runtimes import Candidates, Launcher, Value, check_runnable
from anytile.npu._simulator.linking import Library, Linker, plain_name
from anytile.npu._source import PathLike, Source
from anytile.npu._stock import stock_source
from anytile.npu._target import Target


class ResolvedProgram:
    """A design as MLIR, which `str` gives, with the sources that it names for its functions."""

    def __init__(
        self,
        module: ModuleOp,
        link: Mapping[str, Source] | None = None,
        name: str = "design",
        files: Iterable[Source] = (),
    ) -> None:
        self.module = module
        self.link = dict(link or {})
        self.name = name
        self.files = tuple(files)
        """Further sources, searched for symbols as those of `link=` are."""
        self._file: tuple[Path, Origins] | None = None

    @classmethod
    def read(cls, path: PathLike) -> ResolvedProgram:
        absolute = Path(path).absolute()
        origins, written = Origins([absolute], ()), read_source(path)
        program = cls(text.parse_module(written, os.fspath(path)), name=Path(path).stem)
        program.text, program._file = written, (absolute, origins)
        return program

    def as_it_is_now(self) -> ResolvedProgram:
        """Itself, unless it was read from a file that has been edited since."""
        if self._file:
            path, origins = self._file
            if origins.have_changed() and origins.remain():
                return self.read(path)
        return self

    @functools.cached_property
    def text(self) -> str:
        return text.print_module(self.module)

    def __str__(self) -> str:
        """Under `anytile sdk`, a Makefile hands this to an aiecc that can cite the script's own lines."""
        return self.text + (text.sites_comment(self.module) if SDK_SETTINGS in os.environ else "")

    def __anytile_npu__(self) -> ResolvedProgram:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_text, (self.text, self.link, self.name, self.files)


def _from_text(
    written: str, link: Mapping[str, Source], name: str, files: Iterable[Source]
) -> ResolvedProgram:
    return ResolvedProgram(text.parse_module(migrate(written)), link, name, files)


class DesignDevice(BaseDevice):
    """What a design needs of its device."""

    target: Target
    arch: str
    mlir_aie: Version
    linker: Linker

    def launcher(self, design: Design, sources: Mapping[str, str], candidates: Candidates) -> Launcher:
        raise NotImplementedError


class DesignKernel(BaseKernel):
    """Its inputs are the sequence's arguments that are filled from, and its results those drained to."""

    device: DesignDevice

    def __init__(
        self,
        device: DesignDevice,
        program: ResolvedProgram,
        *,
        link: Iterable[PathLike | Source] | PathLike | Source = (),
        defines: Mapping[str, object] | None = None,
        include_dirs: Iterable[PathLike] = (),
    ) -> None:
        super().__init__(device, program.name)
        self._shared = Source(".", defines=defines, include_dirs=include_dirs)
        entries = [link] if isinstance(link, str | os.PathLike | Source) else link
        self._link = [
            each if isinstance(each, Source) else Source(each) for each in (*entries, *program.files)
        ]
        self._read_design(program)

    def _follow_files(self) -> None:
        if (program := self._program.as_it_is_now()) is not self._program:
            self._read_design(program)
        elif self._project.was_edited():
            self._read_sources(program, self._design)

    def _read_design(self, program: ResolvedProgram) -> None:
        design = elaborate(program.module)
        check_runnable(design, self.device.target)
        self._read_sources(program, design)
        filled = [argument for argument in design.arguments if argument.filled]
        specs = tuple(ArraySpec(argument.shape or (), argument.dtype) for argument in filled)
        self.fixed_inputs = specs if all(argument.shape is not None for argument in filled) else None

    def _read_sources(self, program: ResolvedProgram, design: Design) -> None:
        project = Project()
        linked = [project.add(source, self._shared) for source in self._link]
        named = {
            symbol: project.add(source, self._shared)
            for symbol, source in program.link.items()
            if symbol in design.external_functions
        }
        self._program, self._design = program, design
        self._project, self._linked, self._named = project, linked, named
        self._launchers: dict[tuple[str, ...], Launcher] = {}
        self._specialisations = {}
        for cached in ("_linkage", "_files"):
            vars(self).pop(cached, None)

    def sources(self, /, *inputs: object, **named: object) -> dict[str, str]:
        self._follow_files()
        return super().sources(*inputs, **named)

    def run_profiled(self, inputs: Sequence[object], out: Any = None) -> tuple[Any, Report]:
        self._follow_files()
        return super().run_profiled(inputs, out)

    def plan(self, inputs: tuple[ArraySpec | None, ...]) -> Plan:
        arguments = self._design.arguments
        wanted = [argument for argument in arguments if argument.filled]
        if len(inputs) != len(wanted):
            raise TypeError(
                f"{self.name} takes {count_text(len(wanted), 'input')}, not {len(inputs)}: "
                f"the arguments that its sequence fills from. "
                f"Pass those that it only drains to as out={user_line()}"
            )
        for position, (spec, argument) in enumerate(zip(inputs, wanted, strict=True), 1):
            self._match(f"input {position}", spec, argument)
        given, results = iter(inputs), []
        for argument in arguments:
            spec = next(given) if argument.filled else None
            if argument.drained:
                results.append(
                    ArraySpec(_shape(argument, math.prod(spec.shape) if spec else 0), argument.dtype)
                )
        unchanged = self._load_unchanged if self.device.runtime == "sim" else None
        return Plan(tuple(results), lambda: self._files, self._load, partial=True, load_unchanged=unchanged)

    def is_current(self) -> bool:
        """Whether its C++ files and their headers are still as it read them."""
        return self._project.is_current()

    def __call__(self, *inputs: object, out: Any = None, **named: object) -> Any:
        if named:
            self.by_keyword(inputs, named)
        self._follow_files()
        return self._run_shaped(inputs, out, profile=False)[0]

    def launch(self, *arguments: object, profile: bool = False) -> Report | None:
        """Run on all of the sequence's arguments, and change the drained ones in place."""
        self._follow_files()
        declared = self._design.arguments
        if len(arguments) != len(declared):
            raise TypeError(
                f"{self.name} takes {count_text(len(declared), 'argument')}, not {len(arguments)}"
            )
        pairs = list(zip(arguments, declared, strict=True))
        inputs = [value for value, argument in pairs if argument.filled]
        return self._run_shaped(inputs, [value for value, argument in pairs if argument.drained], profile)[1]

    def _run_shaped(self, inputs: Sequence[object], out: Any, profile: bool) -> tuple[Any, Report | None]:
        """`out=` is matched by type and element count, as inputs are, where core would compare shapes."""
        results = [argument for argument in self._design.arguments if argument.drained]
        given = list(out) if isinstance(out, tuple | list) else [out]
        shaped, copies = out, []
        if out is not None and len(given) == len(results):
            # A view's `memory` is all of its base's, so it goes as a NumPy view does.
            given = [
                np.asarray(each) if isinstance(each, BufferView) and each.device is self.device else each
                for each in given
            ]
            shaped = [_viewed(value, each) for value, each in zip(given, results, strict=True)]
            for position, (value, argument) in enumerate(zip(shaped, results, strict=True)):
                if not argument.filled and _is_longer(value, argument):
                    whole = value if isinstance(value, HostBuffer) else self.device.buffer(value)
                    shaped[position] = _Head(whole, argument.shape or ())
                    copies += [] if whole is value else [(value, whole)]
        result, report = (
            super().run_profiled(inputs, shaped) if profile else self._run(inputs, shaped, False)[:2]
        )
        for array, whole in copies:
            array[...] = whole.view()
        return result if out is None else out, report

    def _match(self, role: str, spec: ArraySpec | None, argument: Argument) -> None:
        if argument.shape is None or spec is None:
            if (argument.shape is None) != (spec is None):
                kind = "an integer" if argument.shape is None else "an array"
                raise TypeError(f"{self.name}: {role} must be {kind}{user_line()}")
            return
        if not _same_type(spec.dtype, argument.dtype):
            raise TypeError(
                f"{self.name}: {role} must be {argument.dtype}, as the sequence declares, not {spec.dtype}; "
                f"cast with x.astype({str(argument.dtype)!r}){user_line()}"
            )
        if (size := math.prod(spec.shape)) != math.prod(_shape(argument, size)):
            raise ValueError(
                f"{self.name}: {role} must have {math.prod(argument.shape):,} elements, "
                f"as the sequence declares, not {size:,}; a design is built for one size{user_line()}"
            )

    def _libraries(self, units: Iterable[Unit]) -> dict[Unit, Library] | None:
        try:
            wanted = self._design.external_functions
            return self.device.linker.libraries(self._project.files, list(dict.fromkeys(units)), wanted)
        except CompileError:
            # `load` reports it, unless `postprocess` fixes it or only AMD's compiler is to see the file.
            return None

    @functools.cached_property
    def _linkage(self) -> tuple[dict[str, list[Unit]], dict[str, Library]]:
        """For each function, the units that may define it, and those that an export builds for it.

        Symbols decide which file has a function and which others that needs, so this compiles `link=`.
        """
        symbols = list(self._design.external_functions)
        found = self._libraries([*self._named.values(), *self._linked] if self._linked else [])
        candidates, libraries = {}, {}
        for symbol in symbols:
            units = [self._named[symbol], *self._linked] if symbol in self._named else self._linked
            library = Library(Path(), tuple(dict.fromkeys(units)), {})
            if defining := [unit for unit in units if found and symbol in found[unit].names]:
                assert found is not None
                units, library = [*defining, *units], found[defining[0]]
            elif found is not None and symbol not in self._named and (stock := self._stock(symbol, symbols)):
                units, library = [stock], Library(Path(), (stock,), {symbol: plain_name(symbol)})
            candidates[symbol], libraries[symbol] = units, library
        return candidates, libraries

    def _stock(self, symbol: str, beside: Iterable[str]) -> Unit | None:
        if not (path := stock_source(plain_name(symbol), [plain_name(each) for each in beside])):
            return None
        warnings.warn(
            f"{self.name}: {symbol} is not in link=, so anytile's own {path.name} stands in; "
            "it may round differently from AMD's kernel of that name",
            stacklevel=user_frame()[1],
        )
        return self._project.add(Source(path), self._shared)

    @functools.cached_property
    def _files(self) -> dict[str, str]:
        program, (_, libraries) = self._program, self._linkage
        return project_files(
            self.device.arch,
            self.device.mlir_aie,
            program.module,
            program.text,
            self._project.files,
            libraries,
        )

    def _load_unchanged(self) -> Executable:
        """The simulator needs no Makefile, and has the design that the MLIR would be printed from."""
        if () not in self._launchers:
            candidates = self._linkage[0]  # which may add a stock kernel to the files
            self._launchers[()] = self.device.launcher(self._design, self._project.files, candidates)
        return functools.partial(self._execute, self._launchers[()])

    def _load(self, sources: Mapping[str, str]) -> Executable:
        if (key := tuple(sources.values())) not in self._launchers:
            design = self._design
            if sources[DESIGN_FILE] != self._files[DESIGN_FILE]:
                design = elaborate(text.parse_module(sources[DESIGN_FILE]))
                if design.arguments != self._design.arguments:
                    raise CompileError(f"{self.name}: postprocess changed what the sequence fills or drains")
            self._launchers[key] = self.device.launcher(design, sources, self._linkage[0])
        return functools.partial(self._execute, self._launchers[key])

    def _execute(
        self, launcher: Launcher, inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool
    ) -> Report | None:
        sources, results = iter(inputs), iter(outputs)
        values: list[Value] = []
        for argument in self._design.arguments:
            value = next(sources) if argument.filled else None
            if argument.drained:
                result = next(results)
                if value is not None:
                    result.store(value.view().reshape(result.shape).view(result.dtype))
                value = result.whole if isinstance(result, _Head) else result
            if isinstance(value, int | float):
                values.append(self._integer(value, argument))
            else:
                values.append(None if value is None else Pointer(value, 0))
        return launcher(values, profile)

    def _integer(self, value: int | float, argument: Argument) -> int:
        half = 1 << (8 * argument.dtype.itemsize - 1)
        if not -half <= value < 2 * half or value != int(value):
            raise ValueError(
                f"{self.name}: a scalar must fit the sequence's {argument.dtype}, and {value} does not"
            )
        return (int(value) + half) % (2 * half) - half


class _Head(HostBuffer):
    """The part of a longer `out=` that the sequence declares, which is the shape that core expects."""

    __slots__ = ("whole",)

    def __init__(self, whole: HostBuffer, shape: tuple[int, ...]) -> None:
        super().__init__(whole.device, shape, whole.dtype, whole.memory)
        self.whole, self.storage = whole, whole.storage


def _shape(argument: Argument, size: int) -> tuple[int, ...]:
    """The shape in which the sequence sees an array of `size` elements."""
    declared = argument.shape or ()
    return (size,) if argument.may_be_longer and size > math.prod(declared) else declared


def _is_longer(value: object, argument: Argument) -> bool:
    if isinstance(value, HostBuffer) or (isinstance(value, np.ndarray) and value.flags.writeable):
        return _shape(argument, value.size) != argument.shape
    return False


def _same_type(given: np.dtype[Any], declared: np.dtype[Any]) -> bool:
    """MLIR's integers have no sign, so an `i8` takes a uint8 too."""
    given = given.newbyteorder("=") if not given.isnative else given
    return given == declared or (declared.kind == "i" and given == np.dtype(f"u{declared.itemsize}"))


def _viewed(value: object, argument: Argument) -> object:
    """The same memory as the sequence declares it, if it can be seen so. Core refuses what cannot."""
    if not isinstance(value, HostBuffer | np.ndarray):
        return value
    if value.size != math.prod(shape := _shape(argument, value.size)):
        return value
    dtype = (
        argument.dtype if value.dtype.isnative and _same_type(value.dtype, argument.dtype) else value.dtype
    )
    if isinstance(value, HostBuffer) and value.base is not value:
        return value.reshape(shape)
    if isinstance(value, HostBuffer):
        same = HostBuffer(value.device, shape, dtype, value.memory)
        same.storage = value.storage
        return same
    return (value.reshape(shape) if value.flags.c_contiguous else value).view(dtype)
