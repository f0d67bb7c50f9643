"""A whole design, and its MLIR."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from anytile import AnytileError
from anytile.backend.support import user_line
from anytile.npu._design.place import doubt_search, pin_tiles, place
from anytile.npu._design.read import read
from anytile.npu._mlir import text
from anytile.npu._program import ResolvedProgram
from anytile.npu.iron._arguments import leaves
from anytile.npu.iron._recording import Recording, here
from anytile.npu.iron.dataflow import (
    ObjectFifo,
    ObjectFifoEndpoint,
    ObjectFifoHandle,
    ObjectFifoLink,
    used_by_host,
)
from anytile.npu.iron.device import Device
from anytile.npu.iron.kernel import Linkage
from anytile.npu.iron.placers import Placer
from anytile.npu.iron.resolvable import Resolvable
from anytile.npu.iron.runtime import Runtime
from anytile.npu.iron.worker import Worker

__all__ = ["Program"]


class Module(ResolvedProgram):
    """With the few members of MLIR's own Module that scripts use."""

    @property
    def operation(self) -> "Module":
        return self

    def verify(self) -> bool:
        text.verify(self.module)
        return True

    def get_asm(self, **options: object) -> str:
        return str(self)

    def __str__(self) -> str:
        """A script prints this for AMD's tools, which place its tiles in their own way."""
        with suppress(AnytileError):  # what does not fit, or does not run here, can still be printed
            place(design := read(self.module))
            doubt_search(design)
        return super().__str__()


def _connected(starts: Sequence[ObjectFifoHandle]) -> tuple[list[ObjectFifo], list[ObjectFifoEndpoint]]:
    """The FIFOs that these ends reach through links, and everything that is at an end of one."""
    fifos = list(dict.fromkeys(end._object_fifo for end in starts))
    endpoints: dict[ObjectFifoEndpoint, None] = {}
    for fifo in fifos:
        for endpoint in fifo._ends()[0].all_of_endpoints():
            if isinstance(endpoint, ObjectFifoLink) and endpoint not in endpoints:
                linked = (end._object_fifo for end in (*endpoint._srcs, *endpoint._dsts))
                fifos += [other for other in linked if other not in fifos]
            endpoints[endpoint] = None
    return fifos, list(endpoints)


def _resolve(recording: Recording, parts: Sequence[Resolvable]) -> None:
    with recording.active():
        for part in {id(part): part for part in parts}.values():
            recording.replayed = getattr(part, "_site", None)
            for tile in part.tiles():
                recording.tile(tile, recording.replayed or here())
            part.resolve()
    recording.replayed = None


class Program:
    """A device, a Runtime and the Workers, which an earlier Runtime starts itself."""

    def __init__(self, device: Device, rt: Runtime, workers: Sequence[Worker] | None = None) -> None:
        if not isinstance(device, Device):
            raise TypeError(f"Program takes a device such as NPU1Col1() first, not {device!r}{user_line()}")
        if not isinstance(rt, Runtime):
            raise TypeError(f"Program takes a Runtime second, not {rt!r}{user_line()}")
        self._device, self._rt, self._workers = device, rt, list(leaves(workers or ()))
        self._site = here()

    def enable_trace(self, *settings: object, **named_settings: object) -> None:
        """Accepted and unused: `Kernel.profile` gives the timeline of any design."""

    def resolve_program(self, placer: Placer | str | None = None, device_name: str = "main") -> Module:
        """Record the design as MLIR, which `str` of the result gives.

        A placer marks a design of the earliest spelling: its tiles get their coordinates here, and a
        transfer with `wait=True` and no group is waited for on the spot.
        """
        if isinstance(placer, str):
            return self.resolve_program(device_name=placer)
        given = [*self._workers, *leaves(self._rt.workers)]
        for other in (each for each in given if not isinstance(each, Worker)):
            raise TypeError(f"a Program runs Workers, not {other!r}{user_line()}")
        workers = list(dict.fromkeys(given))
        ends = [end for worker in workers for end in worker.fifos]
        if placer is not None:
            if not isinstance(placer, Placer):
                raise TypeError(f"resolve_program takes a placer such as SequentialPlacer(), not {placer!r}")
            fifos, _ = _connected([*self._rt.fifos, *ends]) if self._rt._seq_fn is None else ([], [])
            placer.make_placement(self._device, self._rt, workers, [e for f in fifos for e in f._ends()])

        recording = Recording(self._device, device_name)
        for worker in workers:
            recording.tile(worker.tile, worker._site)
        _resolve(recording, [*self._rt._parts, *(part for worker in workers for part in worker._parts)])
        for worker in workers:
            worker._record(recording)
        self._rt._record(recording, waits_at_once=placer is not None)
        fifos, endpoints = _connected([*used_by_host(recording), *ends])
        for fifo in fifos:
            fifo._declare(recording)
        for endpoint in endpoints:
            if isinstance(endpoint, ObjectFifoLink):
                endpoint._declare(recording)
            elif isinstance(endpoint, Worker) and endpoint not in workers:
                raise ValueError(
                    f"{endpoint._site}: this Worker has an end of a FIFO, but nothing starts it; "
                    "add it to Program(workers=...), or to rt.start(...)"
                )
        module = recording.finish()
        if placer is not None:
            doubt_search(pin_tiles(module))
        return Module(module, Linkage.of(recording).sources(), Path(self._site.file).stem.strip("<>"))

    def __anytile_npu__(self) -> ResolvedProgram:
        return self.resolve_program()
