"""Keeps a buffer's other copies in step with it: the one on a card, and those in a device's own layout."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from anytile._backend.memory import Memory
from anytile._backend.traffic import count_host_bytes
from anytile._errors import KernelFault

Handle = TypeVar("Handle")
Copy = TypeVar("Copy")

_MOST_LAYOUTS = 2


class Storage:
    """A buffer and all its views share one. Code that reads `memory` calls `fetch` first, and code that
    writes it calls `written` afterwards."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.on_card: Any = None
        self.card_is_stale = False
        """At first neither copy holds anything."""
        self.newer_on: CardMemory[Any] | None = None
        self.is_lost = False
        self.findings: dict[Hashable, Any] = {}
        """What a device has found out about the contents. It clears this itself after its launches."""
        self._layouts: dict[Hashable, Any] = {}
        self._loans: weakref.WeakSet[_Loan] = weakref.WeakSet()

    @property
    def is_lent(self) -> bool:
        """Whether an array of the user's shares the memory, which may then change at any time."""
        return bool(self._loans)

    def fetch(self) -> None:
        if card := self.newer_on:
            card.fetch(self)
        if self.is_lost:
            raise KernelFault(
                "this buffer's contents were only on the card when a fault or an interrupt stopped it, and "
                "are lost; compute it again"
            )

    def discard(self) -> None:
        """Before a write that replaces everything."""
        self.newer_on, self.is_lost = None, False

    def written(self, *, by_launch: bool = False) -> None:
        self._layouts = {}
        if not by_launch:
            self.card_is_stale, self.findings = True, {}

    def lend(self) -> NDArray[np.uint8]:
        """The bytes, for the user to keep."""
        self.fetch()
        self._loans.add(loan := _Loan(self))
        self.written()
        return np.asarray(loan)

    def in_layout(self, layout: Hashable, make: Callable[[], Copy]) -> Copy:
        """What `make` gave last time, if the contents have not changed since."""
        layouts = {} if self.is_lent else self._layouts  # a write meanwhile replaces the dictionary
        if (copy := layouts.get(layout)) is None:
            if len(layouts) >= _MOST_LAYOUTS:
                layouts.clear()
            copy = layouts[layout] = make()
        return copy


class _Loan:
    """The base of every array that shares a buffer's memory."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.__array_interface__ = storage.memory.bytes.__array_interface__

    def __del__(self) -> None:
        self._storage.written()


class Driver(Protocol[Handle]):
    """A card's memory. A handle frees its bytes when it is collected."""

    def allocate(self, nbytes: int) -> Handle: ...
    def write(self, handle: Handle, data: NDArray[np.uint8]) -> None: ...
    def read(self, handle: Handle, into: NDArray[np.uint8]) -> None: ...


class CardMemory(Generic[Handle]):
    """Leaves buffers on a card, and copies one only when the other side has changed it."""

    def __init__(self, driver: Driver[Handle]) -> None:
        self._driver = driver
        self._resident: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.lock = threading.RLock()
        """Hold it from `handle` to `wrote`."""
        _cards.add(self)

    def handle(self, storage: Storage) -> Handle:
        """Of an up-to-date copy on the card."""
        with self.lock:
            if storage.on_card is None:
                storage.fetch()
                storage.on_card = self._driver.allocate(storage.memory.nbytes)
                self._resident.add(storage)
            if storage.card_is_stale or storage.is_lent:
                storage.card_is_stale = False
                try:
                    self._driver.write(storage.on_card, storage.memory.bytes)
                except BaseException:
                    storage.card_is_stale = True
                    raise
                count_host_bytes(storage.memory.nbytes)
            return storage.on_card  # type: ignore[no-any-return]

    def wrote(self, storage: Storage) -> None:
        """After a launch that changed it."""
        storage.newer_on = self
        if storage.is_lent:
            self.fetch(storage)

    def fetch(self, storage: Storage) -> None:
        with self.lock:
            if storage.newer_on:
                self._driver.read(storage.on_card, storage.memory.bytes)
                storage.newer_on = None
                count_host_bytes(storage.memory.nbytes)

    def fetch_all(self) -> None:
        """Before the card is closed, or anything else that could lose what it holds."""
        for storage in list(self._resident):
            self.fetch(storage)

    def forget(self) -> None:
        """After the card has lost its memory. Reading what only it held is then an error."""
        for storage in list(self._resident):
            storage.is_lost |= storage.newer_on is not None
            storage.on_card = storage.newer_on = None
            storage.written()
        self._resident.clear()


_cards: weakref.WeakSet[CardMemory[Any]] = weakref.WeakSet()


def _before_fork() -> None:
    """The child cannot reach its parent's card."""
    for card in list(_cards):
        card.fetch_all()


def _in_child() -> None:
    for card in list(_cards):
        card.lock = threading.RLock()
        card.forget()


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
