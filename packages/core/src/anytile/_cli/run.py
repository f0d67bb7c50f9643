from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from anytile._cli.arrays import check_outputs, write_arrays
from anytile._cli.kernels import dtype_option, kernel_options, open_kernel
from anytile._cli.operands import TAKES_NUMBERS, read_operand, refuse_unknown_options
from anytile._command_options import check_option, profile_options
from anytile._dtypes import DType
from anytile._report import report_text

_EXAMPLES = """\b
Examples:
  anytile run exp x.npy -o y.npy
  anytile run vecadd a.npy weights.safetensors:bias --device npu -o sum.safetensors
  anytile run model.py:scale x.npy 0.5 --dtype bfloat16 --device fpga --profile -o y.npy
  anytile run design.mlir x.npy --link kernel.cc --device npu -o y.npy
"""

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(epilog=_EXAMPLES, context_settings=TAKES_NUMBERS)
@kernel_options
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("-o", "--output", "outputs", type=_FILE, multiple=True, help="A .npy or .safetensors file.")
@dtype_option(help="Convert the inputs to this element type.")
@check_option
@profile_options("Print where the time went.")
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
    refuse_unknown_options([building["what"], *inputs])
    if not (outputs or profile or trace):
        raise click.UsageError("Missing option '-o', as in -o result.npy.")
    check_outputs(outputs, trace, force=force)
    operands = [read_operand(argument, dtype) for argument in inputs]

    with open_kernel(**building) as kernel:
        results, report = kernel.run_profiled(operands) if profile or trace else (kernel(*operands), None)
        if results is None:
            plan = kernel.specialise(kernel.operands(operands)).plan
            results = tuple(operands[position] for position in plan.updated)
    if outputs:
        write_arrays(outputs, [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])])
    if report and trace:
        report.save_trace(trace)
    if report and profile:
        click.echo(report_text(report))
