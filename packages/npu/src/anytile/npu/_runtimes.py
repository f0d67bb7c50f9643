"""The two ways to run a checked design: on the simulator, and on a card."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from xdsl.dialects import func

from anytile._backend.launches import Pointer
from anytile._caller import user_frame
from anytile._errors import CompileError, ResourceError
from anytile._jit import compile_library
from anytile._report import Report
from anytile._sim import Worker, simulate
from anytile.backend import DeviceSpec
from anytile.npu._design.netlist import Argument, ArrayType, Core, Design, located
from anytile.npu._linking import Library, Linker
from anytile.npu._project import Unit
from anytile.npu._simulator import depths, image
from anytile.npu._simulator.lower import lower
from anytile.npu._simulator.trampolines import trampoline_name, trampolines
from anytile.npu._target import Target
from anytile.npu._vendor.card import Card

Value: TypeAlias = Pointer | int | None
Launcher: TypeAlias = Callable[[Sequence[Value], bool], Report | None]
"""Takes every argument of the sequence, with None for an unused one, and whether to profile."""

Candidates: TypeAlias = Mapping[str, Sequence[Unit]]
"""For each function of a design, the units that may define it, the likeliest first."""


class Runtime(Protocol):
    def load(self, design: Design, sources: Mapping[str, str], candidates: Candidates) -> Launcher: ...

    def close(self) -> None: ...


def check_runnable(design: Design, device: Target) -> None:
    target = design.target
    if not target.is_npu or target.arch is not device.arch:
        remedy = f'open "npu:{target.name}"' if target.is_npu else f"build it for {device.name}"
        raise CompileError(f"the design is for {target.name}, and the device is {device.name}; {remedy}")
    if (width := 1 + max((tile.place[0] for tile in design.tiles), default=0)) > device.columns:
        raise ResourceError(
            f"the design takes {width} columns, and {device.name} has {device.columns}; "
            f'open "npu:{target.name}"'
        )
    if design.sequence is None:
        raise CompileError("the design has no runtime sequence, so a launch would do nothing")


def called_by(core: Core) -> list[str]:
    return list(
        dict.fromkeys(op.callee.root_reference.data for op in core.ops if isinstance(op, func.CallOp))
    )


def _sizes(arguments: Sequence[Argument], values: Sequence[Value]) -> list[int]:
    """The bytes that the sequence may reach in each argument. Those that it declares must be there."""
    if len(values) != len(arguments):
        raise CompileError(f"the sequence takes {len(arguments)} arguments, but the kernel has {len(values)}")
    sizes = [0 if each.shape is None else ArrayType(each.shape, each.dtype).nbytes for each in arguments]
    for position, (value, size) in enumerate(zip(values, sizes, strict=True), 1):
        if isinstance(value, Pointer) and value.buffer.memory.nbytes - value.offset < size:
            raise CompileError(
                f"argument {position} of the sequence has {size:,} bytes, and its array has fewer"
            )
    return [
        max(size, value.buffer.nbytes) if argument.may_be_longer and isinstance(value, Pointer) else size
        for argument, value, size in zip(arguments, values, sizes, strict=True)
    ]


class Simulator:
    def __init__(self, worker: Worker, linker: Linker, schedule_seed: int | None) -> None:
        self._worker = worker
        self._linker = linker
        self._seed = schedule_seed

    def load(self, design: Design, sources: Mapping[str, str], candidates: Candidates) -> Launcher:
        declared = design.external_functions
        names = {symbol: trampoline_name(function) for symbol, function in declared.items()}
        units = list(dict.fromkeys(unit for listed in candidates.values() for unit in listed))
        found = self._linker.libraries(sources, units, declared)
        functions, libraries = {}, {}
        for symbol, function in declared.items():
            defining = [found[unit] for unit in candidates.get(symbol, units) if symbol in found[unit].names]
            if not defining:
                files = " or ".join(dict.fromkeys(unit.file for unit in units))
                where = f"is not in {files}" if files else "has no source"
                remedy = 'pass the file that defines it, as extern "C", in link='
                raise CompileError(located(function, f"the kernel {symbol} {where}; {remedy}"))
            libraries[symbol] = first = defining[0]
            functions[symbol] = image.Function(str(first.path), first.names[symbol], names[symbol])
        self._check_stacks(design, sources, libraries)
        library = compile_library({"calls.cpp": trampolines(names.values())}, name="calls") if names else ""
        return functools.partial(self._launch, design, lower(design, functions, str(library)))

    def _check_stacks(
        self, design: Design, sources: Mapping[str, str], libraries: Mapping[str, Library]
    ) -> None:
        calls = {(symbol, core.stack): core for core in design.cores for symbol in called_by(core)}
        for (symbol, stack), core in calls.items():
            if (library := libraries.get(symbol)) and (
                arrays := self._linker.local_arrays(sources, library, library.names[symbol], stack)
            ):
                total = sum(array.nbytes for array in arrays)
                listed = ", ".join(f"{array.name} at {array.site}" for array in arrays)
                message = (
                    f"{symbol} has {total:,} bytes of local arrays ({listed}), and {core.tile} has a "
                    f"stack of {stack:,}; a card would write the rest over the core's buffers. Raise "
                    "stack_size above that, or make them static"
                )
                warnings.warn(located(core.op, message), RuntimeWarning, stacklevel=user_frame()[1])

    def _launch(
        self, design: Design, loaded: image.Image, values: Sequence[Value], profile: bool
    ) -> Report | None:
        arguments = [
            (value.buffer.memory if each.drained else value.buffer.memory.read_only(), value.offset, size)
            if isinstance(value, Pointer)
            else value or 0
            for each, value, size in zip(
                design.arguments, values, _sizes(design.arguments, values), strict=True
            )
        ]

        def job(variant: image.Image) -> Callable[[], object]:
            return functools.partial(image.launch, variant, arguments)

        resizing = functools.partial(depths.resizing, design, loaded, job)
        return simulate(
            self._worker, job(loaded), profile=profile, schedule_seed=self._seed, resizing=resizing
        )

    def close(self) -> None:
        pass


class Hardware:
    def __init__(self, spec: DeviceSpec) -> None:
        self._card = Card(spec.index)
        self._timeout = spec.timeout

    def load(self, design: Design, sources: Mapping[str, str], candidates: Candidates) -> Launcher:
        if any(argument.shape is None for argument in design.arguments):
            raise CompileError(
                "the vendor runtime passes a sequence only arrays, and this one takes a scalar"
            )
        loaded = self._card.load(sources, (unit for units in candidates.values() for unit in units))

        def launch(values: Sequence[Value], profile: bool) -> None:
            sizes = _sizes(design.arguments, values)
            arrays = [x if isinstance(x, Pointer) else size for x, size in zip(values, sizes, strict=True)]
            drained = [argument.drained for argument in design.arguments]
            if self._card.run(loaded, arrays, drained, self._timeout) and any(
                b.initial for b in design.buffers.values()
            ):
                warnings.warn(
                    "the design was taken off the card to make room for others, so this launch found its "
                    "buffers at their initial values; use fewer designs in turn on one device",
                    RuntimeWarning,
                    stacklevel=user_frame()[1],
                )

        return launch

    def close(self) -> None:
        self._card.close()
