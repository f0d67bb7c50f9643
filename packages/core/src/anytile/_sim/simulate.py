"""One launch on the engine, from a vendor's job to a Report or an error."""

import numbers
import warnings
from collections.abc import Callable
from typing import Any

from anytile._caller import user_frame
from anytile._errors import DeadlockError, KernelFault, ResourceError
from anytile._report import Report
from anytile._sim.deadlock import describe_counts, describe_surplus, describe_waits
from anytile._sim.depths import Depths, Resizing, search
from anytile._sim.outcome import Outcome, run_engine
from anytile._sim.worker import Worker


def simulate(
    worker: Worker,
    job: Callable[[], object],
    *,
    profile: bool,
    schedule_seed: int | None = None,
    resizing: Callable[[], Resizing] | None = None,
) -> Report | None:
    """Run `job` in the worker, and then the engine.

    The job is a picklable callable, such as a `functools.partial`, that fills `anytile::sim::engine()`
    through the vendor's module. What it returns is kept alive until the run is over. `resizing` is called
    only after a deadlock.
    """
    outcome = Outcome.of(*worker.call(run_engine, job, schedule_seed, profile))
    return conclude(outcome, worker, profile, schedule_seed, resizing)


def conclude(
    outcome: Outcome,
    worker: Worker,
    profile: bool,
    schedule_seed: int | None,
    resizing: Callable[[], Resizing] | None,
) -> Report | None:
    if outcome.fault:
        raise KernelFault(outcome.describe_fault())
    if not outcome.finished:
        raise explain_deadlock(outcome, worker, schedule_seed, resizing() if resizing else None)
    for note in outcome.notes():
        warnings.warn(note, RuntimeWarning, stacklevel=user_frame()[1])
    return outcome.report() if profile else None


def check_schedule_seed(seed: object) -> int | None:
    if seed is None:
        return None
    if not isinstance(seed, numbers.Integral):
        raise TypeError(f"device: schedule_seed must be a whole number or None, not {seed!r}")
    return int(seed) % 2**64


def explain_deadlock(
    outcome: Outcome, worker: Worker, seed: int | None, resizing: Resizing | None
) -> DeadlockError:
    waits = describe_waits(outcome)
    counts = describe_counts(outcome, *((resizing.push, resizing.pop) if resizing else ("push", "pop")))
    if not resizing or not resizing.choices:
        return DeadlockError(f"{waits}\n{counts}".rstrip())

    def trial(depths: Depths) -> tuple[bool, tuple[Any, ...]]:
        return worker.call(run_engine, resizing.build(depths), seed, False, silent=True)

    def finishes(depths: Depths) -> bool:
        try:
            return trial(depths)[0]
        except (KernelFault, ResourceError, MemoryError):
            return False

    found = search(resizing.choices, finishes)
    if found is None:
        cap = max(legal[-1] for legal in resizing.choices.values())
        verdict = f"No depths up to {cap:,} let it finish" + ("; compare the counts:" if counts else ".")
        return DeadlockError(f"{waits}\n{verdict}\n{counts}".rstrip())

    if surplus := describe_surplus(outcome, Outcome.of(*trial(found)), resizing.push, resizing.pop):
        return DeadlockError(
            f"{waits}\nMore depth would only hide that the counts do not balance:\n{surplus}"
        )

    depths = resizing.as_written(
        {name: depth for name, depth in found.items() if depth > resizing.choices[name][0]}
    )
    listed = ", ".join(f"{name} = {depth}" for name, depth in depths.items())
    misfit = resizing.misfit(found)
    fit = f"They do not fit in memory: {misfit}" if misfit else "They fit in memory."
    return DeadlockError(f"{waits}\nA copy of the run finished with these depths: {listed}. {fit}", depths)
