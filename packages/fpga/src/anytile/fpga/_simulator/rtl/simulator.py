"""Runs a compiled kernel in the worker, and tells how it went."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from anytile import DeadlockError, KernelFault, Report
from anytile.backend import Pointer
from anytile.backend.sim import (
    ActorReport,
    CardModel,
    ChannelReport,
    Depths,
    LinkReport,
    Timeline,
    Worker,
    search,
)
from anytile.backend.support import count_text
from anytile.fpga._codegen.circuit import Wiring
from anytile.fpga._codegen.rtl import verilog
from anytile.fpga._codegen.rtl.design import Design, Fifo, Request
from anytile.fpga._codegen.rtl.ports import traffic
from anytile.fpga._outputs import waveform_file
from anytile.fpga._simulator.rtl import cxxrtl
from anytile.fpga._simulator.rtl.driver import Activity, Job, Outcome, drive

_FABRIC = (1, 0)
_FABRIC_ALONE = CardModel(
    125e6, 1, 0.0, accuracy="This assumes 125 MHz, and no host; `anytile synth` gives the real clock."
)


@dataclass(frozen=True)
class Simulation:
    """Implements `Run`."""

    worker: Worker
    library: Path
    request: Request
    design: Design
    wiring: Wiring
    stall_seed: int | None
    waveform: Path | None
    is_edited: bool
    """Whether postprocess changed the Verilog, which no other design would then stand for."""

    def __call__(
        self, inputs: Sequence[Pointer | float], outputs: Sequence[Pointer], profile: bool
    ) -> Report | None:
        with waveform_file(self.waveform) as waveform:
            job = self._job(inputs, outputs, profile, waveform)
            outcome = self.worker.call(drive, job)
        if outcome.violation:
            raise KernelFault(
                f"{self.design.top} broke the rules of its streams: {outcome.violation}; "
                "pass waveform='run.vcd' to the kernel to see its signals"
            )
        if outcome.stalled:
            depths = self._least_depths(inputs, outputs)
            raise DeadlockError(self._explain_stall(job, outcome, depths), depths)
        return self._report(job, outcome) if profile else None

    def _least_depths(
        self, inputs: Sequence[Pointer | float], outputs: Sequence[Pointer]
    ) -> dict[str, int] | None:
        """Search between the depths that the user gave and those that were worked out."""
        shallow = [fifo for fifo in self.design.fifos if fifo.depth < fifo.planned_depth]
        if self.is_edited or not shallow:
            return None
        choices = {fifo.name: range(fifo.depth, fifo.planned_depth + 1) for fifo in shallow}
        others = tuple((name, depth) for name, depth in self.request.depths if name not in choices)
        request = replace(self.request, depths=others, adjustable=tuple(choices))
        design, sources = verilog.generate(request)
        library = cxxrtl.compile_model(design, sources, waveform=False)
        job = replace(self, library=library, design=design)._job(inputs, outputs, False, None)

        def finishes(depths: Depths) -> bool:
            limits = [(f"limit_{name}", depth) for name, depth in depths.items()]
            return not self.worker.call(
                drive, replace(job, scalars=[*job.scalars, *limits]), silent=True
            ).stalled

        found = search(choices, finishes)
        return found and {name: depth for name, depth in found.items() if depth > choices[name][0]}

    def _job(
        self,
        inputs: Sequence[Pointer | float],
        outputs: Sequence[Pointer],
        tracing: bool,
        waveform: Path | None,
    ) -> Job:
        design = self.design
        sources, sinks, scalars = traffic(self.wiring, self.request.lanes, design, inputs, outputs)
        probes = [f"probe_{unit}_busy" for unit in design.units]
        probes += [
            f"probe_{fifo.name}_{state}" for fifo in design.fifos for state in ("level", "full", "push")
        ]
        return Job(
            self.library, sources, sinks, scalars, probes, design.patience, self.stall_seed, tracing, waveform
        )

    def _explain_stall(self, job: Job, outcome: Outcome, depths: Depths | None) -> str:
        lines = [f"{self.design.top} stalled: no word has crossed a port since cycle {outcome.cycles:,}"]
        shallow = []
        for fifo in self.design.fifos:
            level = _probe(outcome, fifo, "level").last
            is_full = _probe(outcome, fifo, "full").last
            state = "full" if is_full else "partly filled" if level else "empty"
            lines.append(
                f"  FIFO {fifo.name} is {state} ({level:,} of {count_text(fifo.depth, 'word')}), "
                f"from {fifo.producer} to {fifo.consumer}"
            )
            if is_full and fifo.depth < fifo.planned_depth:
                shallow.append(f"{fifo.name} was worked out to need {fifo.planned_depth:,}")
        for verb, ports in (("took", job.inputs), ("gave", job.outputs)):
            for port in ports:
                words = count_text(port.words, "word")
                lines.append(f"  port {port.name} {verb} {outcome.activity[port.name].cycles:,} of {words}")
        if depths:
            listed = ", ".join(f"{name} = {depth}" for name, depth in depths.items())
            lines.append(f"A copy of the run finished with these depths: {listed}.")
        if shallow:
            lines.append(
                f"A full FIFO is too shallow: {', '.join(shallow)}; raise it in depths=, or leave it out."
            )
        else:
            lines.append("Check what postprocess changed; waveform='run.vcd' records the kernel's signals.")
        return "\n".join(lines)

    def _report(self, job: Job, outcome: Outcome) -> Report:
        actors = {
            unit: _actor(outcome.activity.get(f"probe_{unit}_busy", Activity()), outcome.cycles)
            for unit in self.design.units
        }
        channels = {}
        for fifo in self.design.fifos:
            words = _probe(outcome, fifo, "push").cycles
            high_water = _probe(outcome, fifo, "level").highest
            channels[fifo.name] = ChannelReport(fifo.depth, high_water, words, words * fifo.word_bytes)
        busiest = max([*job.inputs, *job.outputs], key=lambda port: port.words)
        word_bytes = self.design.ports[f"{busiest.name}_tdata"] // 8
        link = LinkReport(f"port {busiest.name}", busiest.words * word_bytes, word_bytes)
        return Report(
            cycles=outcome.cycles,
            modelled=False,
            actors=actors,
            channels=channels,
            link=link,
            card=_FABRIC_ALONE,
        )


def _probe(outcome: Outcome, fifo: Fifo, state: str) -> Activity:
    return outcome.activity.get(f"probe_{fifo.name}_{state}", Activity())  # postprocess may have removed it


def _actor(busy: Activity, cycles: int) -> ActorReport:
    """A unit is busy on the cycles when it takes a word."""
    is_whole = sum(end - start for start, end in busy.spans) == busy.cycles
    end = cycles if is_whole else busy.spans[-1][1]
    edges = [0, *itertools.chain.from_iterable(busy.spans), end]
    stalls = [(start, stop, 0) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
    timeline = Timeline(end, np.array(stalls, np.uint64).tobytes(), ("takes no word",))
    return ActorReport(busy.cycles, cycles - busy.cycles, _FABRIC, timeline)
