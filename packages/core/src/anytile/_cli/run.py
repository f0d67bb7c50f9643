import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from anytile._check_option import check_option
from anytile._cli.arrays import check_outputs, read_array, write_arrays
from anytile._cli.kernels import dtype_option, kernel_options, open_kernel
from anytile._dtypes import BFLOAT16, Array, DType, is_float, round_once
from anytile._ir.primitives import cast

_EXAMPLES = """\b
Examples:
  anytile run exp x.npy -o y.npy
  anytile run vecadd a.npy weights.safetensors:bias --device npu -o sum.safetensors
  anytile run model.py:scale x.npy 0.5 --dtype bfloat16 --device fpga --profile -o y.npy
  anytile run design.mlir x.npy --link kernel.cc --device npu -o y.npy
"""

_FILE = click.Path(dir_okay=False, path_type=Path)


# Unknown options are let through so that an input can be a negative number.
@click.command(epilog=_EXAMPLES, context_settings={"ignore_unknown_options": True})
@kernel_options
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("-o", "--output", "outputs", type=_FILE, multiple=True, help="A .npy or .safetensors file.")
@dtype_option(help="Convert the inputs to this element type.")
@check_option
@click.option("--profile", is_flag=True, help="Print where the time went.")
@click.option("--trace", type=_FILE, help="Write Chrome trace JSON, which Perfetto opens.")
@click.option("--force", is_flag=True, help="Replace a file that holds anything but a result or trace.")
def run(
    inputs: Sequence[str],
    outputs: Sequence[Path],
    dtype: DType | None,
    profile: bool,
    trace: Path | None,
    force: bool,
    **building: Any,
) -> None:
    """Run a kernel on files.

    KERNEL is exp, vecadd, FILE.py:FUNCTION, or a design for the device, such as FILE.mlir. An INPUT is
    FILE.npy, FILE.safetensors, FILE.safetensors:TENSOR or a number. Give -o once for each result, or one
    .safetensors file for all. If a function returns nothing, its results are the arguments that it changes.
    """
    for argument in (building["what"], *inputs):
        if argument.startswith("-") and _number(argument) is None:
            raise click.NoSuchOption(argument)
    if not (outputs or profile or trace):
        raise click.UsageError("Missing option '-o', as in -o result.npy.")
    check_outputs(outputs, trace, force=force)
    operands = [_operand(argument, dtype) for argument in inputs]

    with open_kernel(**building) as kernel:
        results, report = kernel.run_profiled(operands) if profile or trace else (kernel(*operands), None)
        if results is None:
            plan = kernel.specialise(kernel.operands(operands)).plan
            results = tuple(operands[position] for position in plan.updated)
    if outputs:
        write_arrays(outputs, [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])])
    if report and trace:
        report.save_trace(trace)
    if profile:
        click.echo(report)


def _number(argument: str) -> float | None:
    with contextlib.suppress(ValueError):
        whole = int(argument)
        return -0.0 if whole == 0 and "-" in argument else whole
    with contextlib.suppress(ValueError):
        return float(argument)
    return None


def _operand(argument: str, dtype: DType | None) -> Array | float:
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
