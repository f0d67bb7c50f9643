"""The worker process's side of a simulation: load the model, and clock it."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cffi

from anytile.backend.build import load_library
from anytile.fpga import _native
from anytile.fpga._board.words import Port


class Activity(NamedTuple):
    """What was seen on a probe, or on a port's handshake."""

    cycles: int = 0
    """How often it was not zero."""
    highest: int = 0
    last: int = 0
    spans: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Job:
    library: Path
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    scalars: Sequence[tuple[str, int]]
    """The bits to hold each of these inputs at."""
    probes: Sequence[str]
    patience: int
    stall_seed: int | None
    tracing: bool
    waveform: Path | None


class Outcome(NamedTuple):
    cycles: int
    stalled: bool
    violation: str
    activity: Mapping[str, Activity]


def drive(job: Job) -> Outcome:
    inputs, outputs = (
        [(port.name, port.memory.address + port.offset, port.element_bytes, port.axes) for port in ports]
        for ports in (job.inputs, job.outputs)
    )
    with opened(job.waveform) as waveform:
        cycles, stalled, violation, activity = _native.drive_streams(
            load(job.library)[1],
            inputs,
            outputs,
            job.scalars,
            job.probes,
            job.patience,
            job.stall_seed,
            job.tracing,
            waveform,
        )
    return Outcome(cycles, stalled, violation, {name: Activity(*seen) for name, seen in activity.items()})


@contextlib.contextmanager
def opened(waveform: Path | None) -> Iterator[int]:
    """The descriptor that a model writes its waveform to."""
    if waveform is None:
        yield -1
        return
    with waveform.open("wb") as file:
        yield file.fileno()
        file.write(b"\n")  # the model ignores a failed write, so this is what reports a full disk


@functools.lru_cache(256)
def load(path: Path) -> tuple[object, int]:
    """The library, which stays open while it is held, and the address of its factory."""
    library = load_library(path, "void *anytile_create_model(int);")
    return library, int(cffi.FFI().cast("uintptr_t", library.anytile_create_model))
