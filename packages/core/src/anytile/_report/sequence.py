"""One report for launches that ran one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from anytile._report.report import ActorReport, ChannelReport, LinkReport, Mark, Report, Timeline


def in_sequence(reports: Sequence[Report]) -> Report:
    """An actor's or a channel's name starts with its launch's, as its sources' do.

    A tile's memory is as it was at its fullest.
    """
    if len(reports) == 1:
        return reports[0]
    actors: dict[str, ActorReport] = {}
    channels: dict[str, ChannelReport] = {}
    memory: dict[tuple[int, int], Mapping[str, int]] = {}
    start = 0
    for number, report in enumerate(reports, 1):
        for name, actor in report.actors.items():
            actors[f"launch{number}/{name}"] = replace(
                actor, timeline=actor.timeline and _delayed(actor.timeline, start)
            )
        channels |= {f"launch{number}/{name}": channel for name, channel in report.channels.items()}
        for tile, contents in report.memory.items():
            memory[tile] = max(memory.get(tile, {}), contents, key=lambda each: sum(each.values()))
        start += report.cycles or 0
    links = [report.link for report in reports if report.link]
    return Report(
        cycles=None if any(report.cycles is None for report in reports) else start,
        modelled=any(report.modelled for report in reports),
        actors=actors,
        channels=channels,
        link=_joined(links) if links else None,
        arithmetic_cycles=sum(report.arithmetic_cycles for report in reports),
        card=next((report.card for report in reports if report.card), None),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        memory=memory,
        launches=len(reports),
        design_changes=sum(report.design_changes for report in reports),
    )


def _delayed(timeline: Timeline, cycles: int) -> Timeline:
    stalls = np.frombuffer(timeline.stalls, np.uint64).reshape(-1, 3) + np.array(
        [cycles, cycles, 0], np.uint64
    )
    wait = np.array([0, cycles, len(timeline.reasons)] if cycles else [], np.uint64)
    marks = tuple(
        Mark(name, start + cycles, None if end is None else end + cycles)
        for name, start, end in timeline.marks
    )
    return Timeline(
        timeline.end + cycles,
        wait.tobytes() + stalls.tobytes(),
        (*timeline.reasons, "earlier launches"),
        marks,
    )


def _joined(links: Sequence[LinkReport]) -> LinkReport:
    nbytes = sum(link.nbytes for link in links)
    if len({link.bytes_per_cycle for link in links}) == 1 or not nbytes:
        return replace(links[0], nbytes=nbytes)
    return LinkReport(
        links[0].name, nbytes, nbytes / sum(link.nbytes / link.bytes_per_cycle for link in links)
    )
