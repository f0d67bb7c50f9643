"""The launches of one `use`."""

import dataclasses
import itertools
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anytile._backend.device import BaseDevice
from anytile._errors import ResourceError
from anytile._export import host_files
from anytile._files import write_project
from anytile._report import Report
from anytile._report.sequence import in_sequence
from anytile.triton._arithmetic import TYPES
from anytile.triton._lowering import Printed
from anytile.triton._plans import Plan, Source
from anytile.triton._tensors import flatten

_MOST_KINDS = 256
_MOST_PLANS_OF_A_KIND = 8


class Run:
    """What `anytile.triton.use` gives."""

    def __init__(self, device: BaseDevice, profile: bool) -> None:
        self.device = device
        self.reports: list[Report] = []
        """One for each launch, with `profile=True`. The autotuner's trials are left out."""
        self._profile = profile
        self._plans: dict[tuple[Any, ...], list[Plan]] = {}
        self._last: tuple[Plan, list[Any], object] | None = None
        """With the arguments, which keep its inputs' memory alive."""

    def export(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the last launch as a project for the vendor's own tools, and return its files."""
        if not self._last:
            raise ValueError("export: no kernel has been launched yet; launch it first")
        (plan, inputs, _), files = self._last, dict[str, str]()
        for number, (kernel, _) in enumerate(plan.parts, 1):
            specs = kernel.specs(kernel.operands(inputs))
            own = kernel.sources(*inputs) | dict(host_files(kernel.schedule(*inputs), specs))
            files |= {f"part{number}/{name}" if plan.parts[1:] else name: text for name, text in own.items()}
        return write_project(Path(folder), files, force=False)

    def _launch(self, source: Source, grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
        if min(grid) < 0:
            raise ValueError(f"{source.name}: the grid is {grid}; no size may be negative")
        if not all(grid):
            return
        arrays, tensors = flatten([arguments[n] for n in source.used_pointers], source.pointer_names)
        passed = [_scalar(arguments[n], source.types[n]) for n in source.passed]
        inputs = [*(arrays or [np.zeros(1, np.float32)]), *passed]
        fixed = repr([arguments[n] for n in source.fixed])  # which tells 0.0 from -0.0
        plans = self._plans_for((source, grid, tensors, fixed, *[(x.size, x.dtype) for x in arrays]))
        for plan in plans:
            if plan.holds_for(inputs):
                break
        else:
            values = [_scalar(arguments[n], source.types[n]) for n in source.fixed]
            plan = Plan(self.device, source, grid, tensors, values, inputs)
            plans[:] = plan, *plans[: _MOST_PLANS_OF_A_KIND - 1]

        self._last, reports = (plan, inputs, arguments), []
        for kernel, part in plan.parts:
            try:
                if self._profile:
                    results, report = kernel.run_profiled(inputs)
                    reports.append(report)
                else:
                    results = kernel(*inputs)
            except ResourceError as error:  # memory may run out only now
                error.args = (f"{error}{source.module.entry.line}",)
                raise
            if part.prints:
                _print(part.prints, results)
        if reports:
            self.reports.append(_joined(reports))

    def _plans_for(self, kind: tuple[Any, ...]) -> list[Plan]:
        if (plans := self._plans.get(kind)) is None:
            for oldest in list(self._plans)[: 1 - _MOST_KINDS]:
                self._plans.pop(oldest, None)  # another thread may have been first
            plans = self._plans[kind] = []
        return plans


def _scalar(value: Any, kind: str) -> Any:
    """An unsigned one keeps its bits."""
    if not kind.startswith("i"):
        return float(value)
    return bool(value) if kind == "i1" else np.array(value % 2**64, np.uint64).astype(TYPES[kind])[()]


def _joined(reports: Sequence[Report]) -> Report:
    if len(reports) == 1:
        return reports[0]
    totals: dict[str, Any] = {
        name: sum(getattr(each, name) for each in reports) for name in ("seconds", "launches", "host_bytes")
    }
    return dataclasses.replace(in_sequence(reports), title=reports[0].title, tiles=reports[0].tiles, **totals)


def _print(prints: Sequence[Printed], results: Sequence[Any]) -> None:
    remaining = iter(results)
    for programs, operation, count in prints:
        reached, *values = (np.asarray(x) for x in itertools.islice(remaining, count))
        ids = [np.broadcast_to(sum(programs.ids(n)), programs.shape) for n in range(3)]
        signs = operation.attribute(r'isSigned = array<i32: ([^>]*)>[^"]*$').split(", ")
        for place in np.ndindex(programs.shape):
            if not np.broadcast_to(reached, programs.shape)[place]:
                continue
            head = f"pid {tuple(int(each[place]) for each in ids)}"
            if not values:
                sys.stdout.write(f"{head}{operation.message}\n")
            for number, (x, sign) in enumerate(zip(values, signs, strict=False)):
                block = np.broadcast_to(x, (*programs.shape, *x.shape[len(place) :]))[place]
                is_hex = "hex = true" in operation.text.rpartition('"')[2]
                block = (
                    block.view(f"u{block.itemsize}")
                    if is_hex or (sign == "0" and block.dtype.kind == "i")
                    else block
                )
                operand = f"(operand {number}) " * (len(values) > 1)
                for index, element in np.ndenumerate(block):
                    where, text = ", ".join(map(str, index)), hex(element) if is_hex else element
                    sys.stdout.write(f"{head} idx ({where}){operation.message}{operand}{text}\n")
