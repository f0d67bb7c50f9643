"""The shape that NumPy would give each step of a trace, and the rules that reductions and `@` must keep."""

import itertools
from collections.abc import Sequence
from typing import NoReturn, TypeAlias

from anytile._errors import CompileError
from anytile._graph.ir import REDUCTIONS, Op
from anytile._graph.tape import Step, View

Shape: TypeAlias = tuple[int, ...]


def refuse(step: Step, problem: str) -> NoReturn:
    raise CompileError(f"cannot compile {problem}{step.line}")


def common_shape(shapes: Sequence[Shape]) -> Shape | None:
    """`np.broadcast_shapes` takes only half of the axes that an array may have."""
    sizes = [set(axis) - {1} for axis in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(size) > 1 for size in sizes):
        return None
    return tuple(min(size, default=1) for size in reversed(sizes))


def listed(shapes: Sequence[Shape]) -> str:
    return " and ".join(str(shape) for shape in dict.fromkeys(shapes) if shape)


def broadcast(name: str, shapes: Sequence[Shape]) -> Shape:
    if (shape := common_shape(shapes)) is None:
        raise ValueError(
            f"{name}: shapes {listed(shapes)} do not broadcast; counting from the last axis, sizes must be "
            "equal or 1"
        )
    return shape


class Shapes:
    """`of[position]` is a step's shape. `dropped` holds the values of reductions made without keepdims."""

    def __init__(
        self, name: str, steps: Sequence[Step], live: Sequence[int], inputs: Sequence[Shape | None]
    ) -> None:
        self.of: dict[int, Shape] = {}
        self.dropped: set[int] = set()
        self._name, self._steps, self._inputs = name, steps, inputs
        for position in live:
            self.of[position] = self._infer(position, steps[position])

    def aligned(self, position: int) -> Shape:
        """A step's shape as it lines up with the kernel's arrays: with a dropped axis put back."""
        return (*self.of[position], 1) if position in self.dropped else self.of[position]

    def is_scalar(self, position: int) -> bool:
        """Whether NumPy would hold a step as a number, which cannot be changed in place."""
        if self.of[position]:
            return False
        while (step := self._steps[position]).op in (View.ASSIGNED, View.OVERWRITTEN):
            position = step.args[0]
        return step.op is not Op.INPUT or self._inputs[int(step.payload)] is None

    def _infer(self, position: int, step: Step) -> Shape:
        shapes = [self.of[arg] for arg in step.args]
        if step.op is View.TRANSPOSE:
            self._need_axes(step, 2)
        if step.rank is not None and len(shapes[0]) != step.rank:
            remedy = (
                "x.mT" if step.op is View.TRANSPOSE else "[..., None]" if step.op is View.NEW_AXIS else None
            )
            refuse(
                step,
                f"this for shape {shapes[0]}: it would not act on the last axes; write {remedy or 'axis=-1'}",
            )
        match step.op:
            case Op.INPUT:
                return self._inputs[int(step.payload)] or ()
            case View.WIDTH:
                self._need_axes(step, 1)
                return ()
            case View.TRANSPOSE:
                return (*shapes[0][:-2], shapes[0][-1], shapes[0][-2])
            case View.NEW_AXIS:
                if step.args[0] not in self.dropped and shapes[0]:
                    refuse(step, "a new axis on what is not a reduction; add the axis before the call")
                return (*shapes[0], 1)
            case View.ASSIGNED if common_shape(shapes) != shapes[0] and not self.is_scalar(step.args[0]):
                raise ValueError(
                    f"{self._name}: a value of shape {shapes[1]} cannot be stored in place in an array of "
                    f"shape {shapes[0]}; write a = a + b for a += b{step.line}"
                )
            case View.OVERWRITTEN if self.is_scalar(step.args[0]):
                refuse(
                    step, "a change in place to a scalar that has another name; write a = a + b for a += b"
                )
            case Op.MATMUL:
                return self._product(*shapes)
            case op if op in REDUCTIONS:
                self._need_axes(step, 1)
                if step.args[0] in self.dropped:
                    refuse(step, "a reduction of a reduction; make the second a kernel of its own")
                if step.keepdims:
                    return (*shapes[0][:-1], 1)
                self.dropped.add(position)
                return shapes[0][:-1]
        self._follow_dropped_axes(position, step)
        return broadcast(self._name, shapes)

    def _need_axes(self, step: Step, axes: int) -> None:
        if len(shape := self.of[step.args[0]]) < axes:
            raise ValueError(
                f"{self._name}: this needs {axes} or more axes, and got shape {shape}{step.line}"
            )

    def _follow_dropped_axes(self, position: int, step: Step) -> None:
        """Without its last axis, a row's value would line up with the columns of anything else."""
        dropped = [arg for arg in step.args if arg in self.dropped]
        if not dropped:
            return
        if all(arg in self.dropped or not self.of[arg] for arg in step.args):
            self.dropped.add(position)
        elif misaligned := [arg for arg in dropped if self.of[arg]]:
            origin = self._steps[misaligned[0]]
            while origin.op not in REDUCTIONS:
                origin = self._steps[next(arg for arg in origin.args if arg in self.dropped)]
            refuse(origin, "a reduction that meets an array without its last axis; write keepdims=True")

    def _product(self, left: Shape, right: Shape) -> Shape:
        inner = right[-2:][0] if right else None
        if not left or left[-1] != inner:
            raise ValueError(
                f"{self._name}: @ needs the left's last size to equal the right's second to last, and got "
                f"shapes {left} and {right}; write a @ b.T if the right is stored transposed"
            )
        batch = broadcast(self._name, [left[:-2], right[:-2]])
        return (*batch, *left[-2:-1], *right[1:][-1:])
