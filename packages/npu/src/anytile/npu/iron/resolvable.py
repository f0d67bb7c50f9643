"""Parts of a design that record their own operations."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from anytile.npu.iron.device import Tile

__all__ = ["NotResolvedError", "Resolvable"]


@runtime_checkable
class Resolvable(Protocol):
    """One that is among a Worker's `fn_args` is resolved once, before any Worker's function runs."""

    def resolve(self, loc: None = None, ip: None = None) -> None: ...

    def tiles(self) -> Sequence[Tile]:
        """Those whose `op` it needs."""
        return []


class NotResolvedError(Exception):
    """An operation was asked for before its part was resolved."""
