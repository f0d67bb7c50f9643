"""Turns elementwise instructions into the steps for one tile, which `schedule.py` fits into Dst."""

from collections.abc import Collection, Sequence

import numpy as np

from anytile.backend import Primitive
from anytile.backend.dtypes import BFLOAT16, BOOL, FLOAT32, DType, Shape
from anytile.backend.ir import Index, StretchRenderer, Value, block, identity
from anytile.tenstorrent._codegen import schedule
from anytile.tenstorrent._codegen.schedule import Operation, Step, Store
from anytile.tenstorrent._codegen.streams import Streams

# The spare tiles that a primitive takes, mostly to keep NaN.
_SPARES = {
    **dict.fromkeys(["minimum", "maximum", "round_to_bfloat16", "int32::right_shift"], 2),
    **dict.fromkeys(["to_condition", "int32::to_condition", "int32::negative", "int32::absolute"], 1),
    **dict.fromkeys(["int32::invert", "int32::floor_divide", "int32::remainder"], 1),
}

# The primitive to use if the first operand is a scalar, and if the second is.
_WITH_SCALAR = {
    "add": ("add_scalar", "add_scalar"),
    "subtract": ("subtract_from_scalar", "subtract_scalar"),
    "multiply": ("multiply_scalar", "multiply_scalar"),
}
_SPREADS = {(True, False): "ROW", (False, True): "COL", (True, True): "SCALAR"}


def family(dtype: DType) -> str:
    """The namespace of a type's primitives, inside `op`."""
    return "int32::" if dtype.kind in "iu" else ""


def _word(number: object, dtype: DType) -> str:
    """As a tile holds it."""
    held = np.asarray(number).astype(np.int32 if family(dtype) else FLOAT32)
    return f"{int(held.view(np.uint32)):#010x} /* {held!s} */"


class Sweep:
    """The tile is in row `i0` and column `i1`. A scalar is a variable, unless it is the stretch's `own`."""

    def __init__(
        self, kernel: StretchRenderer, streams: Streams, shape: Shape, own: Collection[Value] = ()
    ) -> None:
        self._kernel, self._streams, self._shape, self._own = kernel, streams, streams.seen(shape), own
        self._made_by, self._homes = kernel.made_by, kernel.homes
        self.rows, self.columns = self._streams.tiles(shape)
        self._row, self._column = "i0" if self.rows > 1 else "0", "i1" if self.columns > 1 else "0"
        self.steps: list[Step] = []
        self.loads: dict[schedule.Value, str] = {}
        self._made: dict[Value, schedule.Value] = {}

    def save(self, value: Value, home: str) -> None:
        self.steps.append(Store(self.value(value), self._slot(home, self._shape), in_frame=True))

    def accumulate(
        self, combiner: Primitive, source: Value, bound: Index | None, totals: str, round: str
    ) -> None:
        """Round 0 starts the totals afresh. With a `bound`, a row of tiles shares one tile of them."""
        kind, term, slot = family(source.dtype), self.value(source), self._slot(totals, source.shape)
        start = _word(identity(combiner, source.dtype), source.dtype)
        if bound is not None:
            slot, round = self._slot(totals, (*source.shape[:-1], 1)), f"{round} + {self._column}"
            left = f"{self._kernel.name(bound)} - kTileSide * {self._column}"
            mask = f"op::{kind}mask_padding(frame, {{0}}, {{1}}, {{2}}, {left}, {start});"
            self.steps.append(Operation(mask, (term,), term := "masked", spares=2))
        self.loads["before"] = f"{round} == 0 ? op::{kind}fill({start}, {{to}}) : frame.load({slot}, {{to}});"
        self.steps.append(Store(self._call(kind + combiner, ["before", term], "after"), slot, in_frame=True))

    def _slot(self, home: str, shape: Shape) -> str:
        rows, columns = self._streams.tiles(shape)
        return " + ".join([home, *[f"i0 * {columns}"] * (rows > 1), *["i1"] * (columns > 1)])

    def value(self, wanted: Value) -> schedule.Value:
        missing, pending = set[Value](), [wanted]
        while pending:
            if (value := pending.pop()) not in self._made and value not in missing:
                missing.add(value)
                if value not in self._homes and not self._scalar(value):
                    pending += self._made_by[value].operands
        for value in sorted(missing, key=lambda each: self._kernel.order.get(each, -1)):
            self._made[value] = self._make(value)
        return self._made[wanted]

    def _call(self, name: str, operands: Sequence[schedule.Value], result: schedule.Value) -> schedule.Value:
        spares = _SPARES.get(name, 0)
        tiles = [f"{{{index}}}" for index in range(len(operands) + spares)] + ["{to}"] * (len(operands) > 1)
        self.steps.append(Operation(f"op::{name}({', '.join(tiles)});", tuple(operands), result, spares))
        return result

    def _make(self, value: Value) -> schedule.Value:
        rows, columns = self._streams.seen(value.shape)
        spread = _SPREADS.get((rows < self._shape[0], columns < self._shape[1]))
        load = f"spread<BroadcastType::{spread}>" if spread else "load"
        if home := self._homes.get(value):
            return self._load(value, f"frame.{load}({self._slot(home, value.shape)}, ")
        if scalar := self._scalar(value):
            return self._load(value, f"op::{family(value.dtype)}fill({scalar}, ")
        made = self._made_by[value]
        operands = [self._made[each] for each in made.operands]
        match made:
            case block.Pop(array=stream):
                return self._load(value, f"op::{load}({stream}, {self._slot('0', value.shape)}, ")
            case block.Iota(axis=axis):
                first = (self._row, self._column)[axis] if self._streams.count(value.shape) > 1 else "0"
                return self._load(value, f"op::int32::iota(frame, /*axis=*/{axis}, {first}, ")
            case block.Apply(_, primitive, arguments):
                name = family(arguments[-1].dtype) + primitive
                for side, variant in enumerate(_WITH_SCALAR.get(name, ())):
                    if scalar := self._scalar(arguments[side]):
                        call = f"op::{variant}({{0}}, {scalar});"
                        self.steps.append(Operation(call, (operands[1 - side],), value))
                        return value
                return self._call(name, operands, value)
            case block.Stage(precision=precision) if precision == BFLOAT16:
                return self._call("round_to_bfloat16", operands, value)
            case block.Cast(source=source) if source.dtype != value.dtype:
                if value.dtype == BOOL:
                    return self._call(family(source.dtype) + "to_condition", operands, value)
                if family(source.dtype) != family(value.dtype):
                    name = "int32::from_float" if family(value.dtype) else "int32::to_float"
                    operands = [self._call(name, operands, (value, name))]
                if value.dtype == BFLOAT16:
                    return self._call("round_to_bfloat16", operands, value)
        return operands[0]

    def _load(self, value: Value, call: str) -> Value:
        self.loads[value] = call + "{to});"
        return value

    def _scalar(self, value: Value) -> str | None:
        if isinstance(made := self._made_by.get(value), block.Constant):
            return _word(made.value, value.dtype)
        if value.shape or value in self._own:
            return None
        return f"op::{family(value.dtype)}word({self._kernel.name(value)})"
