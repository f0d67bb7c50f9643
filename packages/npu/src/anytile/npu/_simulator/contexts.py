"""Keeps users' designs loaded between launches, each in a worker process, as a driver does in a context."""

import functools
import gc
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace

from anytile import Report
from anytile.backend.sim import Resizing, Session, Worker, simulate
from anytile.backend.support import user_frame
from anytile.npu import _native
from anytile.npu._simulator import image

MOST_CONTEXTS = 16


@dataclass(eq=False)
class Context:
    """A design, which is loaded at its first launch."""

    pickled: bytes
    keeps_state: bool
    is_shared: bool = False
    """Whether launches bring their own instructions, and so need nothing that earlier ones left."""
    is_loaded: bool = False


@dataclass(eq=False)
class _Seat:
    worker: Worker
    session: Session[_native.Array] | None = None
    context: Callable[[], Context | None] = lambda: None


class Contexts:
    """A process has one engine. One whose design has been dropped serves the next, which saves its start."""

    def __init__(self, first: Worker, schedule_seed: int | None) -> None:
        self._first, self._seed = first, schedule_seed
        self._seats = [_Seat(first)]
        """The one that was used last is at the end."""
        self._on_array: Callable[[], Context | None] = lambda: None

    def launch(
        self,
        context: Context,
        instructions: bytes | None,
        arguments: image.Arguments,
        profile: bool,
        resizing: Callable[[], Resizing],
    ) -> Report | None:
        """`instructions` take the place of the design's own sequence."""
        with self._first.lock:  # a device's launches take turns, and a fork renews this lock
            seat = self._seat(context)
            is_change = self._on_array() is not context or (context.keeps_state and not context.is_loaded)
            self._on_array = weakref.ref(context)
            if seat.session is None:
                whole = functools.partial(image.launch_afresh, context.pickled, arguments)
                report = simulate(
                    seat.worker, whole, profile=profile, schedule_seed=self._seed, resizing=resizing
                )
            else:
                start = functools.partial(image.launch_with, instructions) if instructions else image.launch
                context.is_loaded = True
                try:
                    report = seat.session.launch(
                        functools.partial(start, arguments), profile=profile, resizing=resizing
                    )
                except Exception:
                    context.is_loaded = False  # and the error says so
                    raise
        return report and replace(report, design_changes=int(is_change))

    def _seat(self, context: Context) -> _Seat:
        seat = next((each for each in self._seats if each.context() is context), None)
        if context.is_loaded and not (seat and seat.worker.is_running):
            why = (
                "its simulator was interrupted, or stayed in the parent of this process"
                if seat
                else f"a device keeps the {MOST_CONTEXTS} that ran last; drop the kernels that are no longer "
                "needed, or open a second device"
            )
            if seat and seat.session:
                seat.session.close()
            context.is_loaded = False
            if not context.is_shared:
                warnings.warn(
                    f"this design starts afresh, as {why}", RuntimeWarning, stacklevel=user_frame()[1]
                )
        if seat is None:
            seat = self._vacant_seat()
            if context.keeps_state:
                load = functools.partial(image.load, context.pickled)
                seat.session = Session("the design", load, seat.worker, self._seed)
                seat.context = weakref.ref(context)
        self._seats.remove(seat)
        self._seats.append(seat)
        return seat

    def _vacant_seat(self) -> _Seat:
        def vacant() -> _Seat | None:
            return next((each for each in reversed(self._seats) if each.context() is None), None)

        if vacant() is None and len(self._seats) >= MOST_CONTEXTS:
            gc.collect()  # a kernel refers to itself, so one that was dropped may still hold a seat
        seat = vacant()
        if seat is None and len(self._seats) < MOST_CONTEXTS:
            self._seats.append(seat := _Seat(Worker(self._first.timeout, checks_all=self._first.checks_all)))
        seat = seat or self._seats[0]
        if seat.session is not None:
            seat.session.close()
        seat.session, seat.context = None, lambda: None
        return seat

    def close(self) -> None:
        for seat in self._seats:
            seat.worker.close()
        self._seats = [_Seat(self._first)]
