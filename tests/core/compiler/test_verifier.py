import pytest

import anytile as at
from anytile._dtypes import BFLOAT16, FLOAT32, INT32, INT64
from anytile._ir import block
from anytile._ir.builder import KernelBuilder
from anytile._passes.split import split
from anytile.backend import Primitive


def window(array, offset=0):
    return block.Window(array, offset, (1,), (8,))


def escapes_its_loop(out, x):
    inside = []
    out.loop(2, [], lambda counter: inside.append(out.apply(Primitive.EXP, x)) or [])
    return out.apply(Primitive.ADD, x, inside[0])


def reads_what_it_wrote(out, x):
    out.emit(block.Store, [], window(1), x)
    return out.define(block.Load, FLOAT32, (8,), window(1), None)


def built(body):
    out = KernelBuilder()
    out.array("x", BFLOAT16), out.array("y", BFLOAT16, is_written=True)
    out.line = "\n  model.py:7"
    out.emit(block.Store, [], window(1), body(out, out.define(block.Load, FLOAT32, (8,), window(0), None)))
    return out.finish("f", 1)


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        (lambda out, x: out.apply(Primitive.ADD, x, out.constant(1, INT32)), "the operands' types differ"),
        (lambda out, x: out.apply(Primitive.INVERT, x), "invert does not take float32"),
        (lambda out, x: out.define(block.Cast, INT32, (8,), x), "the array holds bfloat16"),
        (lambda out, x: out.emit(block.Store, [], window(0), x) or x, "the array is read-only"),
        (
            lambda out, x: out.define(block.Load, FLOAT32, (8,), window(1, 8), None),
            "a written array is accessed at one",
        ),
        (escapes_its_loop, "an operand is not defined here"),
        (reads_what_it_wrote, "an array is read after it is written"),
    ],
)
def test_a_broken_rule_is_named_with_its_instruction_and_line(body, rule):
    with pytest.raises(at.CompileError, match=rf"f is malformed at `.+`: {rule}.*\n  model.py:7"):
        built(body)


def test_an_address_that_depends_on_data_cannot_be_split():
    def gather(out, x):
        largest = out.define(block.Reduce, FLOAT32, (1,), Primitive.MAXIMUM, x, 8)
        offset = out.define(block.Cast, INT64, (), out.define(block.Reshape, FLOAT32, (), largest))
        return out.define(block.Load, FLOAT32, (8,), window(0, offset), None)

    with pytest.raises(at.CompileError, match=r"cannot depend on data\n  model.py:7"):
        split(built(gather))
