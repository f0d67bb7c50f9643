"""The worker process, the engine and the parts of a report, for a vendor with a simulator."""

from anytile._backend.memory import Memory
from anytile._options import checks_all
from anytile._report import ActorReport, CardModel, ChannelReport, LinkReport, Timeline, report_text
from anytile._sim import Resizing, Session, Worker, check_schedule_seed, legal_depths, prestarted, simulate
from anytile._sim.crash import source_line, with_source_lines
from anytile._sim.depths import Depths, search
from anytile._sim.outcome import Actor, Outcome, Wait, run_engine
from anytile._sim.simulate import explain_deadlock

__all__ = [
    "Actor",
    "ActorReport",
    "CardModel",
    "ChannelReport",
    "Depths",
    "LinkReport",
    "Memory",
    "Outcome",
    "Resizing",
    "Session",
    "Timeline",
    "Wait",
    "Worker",
    "check_schedule_seed",
    "checks_all",
    "explain_deadlock",
    "legal_depths",
    "prestarted",
    "report_text",
    "run_engine",
    "search",
    "simulate",
    "source_line",
    "with_source_lines",
]
