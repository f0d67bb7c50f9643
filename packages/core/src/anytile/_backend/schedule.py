"""Runs a function as its launches, in order."""

from __future__ import annotations

import contextvars
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from anytile._backend.buffer import HostBuffer
from anytile._backend.call import Call, Runner
from anytile._backend.launches import Launch, Launcher, Repeat
from anytile._errors import DeadlockError, KernelFault
from anytile._ir.function import Check, Function, Operation
from anytile._passes.group import Group, Place, Role
from anytile._report import Report

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice


launch_log = contextvars.ContextVar[list[tuple[str, Report]] | None]("launch_log", default=None)
"""If it is set, each profiled launch adds the user's line and its own report."""


def folders_of(launches: int) -> list[str]:
    return [""] if launches == 1 else [f"launch{number}" for number in range(1, launches + 1)]


def launches_of(
    groups: Sequence[Group], options: Sequence[Any], launch: Callable[[Group, Any], Launch]
) -> list[Launch]:
    """A layer that repeats is generated once."""
    launches, known = list[Launch](), dict[Group, tuple[Launch, list[Place], Any]]()
    for group, own_options in zip(groups, options, strict=True):
        used = dict.fromkeys(node.detail.place for node in group.nodes if node.op is Operation.ARRAY)
        used |= dict.fromkeys(write.place for write in group.writes)
        numbers = {place: Place(Role.TEMPORARY, number) for number, place in enumerate(used)}
        first, places, its_options = known.get(key := group.moved(numbers.__getitem__), (None, [], None))
        if first and its_options is own_options:
            launches.append(Repeat(first, dict(zip(places, numbers, strict=True))))
        else:
            launches.append(launch(group, own_options))
            known[key] = launches[-1], [*numbers], own_options
    return launches


@dataclass(frozen=True)
class Schedule:
    """With several launches, each has a folder of sources."""

    device: BaseDevice
    function: Function
    launches: Sequence[Launch]
    patched: frozenset[int] = frozenset()
    """The arguments whose results the launches write only in part, and which must so start as them."""
    lines: Sequence[str] = ()
    """The user's, for each launch."""

    def generate(self) -> Mapping[str, str]:
        texts = {id(each): each.generate() for each in self.launches if not isinstance(each, Repeat)}
        files = {
            f"{folder}/{name}" if folder else name: text
            for folder, launch in zip(self.folders, self.launches, strict=True)
            for name, text in texts[id(_first(launch))].items()
        }
        steps = "".join(f"\t$(MAKE) -C {folder}\n" for folder in self.folders)
        return files if len(self.launches) == 1 else files | {"Makefile": f".PHONY: all\nall:\n{steps}"}

    def load(self, sources: Mapping[str, str]) -> Loaded:
        own = defaultdict[str, dict[str, str]](dict)
        for path, text in sources.items():
            folder, _, name = path.partition("/") if len(self.launches) > 1 else ("", "", path)
            own[folder][name] = text
        folders = dict(zip(self.folders, self.launches, strict=True))
        keys = {folder: (id(_first(launch)), *own[folder].items()) for folder, launch in folders.items()}
        distinct = {key: folder for folder, key in keys.items()}

        def load(folder: str) -> Launcher:
            return folders[folder].load(own[folder])

        loaded = (_side_by_side if self.device.in_process and len(distinct) > 2 else map)(
            load, distinct.values()
        )
        launchers = dict(zip(distinct, loaded, strict=True))
        steps = [
            _Step(Runner(launch.binding, launchers[keys[folder]]), folder, [], [])
            for folder, launch in folders.items()
        ]
        last_uses = {access.place: step for step in steps for access in step.runner.binding.arrays}
        for check in self.function.checks:
            last_uses[Place(Role.TEMPORARY, check.position)].checks.append(check)
        for place, step in last_uses.items():
            step.frees.extend([place] * (place.role is Role.TEMPORARY))
        return Loaded(self, steps)

    @property
    def folders(self) -> list[str]:
        return folders_of(len(self.launches))


def _side_by_side(load: Callable[[str], Launcher], folders: Iterable[str]) -> Iterable[Launcher]:
    """Each may wait for a compiler."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return [*pool.map(load, folders)]


def _first(launch: Launch) -> Launch:
    return launch.first if isinstance(launch, Repeat) else launch


class _Step(NamedTuple):
    runner: Runner
    folder: str
    checks: list[Check]
    frees: list[Place]


@dataclass(frozen=True)
class Loaded:
    """An `Executable`."""

    schedule: Schedule
    steps: Sequence[_Step]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool) -> Report | None:
        call, reports = Call(self.schedule.device, self.schedule.function, inputs, outputs), list[Report]()
        for runner, folder, checks, frees in self.steps:
            try:
                reports += filter(None, [runner(call, profile)])
            except (DeadlockError, KernelFault) as error:
                _locate(error, folder)
                raise
            for position, failure, message in checks:
                if call.buffer(Place(Role.TEMPORARY, position)).view().any():
                    raise failure(message)
            for place in frees:
                del call.temporaries[place]
        if not profile:
            return None
        from anytile._report.sequence import in_sequence

        if (log := launch_log.get()) is not None:
            log += zip(self.schedule.lines, reports, strict=True)
        return in_sequence(reports)


def _locate(error: DeadlockError | KernelFault, folder: str) -> None:
    """Launches have files and FIFOs of the same names."""
    if folder:
        error.add_note(f"This was in {folder}. In sources and depths, these names start with {folder}/.")
        if isinstance(error, DeadlockError) and error.depths:
            error.depths = {f"{folder}/{name}": depth for name, depth in error.depths.items()}
