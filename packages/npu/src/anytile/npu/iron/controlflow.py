"""Loops and conditions that run on the chip. Python's own run once, while the design is built."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects import builtin, scf
from xdsl.ir import Block, Region

from anytile import CompileError
from anytile.backend.support import user_line
from anytile.npu._mlir.syntax import INDEX
from anytile.npu.iron._arguments import whole_number
from anytile.npu.iron._recording import current
from anytile.npu.iron._values import Scalar, operand, wrap

__all__ = ["else_", "if_", "range_", "yield_"]


def _has_ended(block: Block) -> bool:
    return isinstance(block.last_op, scf.YieldOp)


def range_(
    start: Any,
    stop: Any = None,
    step: Any = None,
    iter_args: Sequence[Any] | None = None,
    insert_yield: bool = True,
) -> Iterator[Any]:
    """Record a loop. With `iter_args` it gives the index, the carried values and the loop's results."""
    recording = current("range_")
    if stop is None:
        start, stop = 0, start
    if not isinstance(step, Scalar):
        step = 1 if step is None else whole_number(step, "range_: step")
    first, last, stride = (operand(bound, INDEX, "a bound of range_") for bound in (start, stop, step))
    initial = [operand(value) for value in iter_args or ()]
    block = Block(arg_types=[INDEX, *(value.type for value in initial)])
    loop = recording.emit(scf.ForOp(first, last, stride, initial, Region(block)))

    def as_given(values: Sequence[Any]) -> Any:
        like = [type(given) if isinstance(given, Scalar) else wrap for given in iter_args or ()]
        wrapped = tuple(make(value) for make, value in zip(like, values, strict=True))
        return wrapped if len(wrapped) > 1 else wrapped[0]

    index = Scalar(block.args[0])
    recording.open(block)
    yield (index, as_given(block.args[1:]), as_given(loop.results)) if initial else index
    if not _has_ended(block):
        if initial:
            raise CompileError(f"a range_ with iter_args must end with yield_([...]){user_line()}")
        recording.emit(scf.YieldOp())
    recording.close(block)


def yield_(values: Sequence[Any] = ()) -> None:
    """End the body of a `range_`, and give the values that its next round starts with."""
    recording = current("yield_")
    values = values if isinstance(values, list | tuple) else [values]
    owner = recording.blocks[-1].parent_op()
    if not isinstance(owner, scf.ForOp | scf.IfOp) or len(values) != len(owner.results):
        raise CompileError(f"yield_ takes one value for each of the iter_args of its range_{user_line()}")
    carried = zip(values, owner.result_types, strict=True)
    recording.emit(scf.YieldOp(*(operand(value, kind, "a carried value") for value, kind in carried)))


@contextmanager
def _branch(region: Region) -> Iterator[None]:
    recording = current("if_")
    region.add_block(block := Block())
    recording.open(block)
    yield
    if not _has_ended(block):
        recording.emit(scf.YieldOp())
    recording.close(block)


@contextmanager
def if_(cond: Any, hasElse: bool = True, insert_yield: bool = True) -> Iterator[scf.IfOp]:
    """Record the body of the `with` under a condition. `else_` takes what it gives."""
    op = current("if_").emit(scf.IfOp(operand(cond, builtin.i1, "the condition of if_"), [], Region()))
    with _branch(op.true_region):
        yield op


@contextmanager
def else_(if_op: scf.IfOp, insert_yield: bool = True) -> Iterator[None]:
    if not isinstance(if_op, scf.IfOp) or if_op.false_region.blocks:
        raise TypeError(f"else_ takes, once, what `with if_(...) as branch` gave{user_line()}")
    with _branch(if_op.false_region):
        yield
