"""What a core runs, and the barrier at which it meets the host."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from anytile.backend.support import user_line
from anytile.npu._mlir import aie, aiex
from anytile.npu._target import AIETileType
from anytile.npu.iron._arguments import formerly, leaves, whole_number
from anytile.npu.iron._recording import Recording, current, here
from anytile.npu.iron._values import operand
from anytile.npu.iron.buffer import Buffer
from anytile.npu.iron.controlflow import range_
from anytile.npu.iron.dataflow import ObjectFifo, ObjectFifoEndpoint, ObjectFifoHandle
from anytile.npu.iron.device import AnyComputeTile, Tile
from anytile.npu.iron.kernel import Kernel, Linkage
from anytile.npu.iron.resolvable import Resolvable

__all__ = ["Worker", "WorkerRuntimeBarrier"]


class WorkerRuntimeBarrier:
    """A lock on each core that has it, whose value the sequence sets."""

    def __init__(self, initial_value: int = 0) -> None:
        self.initial_value = whole_number(initial_value, "WorkerRuntimeBarrier: initial_value", least=0)
        self._site = here()

    def _locks(self, recording: Recording) -> dict[SSAValue, SSAValue]:
        return recording.once(self, dict)

    def _lock(self, recording: Recording) -> SSAValue:
        core, locks = recording.core, self._locks(recording)
        if core is None:
            raise ValueError(f"a barrier is used by a Worker's own function{user_line()}")
        if core not in locks:
            lock = aie.LockOp(
                core, init=self.initial_value or None, sym_name=recording.symbol("runtime_barrier")
            )
            locks[core] = recording.declare(lock, self._site).result
        return locks[core]

    def _use(self, method: str, action: aie.LockAction, value: int) -> None:
        recording = current(method, "core")
        amount = operand(whole_number(value, method, least=0), builtin.i32)
        recording.emit(aie.UseLockOp(self._lock(recording), action=action, value=amount))

    def wait_for_value(self, value: int) -> None:
        """On a core, wait until the barrier has this value."""
        self._use("wait_for_value", "Acquire", value)

    def release_with_value(self, value: int) -> None:
        """On a core, add to the barrier's value."""
        self._use("release_with_value", "Release", value)

    def set(self, value: int) -> None:
        """In the sequence, set the barrier on every core that has it."""
        recording = current("setting a barrier", "sequence")
        for lock in self._locks(recording).values():
            recording.emit(aiex.SetLockOp(lock, value=whole_number(value, "a barrier's value", least=0)))


class Worker(ObjectFifoEndpoint):
    """A core's program. `core_fn(*fn_args)` is recorded once, and the core repeats it if `while_true`."""

    _usual = AIETileType.CoreTile

    @formerly(placement="tile")
    def __init__(
        self,
        core_fn: Callable[..., object] | None,
        fn_args: Sequence[Any] | None = None,
        tile: Tile | None = AnyComputeTile,
        while_true: bool = True,
        stack_size: int | None = None,
        allocation_scheme: str | None = None,
        trace: int | None = None,
        trace_events: Sequence[object] | None = None,
        dynamic_objfifo_lowering: bool | None = None,
        *,
        data_size: int | None = None,
    ) -> None:
        super().__init__(tile or AnyComputeTile)
        if self.tile.tile_type not in (None, AIETileType.CoreTile):
            raise ValueError(f"a Worker runs on a compute tile, not on {tile}{user_line()}")
        if allocation_scheme is not None:
            self.tile = self.tile.with_type(AIETileType.CoreTile, allocation_scheme=allocation_scheme)
        self.core_fn, self.fn_args, self.while_true = core_fn, list(fn_args or ()), while_true
        self.stack_size = None if stack_size is None else whole_number(stack_size, "Worker: stack_size")
        self.trace, self.trace_events = trace, trace_events
        self._dynamic_lowering = dynamic_objfifo_lowering
        self._parts: list[Resolvable] = self._given(Resolvable)
        """Those among its arguments, and the cascades that begin at it."""
        for fifo in self._given(ObjectFifo):
            raise ValueError(f"a Worker takes {fifo.name}.prod() or .cons(), not the ObjectFifo{user_line()}")
        for end in self.fifos:
            end.endpoint = self
        for buffer in self.buffers:
            buffer._give_to(self)

    @staticmethod
    def grid(rows: int, cols: int, factory: Callable[[int, int], "Worker"]) -> list[list["Worker"]]:
        return [[factory(row, col) for col in range(cols)] for row in range(rows)]

    def _given(self, kind: type[Any]) -> list[Any]:
        return [argument for argument in leaves(self.fn_args) if isinstance(argument, kind)]

    @property
    def fifos(self) -> list[ObjectFifoHandle]:
        return self._given(ObjectFifoHandle)

    @property
    def buffers(self) -> list[Buffer]:
        return self._given(Buffer)

    def _record(self, recording: Recording) -> None:
        tile = recording.tile(self.tile, self._site)
        if self.tile.tile_type is not AIETileType.CoreTile:
            raise ValueError(f"{self._site}: a Worker runs on a compute tile, and {self.tile} is not one")
        core = aie.CoreOp(tile, stack_size=self.stack_size, dynamic_objfifo_lowering=self._dynamic_lowering)
        with recording.inside(recording.declare(core, self._site).body.block, "core", tile):
            for buffer in self.buffers:
                buffer._declare(recording)
            for barrier in self._given(WorkerRuntimeBarrier):
                barrier._lock(recording)
            Linkage.of(recording).kernels += self._given(Kernel)
            recording.replayed = self._site
            for _ in range_(sys.maxsize if self.while_true else 1):
                recording.replayed = None
                if self.core_fn is not None:
                    self.core_fn(*self.fn_args)
            recording.emit(aie.EndOp())
