"""Runs a compiled design on the engine, in a worker, and explains how it ended."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from anytile import DeadlockError, KernelFault, Report
from anytile.backend.sim import (
    Actor,
    CardModel,
    Depths,
    Memory,
    Outcome,
    Resizing,
    Wait,
    Worker,
    explain_deadlock,
    run_engine,
    search,
    with_source_lines,
)
from anytile.backend.support import user_frame
from anytile.fpga import _native
from anytile.fpga._codegen.blocks.fabric import Fabric

MAX_TRIED_DEPTH = 16_384

_U250 = CardModel(
    clock_hz=300e6,
    compute_units=1,
    launch_seconds=0.0,
    host_bytes_per_second=15.75e9,  # PCIe 3.0 x16
    accuracy="No measurement has checked this, and it leaves out what a launch costs.",
)

VALUE, INPUT, OUTPUT, UPDATE = range(4)  # as in cpp/hls/launch.hpp

_FILLERS = (85.3, -85.3)  # large in a narrow type of any kind, and neither 0 nor 1 in one that wraps them

_IDLE = "its next start"  # what a process waits for between runs, in cpp/hls/process.cpp


class Argument(NamedTuple):
    name: str
    kind: int
    data: Memory | bytes
    nbytes: int
    offset: int = 0
    word_bytes: int = 1


class Fifo(NamedTuple):
    declared_depth: int
    word_bytes: int

    @property
    def deepest(self) -> int:
        return max(MAX_TRIED_DEPTH, 4 * self.declared_depth)


@dataclass(frozen=True)
class Job:
    """One launch, as the worker sees it. The fields are those of `Launch`, in cpp/hls/launch.hpp."""

    name: str
    library: Path
    arguments: tuple[Argument, ...]
    is_generated: bool = False
    is_private: bool = False
    depths: Mapping[str, int] = field(default_factory=dict)
    may_shrink: bool = False
    fillers: Mapping[str, float] = field(default_factory=dict)

    def __call__(self) -> object:
        self.library.stat()  # if the cache was cleared, the error has the worker's parent restore it
        held = [
            Memory.of(np.frombuffer(data + b"\0", np.uint8).copy()) if isinstance(data, bytes) else data
            for _, _, data, *_ in self.arguments
        ]
        rows = [
            (a.name, a.kind, memory.address + a.offset, a.nbytes, a.word_bytes)
            for a, memory in zip(self.arguments, held, strict=True)
        ]
        library, depths = os.fsencode(self.library), dict(self.depths)
        _native.prepare_hls(
            self.name,
            library,
            self.is_private,
            self.is_generated,
            rows,
            depths,
            self.may_shrink,
            dict(self.fillers),
        )
        return held


class Ending(NamedTuple):
    outcome: Outcome
    status: int
    calls: int
    """Of the top function."""
    fifos: dict[str, Fifo]
    unwritten: dict[str, bytes]
    """For each variable that was read before anything wrote it, by whom and where."""
    digest: int
    """Of all that the design gave."""


@dataclass(frozen=True)
class Simulator:
    worker: Worker
    schedule_seed: int | None
    fabric: Fabric

    def run(self, job: Job, *, profile: bool) -> tuple[Ending, Report | None]:
        """Raises `KernelFault` or `DeadlockError` if it does not finish."""
        ending = self.worker.call(_run, job, self.schedule_seed, profile)
        if not ending.outcome.finished:
            raise self._failure(job, ending)
        if ending.unwritten:
            self._check_unwritten(job, ending.unwritten)
        for note in ending.outcome.notes():
            warnings.warn(note, RuntimeWarning, stacklevel=user_frame()[1])
        if not profile:
            return ending, None
        report = ending.outcome.report()
        # The caller of a dataflow region only waits for its processes.
        actors = {name: actor for name, actor in report.actors.items() if name != job.name or actor.busy}
        return ending, dataclasses.replace(report, actors=actors, card=_U250)

    def least_depths(self, job: Job) -> dict[str, int]:
        """Depths that finish, of which none can be a word less."""
        ending = self._try(job, {"": MAX_TRIED_DEPTH})
        hoards = any(
            channel.leftovers > fifo.declared_depth
            for channel in ending.outcome.channels
            if (fifo := ending.fifos.get(channel.name.partition("[")[0]))
        )
        if hoards or not ending.outcome.finished:
            self.run(job, profile=False)  # explains why no depths will do
        trial = dataclasses.replace(job, may_shrink=True)

        def finishes(depths: Depths) -> bool:
            try:
                return self._try(trial, depths).outcome.finished
            except KernelFault:
                return False

        if finishes(least := dict.fromkeys(ending.fifos, 1)):
            return least
        found = search({name: range(1, fifo.deepest + 1) for name, fifo in ending.fifos.items()}, finishes)
        if found is None:
            raise DeadlockError(
                "whether this design finishes depends on its timing, so it has no least depths"
            )
        return found

    def _check_unwritten(self, job: Job, reads: Mapping[str, bytes]) -> None:
        """A shift register reads what nothing wrote, and is right. So see if the results depend on it."""

        def results(fillers: Mapping[str, float]) -> object:
            try:
                ending = self._try(dataclasses.replace(job, fillers=fillers), job.depths)
            except KernelFault:
                return None
            return ending.outcome.finished, ending.status, ending.digest

        plain = results({})
        filler = next((each for each in _FILLERS if results({"": each}) != plain), None)
        if filler is not None:
            name = next((each for each in reads if results({each: filler}) != plain), next(iter(reads)))
        # Results may differ by themselves, as the padding of a struct can.
        is_steady = results({}) == plain  # this also leaves a testbench's files as the real run did
        if filler is not None and is_steady:
            read = with_source_lines(os.fsdecode(reads[name]))
            raise KernelFault(f"a result depends on {read}; give it a value first")

    def _try(self, job: Job, depths: Depths) -> Ending:
        trial = dataclasses.replace(job, depths=depths, is_private=not job.is_generated)
        return self.worker.call(_run, trial, self.schedule_seed, False, silent=True)

    def _failure(self, job: Job, ending: Ending) -> Exception:
        if not (job.is_generated or job.is_private):
            self.worker.close()  # the design's static variables are in the middle of a call
        if ending.outcome.fault:
            return KernelFault(ending.outcome.describe_fault())
        try:  # a run that gets further finds the FIFOs that this one never reached
            fifos = ending.fifos | self._try(job, {"": MAX_TRIED_DEPTH}).fifos
        except KernelFault:
            fifos = ending.fifos
        resizing = Resizing(
            choices={name: range(fifo.declared_depth, fifo.deepest + 1) for name, fifo in fifos.items()},
            build=lambda depths: dataclasses.replace(job, depths=depths, is_private=not job.is_generated),
            misfit=lambda depths: self.fabric.misfit(sum(depths[n] * f.word_bytes for n, f in fifos.items())),
            push="write",
            pop="read",
        )
        return explain_deadlock(ending.outcome, self.worker, self.schedule_seed, resizing)


def _run(job: Job, schedule_seed: int | None, tracing: bool) -> Ending:
    """Runs in the worker. To the engine, processes are daemons that wait to be started again."""
    outcome = Outcome.of(*run_engine(job, schedule_seed, tracing))
    actors: list[Actor] = []
    for actor in outcome.actors:
        is_idle = actor.wait.target == _IDLE if actor.wait else False
        has_returned = is_idle or (outcome.finished and not actors)
        actors.append(actor._replace(daemon=False, done=True, wait=None) if has_returned else actor)
    status, calls, depths, polls, unwritten, digest = _native.hls_results()
    for index, number, wants_room in [] if outcome.finished else polls:  # to the user, a poll is a wait
        channel = outcome.channels[number]
        peers = [peer for peer in [channel.consumer if wants_room else channel.producer] if peer is not None]
        wait = Wait("room" if wants_room else "filled", channel.name, 1, 0, peers, number)
        actors[index] = actors[index]._replace(wait=wait)
    fifos = {name: Fifo(depth, word_bytes) for name, depth, word_bytes in depths}
    return Ending(dataclasses.replace(outcome, actors=actors), status, calls, fifos, unwritten, digest)
