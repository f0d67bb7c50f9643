"""An engine and its memory that outlive a launch, as a configured chip's do."""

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
    """`configure` runs in a worker of the session's own, and adds what stays: cores, FIFOs and memory.

    Those cores are daemons, which wait where they are between launches. A fault or a hang loses it all, and
    says so. The launch after that starts afresh.
    """

    def __init__(
        self, name: str, configure: Callable[[], State], timeout: float, schedule_seed: int | None = None
    ) -> None:
        self._name, self._configure, self._seed = name, configure, schedule_seed
        self._worker = Worker(timeout)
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
                        self._worker.close()  # a process has one engine, and the search for depths needs it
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
        self._worker.close()
        self._has_state = False


def _launch(
    configure: Callable[[], object] | None, seed: int | None, job: Callable[[Any], object], tracing: bool
) -> tuple[bool, tuple[Any, ...]] | None:
    global _held
    if configure:
        _held = _native.Session(configure, seed)
    return _held.launch(functools.partial(job, _held.state), tracing) if _held else None
