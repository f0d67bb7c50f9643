"""A tile's lock, for cores and descriptors that synchronize by hand."""

import itertools

from xdsl.ir import SSAValue

from anytile.npu._mlir import aie
from anytile.npu.iron._arguments import whole_number
from anytile.npu.iron._chains import LockAction, in_device, use_lock
from anytile.npu.iron._recording import here
from anytile.npu.iron._values import Handle
from anytile.npu.iron.device import Tile

__all__ = ["Lock"]


class Lock(Handle):
    """A counter from 0 to 63."""

    _numbers = itertools.count()

    def __init__(
        self, tile: Tile, lock_id: int | None = None, init: int = 0, name: str | None = None
    ) -> None:
        self.tile, self.name, self._site = tile, name or f"lock_{next(self._numbers)}", here()
        self._number = None if lock_id is None else whole_number(lock_id, "Lock: lock_id", least=0)
        self._initial = whole_number(init, "Lock: init", least=0)

    @property
    def value(self) -> SSAValue:  # type: ignore[override]
        recording = in_device(f"the lock {self.name}")

        def declare() -> SSAValue:
            tile, name = recording.tile(self.tile, self._site), recording.symbol(self.name)
            op = aie.LockOp(tile, lock_id=self._number, init=self._initial, sym_name=name)
            return recording.declare(op, self._site).result

        return recording.once(self, declare)

    def tiles(self) -> list[Tile]:
        return [self.tile]

    def resolve(self, loc: None = None, ip: None = None) -> None:
        _ = self.value

    def acquire(self, value: int = 1) -> None:
        """Wait until it holds at least this, and take that much."""
        use_lock(self, LockAction.AcquireGreaterEqual, value)

    def acquire_exact(self, value: int = 1) -> None:
        """Wait until it holds exactly this."""
        use_lock(self, LockAction.Acquire, value)

    def release(self, value: int = 1) -> None:
        """Add to it."""
        use_lock(self, LockAction.Release, value)
