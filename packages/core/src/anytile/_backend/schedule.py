"""Runs a function as its launches, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from anytile._backend.buffer import HostBuffer
from anytile._backend.call import Call, Runner
from anytile._backend.launches import Launch
from anytile._errors import DeadlockError, KernelFault
from anytile._ir.function import Function
from anytile._passes.group import Place
from anytile._report import Report

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice


def folders_of(launches: int) -> list[str]:
    return [""] if launches == 1 else [f"launch{number}" for number in range(1, launches + 1)]


@dataclass(frozen=True)
class Schedule:
    """With several launches, each has a folder of sources."""

    device: BaseDevice
    function: Function
    launches: Sequence[Launch]

    def generate(self) -> Mapping[str, str]:
        if len(self.launches) == 1:
            return self.launches[0].generate()
        folders = self.folders
        files = {
            f"{folder}/{name}": text
            for folder, launch in zip(folders, self.launches, strict=True)
            for name, text in launch.generate().items()
        }
        steps = "".join(f"\t$(MAKE) -C {folder}\n" for folder in folders)
        return files | {"Makefile": f".PHONY: all\nall:\n{steps}"}

    def load(self, sources: Mapping[str, str]) -> Loaded:
        prefixes = [folder and f"{folder}/" for folder in self.folders]
        runners = []
        for prefix, launch in zip(prefixes, self.launches, strict=True):
            own = {
                name.removeprefix(prefix): text for name, text in sources.items() if name.startswith(prefix)
            }
            runners.append(Runner(launch.binding, launch.load(own)))
        last_reads = {read.place: n for n, each in enumerate(runners) for read in each.binding.group.reads}
        return Loaded(self, runners, last_reads)

    @property
    def folders(self) -> list[str]:
        return folders_of(len(self.launches))


@dataclass(frozen=True)
class Loaded:
    """An `Executable`."""

    schedule: Schedule
    runners: Sequence[Runner]
    last_reads: Mapping[Place, int]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool) -> Report | None:
        call, reports = Call(self.schedule.device, self.schedule.function, inputs, outputs), []
        for number, runner in enumerate(self.runners):
            try:
                reports.append(runner(call, profile))
            except (DeadlockError, KernelFault) as error:
                _locate(error, self.schedule.folders[number])
                raise
            call.temporaries = {
                p: each for p, each in call.temporaries.items() if self.last_reads[p] > number
            }
        if not profile:
            return None
        from anytile._report.sequence import in_sequence

        return in_sequence([report or Report() for report in reports])


def _locate(error: DeadlockError | KernelFault, folder: str) -> None:
    """Launches have files and FIFOs of the same names."""
    if folder:
        error.add_note(f"This was in {folder}. In sources and depths, these names start with {folder}/.")
        if isinstance(error, DeadlockError) and error.depths:
            error.depths = {f"{folder}/{name}": depth for name, depth in error.depths.items()}
