"""Which of NumPy's and SciPy's names can be traced. Importing this fills the tracer's tables."""

from functools import partial

import numpy as np

from anytile._ir.primitives import Primitive
from anytile._trace import axes, elementwise
from anytile._trace.elementwise import apply, logical
from anytile._trace.tracer import FUNCTIONS, METHODS, REWRITES, UFUNCS

UFUNCS.update(
    {
        primitive.value: partial(apply, primitive)
        for primitive in Primitive
        if primitive is not Primitive.WHERE
    },
    absolute=elementwise.absolute,
    exp=elementwise.exp,
    reciprocal=elementwise.reciprocal,
    power=elementwise.power,
    square=elementwise.square,
    positive=elementwise.positive,
    fabs=lambda x: np.absolute(x * 1.0),
    greater=lambda a, b: apply(Primitive.LESS, b, a),
    greater_equal=lambda a, b: apply(Primitive.LESS_EQUAL, b, a),
    not_equal=lambda a, b: apply(Primitive.INVERT, apply(Primitive.EQUAL, a, b)),
    logical_and=partial(logical, Primitive.BITWISE_AND),
    logical_or=partial(logical, Primitive.BITWISE_OR),
    logical_xor=partial(logical, Primitive.BITWISE_XOR),
    logical_not=partial(logical, Primitive.INVERT),
    clip=elementwise.clip,
    matmul=axes.matmul,
)

FUNCTIONS.update(
    dict.fromkeys(("sum", "add.reduce"), axes.total)
    | dict.fromkeys(("max", "amax", "maximum.reduce"), partial(axes.extreme, Primitive.MAXIMUM))
    | dict.fromkeys(("min", "amin", "minimum.reduce"), partial(axes.extreme, Primitive.MINIMUM)),
    mean=axes.mean,
    var=partial(axes.dispersion, False),
    std=partial(axes.dispersion, True),
    getitem=axes.getitem,
    transpose=axes.transpose,
    swapaxes=axes.swapaxes,
    matrix_transpose=axes.matrix_transpose,
    expand_dims=axes.expand_dims,
    squeeze=axes.squeeze,
    shape=lambda x: x._shape,
    ndim=lambda x: len(x._shape),
    size=axes.size,
    where=elementwise.where,
    clip=elementwise.clip,
    astype=elementwise.astype,
    copy=elementwise.copy,
    empty_like=lambda x, dtype=None: elementwise.full_like(x, 0, dtype),
    zeros_like=lambda x, dtype=None: elementwise.full_like(x, 0, dtype),
    ones_like=lambda x, dtype=None: elementwise.full_like(x, 1, dtype),
    full_like=elementwise.full_like,
)

METHODS.update(
    ("astype", "clip", "copy", "max", "mean", "min", "squeeze", "std", "sum", "swapaxes", "transpose", "var")
)

REWRITES.update(
    exp2="np.exp(x * math.log(2))",
    log2="np.log(x) / math.log(2)",
    log10="np.log(x) / math.log(10)",
    log1p="np.log(1 + x), which is less accurate near 0",
    expm1="np.exp(x) - 1, which is less accurate near 0",
    sign="np.where(x > 0, 1, np.where(x < 0, -1, x))",
    isnan="x != x",
    hypot="np.sqrt(a * a + b * b), which overflows sooner",
    fmax="np.where((a > b) | (b != b), a, b)",
    fmin="np.where((a < b) | (b != b), a, b)",
    dot="a @ b, if they have one or two axes",
)
