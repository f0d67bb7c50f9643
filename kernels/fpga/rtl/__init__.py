"""Floating-point operators in Amaranth. Each takes operands on every clock, and is one Verilog module."""

from collections.abc import Callable
from functools import cache, partial

from . import add, arithmetic, compare, elementary, exp, floats
from .floats import BF16, F32, F56
from .pipeline import Operator, Pipeline, Value

# name: (what it computes, its description, the widths of its operands)
OPERATORS: dict[str, tuple[str, Callable[[Pipeline], Value], tuple[int, ...]]] = {
    "bf16_add": ("a + b, correctly rounded", partial(add.add, format=BF16), (16, 16)),
    "bf16_exp": ("exp(a), correctly rounded", exp.exp_bf16, (16,)),
    "f32_add": ("a + b, correctly rounded", partial(add.add, format=F32), (32, 32)),
    "f56_add": ("a + b, with 47 bits of fraction", partial(add.add, format=F56), (56, 56)),
    "f32_multiply": ("a * b, correctly rounded", arithmetic.multiply, (32, 32)),
    "f32_divide": ("a / b, correctly rounded", arithmetic.divide, (32, 32)),
    "f32_sqrt": ("sqrt(a), correctly rounded", arithmetic.sqrt, (32,)),
    "f32_exp": ("exp(a), within 1 ULP", elementary.exp, (32,)),
    "f32_log": ("log(a), within 1 ULP", elementary.log, (32,)),
    "f32_less": ("a < b", compare.less, (32, 32)),
    "f32_less_equal": ("a <= b", compare.less_equal, (32, 32)),
    "f32_equal": ("a == b", compare.equal, (32, 32)),
    "f32_minimum": ("the lesser of a and b, or NaN if either is", compare.minimum, (32, 32)),
    "f32_maximum": ("the greater of a and b, or NaN if either is", compare.maximum, (32, 32)),
    "f32_to_bf16": ("a, rounded to the nearest bf16", floats.to_bf16, (32,)),
    "f56_to_f32": ("a, rounded to the nearest float32", floats.f56_to_f32, (56,)),
}


@cache
def operator(name: str) -> Operator:
    return Operator(name, *OPERATORS[name])
