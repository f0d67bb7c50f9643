"""Runs a checked design on the simulator."""

import dataclasses
import functools
import math
import pickle
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence

from anytile import CompileError, Report
from anytile.backend import Pointer
from anytile.backend.build import compile_library
from anytile.backend.sim import Worker
from anytile.backend.support import user_frame
from anytile.npu._design.netlist import Core, Design, located
from anytile.npu._packing import CODE_FILE, array_name
from anytile.npu._runtimes import Candidates, Launcher, Value, argument_sizes, called_by
from anytile.npu._simulator import depths, frames, image, scalar_cost, signatures
from anytile.npu._simulator.chips import CHIPS
from anytile.npu._simulator.contexts import Context, Contexts
from anytile.npu._simulator.linking import Library, Linker
from anytile.npu._simulator.lower import Lowered
from anytile.npu._simulator.trampolines import trampoline_name, trampolines


class Simulator:
    def __init__(self, worker: Worker, linker: Linker, schedule_seed: int | None) -> None:
        self._contexts = Contexts(worker, schedule_seed)
        self._linker = linker
        self._shared = weakref.WeakValueDictionary[object, Context]()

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
            file = next(unit.file for unit in first.units if found.get(unit) is first)
            signatures.check(function, first.path, first.names[symbol], file, sources[file])
            functions[symbol] = image.Function(str(first.path), first.names[symbol], names[symbol])
        self._check_stacks(design, sources, libraries)
        library = compile_library({"calls.cpp": trampolines(names.values())}, name="calls") if names else ""
        lowered = Lowered(design, functions, str(library))
        made = lowered.make_image(lowered.pools)
        launch = functools.partial(
            self._launch, lowered, tuple(dict.fromkeys(map(self._unseen, libraries.values())))
        )
        if design.keeps_state or CODE_FILE not in sources:
            return functools.partial(launch, Context(pickle.dumps(made), design.keeps_state), None)
        # The channels differ if a `postprocess` has made the sequence use one that leads nowhere.
        if (context := self._shared.get(key := (array_name(sources), made.dmas))) is None:
            context = self._shared[key] = Context(pickle.dumps(made), keeps_state=True, is_shared=True)
        instructions = pickle.dumps(image.Instructions(made.sites, made.templates, made.sequence))
        return functools.partial(launch, context, instructions)

    def _unseen(self, library: Library) -> str:
        if library.path in self._linker.uncounted:
            return scalar_cost.UNCOUNTED_NOTE.format(library.units[0].file)
        return scalar_cost.GENERATED_NOTE if library.units[0].generated else scalar_cost.NOTE

    def _check_stacks(
        self, design: Design, sources: Mapping[str, str], libraries: Mapping[str, Library]
    ) -> None:
        calls = {(symbol, core.stack): core for core in design.cores for symbol in called_by(core)}
        for (symbol, stack), core in calls.items():
            if (library := libraries.get(symbol)) and (
                arrays := self._linker.local_arrays(sources, library, library.names[symbol], stack)
            ):
                message = _stack_warning(symbol, arrays, core)
                warnings.warn(located(core.op, message), RuntimeWarning, stacklevel=user_frame()[1])

    def _launch(
        self,
        lowered: Lowered,
        notes: tuple[str, ...],
        context: Context,
        instructions: bytes | None,
        values: Sequence[Value],
        profile: bool,
    ) -> Report | None:
        design = lowered.design
        arguments = [
            (value.buffer.memory if each.drained else value.buffer.memory.read_only(), value.offset, size)
            if isinstance(value, Pointer)
            else value or 0
            for each, value, size in zip(
                design.arguments, values, argument_sizes(design.arguments, values), strict=True
            )
        ]

        def job(variant: image.Image) -> Callable[[], object]:
            return functools.partial(image.launch_afresh, pickle.dumps(variant), arguments)

        resizing = functools.partial(depths.resizing, lowered, job)
        report = self._contexts.launch(context, instructions, arguments, profile, resizing)
        card = CHIPS[design.target.arch].card
        return report and dataclasses.replace(
            report, card=card, memory=lowered.memory, notes=report.notes + notes
        )

    def close(self) -> None:
        self._contexts.close()


def _stack_warning(symbol: str, arrays: Sequence[frames.LocalArray], core: Core) -> str:
    stack = f"{core.tile} has a stack of {core.stack:,}"
    if variable := [array.site for array in arrays if array.nbytes == math.inf]:
        return (
            f"{symbol} has a local array of variable length at {variable[0]}, and {stack} bytes; a card "
            "would write what does not fit over the core's buffers. Give it a constant length, which can be "
            "checked"
        )
    listed = ", ".join(f"{array.name} at {array.site}" for array in arrays)
    return (
        f"{symbol} has {frames.total_bytes(arrays):,} bytes of local arrays ({listed}), and {stack}; a card "
        "would write the rest over the core's buffers. Raise stack_size above that, or make them static"
    )
