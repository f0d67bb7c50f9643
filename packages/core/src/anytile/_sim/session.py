"""An engine and its memory that outlive a launch, as a configured chip's do."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from anytile import _native
from anytile._errors import AnytileError, KernelFault
from anytile._report import Report
from anytile._sim.depths import Resizing
from anytile._sim.outcome import Outcome
from anytile._sim.simulate import conclude
from anytile._sim.worker import Worker

State = TypeVar("State")

_held: _native.Session | None = None
"""In the worker."""


class Session(Generic[State]):
    """`configure` runs in the worker, and adds what stays: cores, FIFOs and memory.

    A process has one engine, so the worker simulates nothing else until the session is closed.

    Those cores are daemons, which wait where they are between launches. A fault or a hang loses it all, and
    says so. The launch after that starts afresh.
    """

    def __init__(
        self, name: str, configure: Callable[[], State], worker: Worker, schedule_seed: int | None = None
    ) -> None:
        self._name, self._configure, self._seed = name, configure, schedule_seed
        self._worker = worker
        self._has_state = False

    def launch(
        self, job: Callable[[State], object], *, profile: bool, resizing: Callable[[], Resizing] | None = None
    ) -> Report | None:
        """As `simulate` does. Only a first launch can be run again, so only it uses `resizing`."""
        with self._worker.lock:
            is_first, self._has_state = not self._has_state, True
            try:
                ending = self._worker.call(
                    _launch, self._configure if is_first else None, self._seed, job, profile
                )
                if ending is not None:
                    outcome = Outcome.of(*ending)
                    if not outcome.finished:
                        self.close()  # the search for depths needs the engine
                    return conclude(
                        outcome, self._worker, profile, self._seed, resizing if is_first else None
                    )
            except Exception as error:
                self.close()
                if isinstance(error, AnytileError) and not is_first:
                    error.add_note(f"What earlier launches left in {self._name} is lost.")
                raise
            self.close()
        raise KernelFault(
            f"what earlier launches left in {self._name} is lost, as its simulator was interrupted or stayed "
            "in the parent of this process; the next launch starts afresh"
        )

    def close(self) -> None:
        """Drop the state. The worker is left running."""
        with self._worker.lock:
            if self._has_state and self._worker.is_running:
                with contextlib.suppress(KernelFault):  # then the state has gone with the process
                    self._worker.call(_drop)
            self._has_state = False


def exchange_held(other: _native.Session | None) -> _native.Session | None:
    """For a process that is the worker of several devices in turn."""
    global _held
    before, _held = _held, other
    if before:
        before.set_aside()
    if other:
        other.take_up()
    return before


def _drop() -> None:
    global _held
    _held = None


def _launch(
    configure: Callable[[], object] | None, seed: int | None, job: Callable[[Any], object], timed: bool
) -> tuple[bool, tuple[Any, ...]] | None:
    global _held
    if configure:
        _held = None  # one that was interrupted may be there
        _held = _native.Session(configure, seed)
    return _held.launch(functools.partial(job, _held.state), timed) if _held else None
