"""What the host does in one launch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Block

from anytile import AnytileError
from anytile.backend.support import user_line
from anytile.npu._mlir import aie
from anytile.npu._mlir.syntax import Site
from anytile.npu.iron._arguments import formerly, leaves
from anytile.npu.iron._recording import Recording, here
from anytile.npu.iron._transfers import IronRuntimeError, Ledger, RuntimeData, Task, TaskGroup
from anytile.npu.iron._values import wrap
from anytile.npu.iron.dataflow import ObjectFifoHandle, RuntimeEndpoint, used_by_host
from anytile.npu.iron.device import Tile
from anytile.npu.iron.dtype import is_array_type, mlir_type
from anytile.npu.iron.resolvable import Resolvable
from anytile.npu.iron.scratchpad_parameter import sync_parameters as sync_parameters
from anytile.npu.iron.taplib import TensorAccessPattern
from anytile.npu.iron.worker import Worker, WorkerRuntimeBarrier

__all__ = ["IronRuntimeError", "Runtime", "RuntimeData", "RuntimeEndpoint", "Task", "TaskGroup"]


def _is_type(argument: object) -> bool:
    scalar = isinstance(argument, type) and issubclass(argument, np.generic)
    return scalar or is_array_type(argument) or isinstance(argument, Attribute)


class _LaterGroup(TaskGroup):
    """A group of the `with` form, which opens when its step is replayed."""

    def __init__(self) -> None:
        self._site = here()


class Runtime:
    """The sequence `seq_fn(*fn_args)`. Each type among `fn_args` becomes an argument of the launch.

    Without `seq_fn`, the sequence is given in the earlier way, inside `with rt.sequence(*types) as args`.
    Its steps are noted, and replayed as such a function.
    """

    def __init__(
        self,
        seq_fn: Callable[..., object] | None = None,
        fn_args: Sequence[Any] | None = None,
        *,
        strict_task_groups: bool = True,
    ) -> None:
        if seq_fn is not None and not callable(seq_fn):
            raise TypeError(f"Runtime takes the sequence's function first, not {seq_fn!r}{user_line()}")
        self._seq_fn, self._fn_args, self._strict = seq_fn, list(fn_args or ()), strict_task_groups
        dispatched = [each for each in self._fn_args if _is_type(each) and hasattr(each, "dispatch_position")]
        if any(each.dispatch_position != position for position, each in enumerate(dispatched)):
            raise ValueError(
                "a Runtime takes the design's DispatchTime parameters in the order of its signature, "
                f"not {', '.join(each.__name__ for each in dispatched)}{user_line()}"
            )
        self._site = here()
        self._steps: list[tuple[Site, str, Callable[..., object], Sequence[Any]]] = []
        self._stand_ins = Block()
        self.workers: list[Worker] = []
        self._parts: list[Resolvable] = []
        self.fifos = [each for each in leaves(self._fn_args) if isinstance(each, ObjectFifoHandle)]
        for end in self.fifos:
            end._give_to_host()

    def _record(self, recording: Recording, *, waits_at_once: bool) -> None:
        types = [mlir_type(argument) for argument in self._fn_args if _is_type(argument)]
        block = recording.declare(aie.SequenceOp(types), self._site).body.block
        values = map(wrap, block.args)
        arguments = [next(values) if _is_type(argument) else argument for argument in self._fn_args]
        used_by_host(recording).extend(self.fifos)
        with recording.inside(block, "sequence"):
            ledger = Ledger.of_sequence("a sequence")
            ledger.waits_at_once = waits_at_once and self._seq_fn is None
            if self._seq_fn is None:
                self._replay(recording, arguments)
            else:
                self._seq_fn(*arguments)
            recording.replayed = self._site
            ledger.close(self._strict)
            recording.replayed = None

    def _replay(self, recording: Recording, arguments: Sequence[Any]) -> None:
        def actual(given: Any) -> Any:
            stands_in = isinstance(given, RuntimeData) and given.value in self._stand_ins.args
            return arguments[self._stand_ins.args.index(given.value)] if stands_in else given

        for recording.replayed, line, step, given in self._steps:
            try:
                step(*map(actual, given))
            except (TypeError, ValueError, AnytileError) as error:
                # The running line resolves the Program, and the mistake is where the step was noted.
                if str(error).endswith(user_line()):
                    error.args = (str(error).removesuffix(user_line()) + line,)
                raise

    def _later(self, step: Callable[..., object], *arguments: Any) -> None:
        if self._seq_fn is not None:
            raise TypeError(
                "this Runtime has a function, which calls fill and drain on the FIFOs' ends; "
                f"the Runtime's own steps are for `with rt.sequence(...)`{user_line()}"
            )
        self._steps.append((here(), user_line(), step, arguments))

    @contextmanager
    def sequence(self, *input_types: Any) -> Iterator[Any]:
        """Give stand-ins for the launch's arguments: one, or a tuple of several."""
        if self._seq_fn is not None or self._fn_args:
            raise ValueError(f"a Runtime has one sequence, and this has had it{user_line()}")
        self._site, self._fn_args = here(), [mlir_type(each) for each in input_types]
        self._stand_ins = Block(arg_types=self._fn_args)
        stand_ins = tuple(map(wrap, self._stand_ins.args))
        yield stand_ins[0] if len(stand_ins) == 1 else stand_ins

    def start(self, *args: Worker) -> None:
        self.workers += args

    def _note_transfer(
        self, verb: str, end: ObjectFifoHandle, tile: Tile | None, *given: Any, **options: Any
    ) -> None:
        if not isinstance(end, ObjectFifoHandle):
            raise TypeError(f"{verb} takes a FIFO's prod() or cons(), not {end!r}{user_line()}")
        end._require(verb, verb == "fill")
        if tile is not None:
            end._pin(tile)
        end._give_to_host()
        self.fifos.append(end)
        self._later(lambda *arguments: end._transfer(*arguments, **options), *given)

    @formerly(placement="tile")
    def fill(
        self,
        in_fifo: ObjectFifoHandle,
        source: RuntimeData,
        tap: TensorAccessPattern | None = None,
        task_group: TaskGroup | None = None,
        wait: bool = False,
        tile: Tile | None = None,
        **more: Any,
    ) -> None:
        self._note_transfer("fill", in_fifo, tile, source, tap, wait, group=task_group, **more)

    @formerly(placement="tile")
    def drain(
        self,
        out_fifo: ObjectFifoHandle,
        dest: RuntimeData,
        tap: TensorAccessPattern | None = None,
        task_group: TaskGroup | None = None,
        wait: bool = False,
        tile: Tile | None = None,
        **more: Any,
    ) -> None:
        self._note_transfer("drain", out_fifo, tile, dest, tap, wait, group=task_group, **more)

    def task_group(self) -> TaskGroup:
        self._later((group := _LaterGroup())._open)
        return group

    def finish_task_group(self, task_group: TaskGroup) -> None:
        self._later(task_group.finish)

    def set_barrier(self, barrier: WorkerRuntimeBarrier, value: int) -> None:
        self._later(barrier.set, value)

    def inline_ops(self, inline_func: Callable[..., object], inline_args: Sequence[Any]) -> None:
        """Call a function at this point of the sequence, as to write run-time parameters."""
        self._later(inline_func, *inline_args)

    def enable_trace(self, *settings: object, **named_settings: object) -> None:
        """Accepted and unused: `Kernel.profile` gives the timeline of any design."""

    def add_flow(self, part: Resolvable) -> None:
        """Add a Flow or a PacketFlow to the design; or, under the other names, a Lock or a TileDma."""
        if not isinstance(part, Resolvable):
            raise TypeError(f"expected a Flow, PacketFlow, Lock or TileDma, not {part!r}{user_line()}")
        self._parts.append(part)

    add_lock = add_tile_dma = add_flow
