"""How a kernel runs on one kind of inputs."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TypeAlias

from anytile._backend.buffer import HostBuffer
from anytile._protocols import Postprocess
from anytile._report import Report
from anytile._trace.tracing import ArraySpec

Executable: TypeAlias = Callable[[Sequence[Any], Sequence[HostBuffer], bool], Report | None]
"""`executable(inputs, outputs, profile)` runs to the end. Each input is a `HostBuffer` or a number.

When `profile` is true it returns a Report, whose `seconds` core fills in, or None if it counts no cycles.
Two threads may call it at once.
"""

Strides: TypeAlias = tuple[tuple[int, ...] | None, ...]
"""Of each input and then each output, in elements: None for a scalar, and for an array that is row-major."""

MAX_SPECIALISATIONS = 256


@dataclass(frozen=True)
class Plan:
    results: tuple[ArraySpec, ...]
    generate: Callable[[], Mapping[str, str]]
    load: Callable[[Mapping[str, str]], Executable]
    in_place: frozenset[int] = frozenset()
    """The inputs whose elements an output may share. Any other that `out=` overlaps is copied."""
    partial: bool = False
    """Whether a launch may leave elements unwritten. They then keep what `out=` held, or are zero."""
    always_tuple: bool = False
    updated: tuple[int, ...] = ()
    """The inputs that the last results replace. The call does not return those."""
    patched: frozenset[int] = frozenset()
    """Those of them whose outputs start as them, and may be their memory: a launch may write only a part."""
    restride: Callable[[Strides], Plan] | None = None
    """The plan for views with these strides. Without it, the executable gets a row-major copy of a view."""
    load_unchanged: Callable[[], Executable] | None = None
    """What `load` makes of the sources as generated, where it is quicker not to print them."""


class Specialisation:
    """A plan, with its sources and executable made when first needed."""

    def __init__(self, plan: Plan, postprocess: Postprocess | None) -> None:
        self.plan = plan
        self._postprocess = postprocess
        self._sources: Mapping[str, str] | None = None
        self._executable: Executable | None = None
        self._strided: dict[Strides, Specialisation] = {}
        # Python 3.11's cached_property has one lock for all instances, so one compile would hold up all.
        self.lock = threading.RLock()
        _specialisations.add(self)

    def for_strides(self, strides: Strides) -> Specialisation:
        if not (self.plan.restride and any(strides)):
            return self
        if (known := self._strided.get(strides)) is None:
            if len(self._strided) >= MAX_SPECIALISATIONS:
                self._strided.clear()
            known = self._strided[strides] = Specialisation(self.plan.restride(strides), self._postprocess)
        return known

    @property
    def sources(self) -> Mapping[str, str]:
        with self.lock:
            if self._sources is None:
                self._sources = {
                    name: self._process(name, text) for name, text in self.plan.generate().items()
                }
            return self._sources

    @property
    def executable(self) -> Executable:
        if self._executable is None:
            with self.lock:
                if self._executable is None:
                    shortcut = None if self._postprocess else self.plan.load_unchanged
                    self._executable = shortcut() if shortcut else self.plan.load(self.sources)
        return self._executable

    def _process(self, name: str, text: str) -> str:
        if self._postprocess is None or PurePath(name).name == "Makefile":
            return text
        processed = self._postprocess(name, text)
        if not isinstance(processed, str):
            raise TypeError(f"postprocess must return the text to compile, but gave {processed!r} for {name}")
        return processed


_specialisations: weakref.WeakSet[Specialisation] = weakref.WeakSet()


def _forget_parents_threads() -> None:
    """One of them may have been compiling at the fork, and will never finish in the child."""
    for specialisation in _specialisations:
        specialisation.lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_parents_threads)
