"""The INPUT arguments: files of arrays, and numbers."""

import contextlib
from collections.abc import Sequence

import click
import numpy as np

from anytile._cli.arrays import read_array
from anytile._dtypes import BFLOAT16, Array, DType, is_float, round_once
from anytile._ir.primitives import cast

# Unknown options are let through so that an input can be a negative number.
TAKES_NUMBERS = {"ignore_unknown_options": True}


def refuse_unknown_options(arguments: Sequence[str]) -> None:
    for argument in arguments:
        if argument.startswith("-") and _number(argument) is None:
            raise click.NoSuchOption(argument)


def _number(argument: str) -> float | None:
    with contextlib.suppress(ValueError):
        whole = int(argument)
        return -0.0 if whole == 0 and "-" in argument else whole
    with contextlib.suppress(ValueError):
        return float(argument)
    return None


def read_operand(argument: str, dtype: DType | None) -> Array | float:
    if (number := _number(argument)) is not None:
        return number
    array = read_array(argument)
    if array.dtype.kind not in "biuf" and array.dtype != BFLOAT16:
        raise click.ClickException(f"{argument} holds {array.dtype}, and kernels take real numbers")
    if dtype is None or array.dtype == dtype:
        if array.dtype.name == "float64":
            raise click.ClickException(
                f"{argument} holds float64, which no kernel takes; pass --dtype bfloat16 or --dtype float32 "
                "to convert"
            )
        return array
    if is_float(dtype):
        return round_once(array, dtype)
    if not np.array_equal(converted := cast(array, dtype), array):
        raise click.ClickException(f"{argument} has values that {dtype} cannot hold; choose another --dtype")
    return converted
