"""Times anytile and its peers in turns, so that whatever else the machine does falls on all alike."""

import importlib
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from anytile._dtypes import Array

Call: TypeAlias = Callable[[], object]

_ROUNDS = 5
_CASE_SECONDS = 10  # no round starts after this
# A turn outlasts the spinning of the threads of whoever went before, which is longest for OpenBLAS's.
TURN_SECONDS = 0.25
_BATCH_SECONDS = 0.001
_OUT_OF_THE_RACE = 5  # a peer this many times slower than another gets one turn only


def _dense(result: object) -> list[Array]:
    return [np.asarray(result)]


@dataclass(frozen=True)
class Case:
    """Each call finishes its work and returns its result. The first of each is checked, and not timed."""

    name: str
    ours: Call
    peers: Mapping[str, Call]
    target: float | None = None
    """The least acceptable speed, as a multiple of the fastest peer's."""
    tolerance: float = 0.0
    """How far a peer's answer may lie from ours: this much, plus this fraction of our value."""
    answer: Callable[[Any], Sequence[Array]] = _dense
    """The arrays to compare, in one form, from the result of any of the calls."""
    out: Array | None = None
    """Memory that several of the calls write. It is spoilt before each is checked."""


def check_answers(case: Case) -> None:
    def answer_of(call: Call) -> Sequence[Array]:
        if case.out is not None:
            case.out[...] = np.nan
        return case.answer(call())

    ours = [array.astype(np.float64) for array in answer_of(case.ours)]
    for name, call in case.peers.items():
        for theirs, wanted in zip(answer_of(call), ours, strict=True):
            np.testing.assert_allclose(
                theirs.astype(np.float64),
                wanted,
                rtol=case.tolerance,
                atol=case.tolerance,
                err_msg=f"{case.name}: {name} and anytile disagree",
                strict=True,
            )


def race(case: Case, turn_seconds: float) -> tuple[float, dict[str, float]]:
    """The best seconds for a call: ours, and each peer's."""
    check_answers(case)
    ours, peers = math.inf, dict.fromkeys(case.peers, math.inf)
    deadline = time.perf_counter() + _CASE_SECONDS
    for _ in range(_ROUNDS):
        if time.perf_counter() > deadline:
            break
        ours = min(ours, _turn(case.ours, turn_seconds))
        limit = _OUT_OF_THE_RACE * min(peers.values())
        for name, call in case.peers.items():
            if peers[name] <= limit:
                peers[name] = min(peers[name], _turn(call, turn_seconds))
    return ours, peers


def run_topic(topic: str, wanted: str, turn_seconds: float) -> bool:
    """Print a line for each case, and say whether all met their targets."""
    print(f"\n{topic:<36} {'anytile':>9} {'speed':>8} {'target':>7}         peers", flush=True)
    all_met = True
    for case in importlib.import_module(f"benchmarks.{topic}").cases():
        if wanted not in case.name:
            continue
        ours, peers = race(case, turn_seconds)
        speed = min(peers.values()) / ours
        met = case.target is None or speed >= case.target
        all_met &= met
        target = "" if case.target is None else f"{case.target:g}x"
        verdict = "" if case.target is None else "met" if met else "MISSED"
        others = ", ".join(
            f"{name} {_duration(peers[name])}" for name in sorted(peers, key=peers.__getitem__)
        )
        print(
            f"{case.name:<36} {_duration(ours):>9} {speed:>7.3g}x {target:>7} {verdict:<7} {others}",
            flush=True,
        )
    return all_met


def _turn(call: Call, seconds: float) -> float:
    """The best mean over batches of calls, which grow until the clock's own cost is lost in them."""
    best, calls = math.inf, 1
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or best == math.inf:
        for _ in range(calls):
            call()
        elapsed = time.perf_counter() - start
        best = min(best, elapsed / calls)
        if elapsed < _BATCH_SECONDS / 2:
            calls *= 2
    return best


def _duration(seconds: float) -> str:
    for unit, scale in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds:.3g} s"


if __name__ == "__main__":
    sys.exit(0 if run_topic(sys.argv[1], sys.argv[2], float(sys.argv[3])) else 1)
