"""`anytile synth`."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import click

from anytile._cli.kernels import dtype_option, open_kernel, shape_option, stand_in_inputs
from anytile._dtypes import DType
from anytile._graph.binding import identifier
from anytile.fpga._device import FpgaKernel

_EXAMPLES = """\b
Examples:
  anytile synth exp
  anytile synth vecadd --device fpga:ecp5-25k --lanes 4 -o vecadd
  anytile synth model.py:softmax --shape 16x384 --dtype float32 --json
"""


@click.command(epilog=_EXAMPLES)
@click.argument("what", metavar="KERNEL")
@click.option("--device", "spec", default="fpga:ecp5-85k", show_default=True, help="An ECP5 model.")
@click.option("--lanes", type=int, default=1, show_default=True, help="Elements a clock.")
@shape_option
@dtype_option(help="The element type.  [default: bfloat16]")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for sources, logs and bitstream.  [default: NAME-synth]",
)
@click.option("--force", is_flag=True, help="Replace files that anytile did not write, or that were edited.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def synth(
    what: str,
    spec: str,
    lanes: int,
    shapes: Sequence[str],
    dtype: DType | None,
    folder: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Take a kernel to an ECP5 bitstream, and print its area and clock.

    KERNEL is exp, vecadd or FILE.py:FUNCTION. Shapes matter only to biases, scalars, reductions and matmul.
    """
    if spec.partition(":")[0].strip().lower() != "fpga":
        raise click.BadParameter(f"{spec!r} is no FPGA; try fpga:ecp5-85k", param_hint="--device")
    with open_kernel(what, spec, kernel_option=[f"lanes={lanes}"]) as kernel:
        assert isinstance(kernel, FpgaKernel)
        inputs = stand_in_inputs(kernel, shapes or ["1024"], dtype)
        try:
            result = kernel.synthesize(
                *inputs, folder=folder or f"{identifier(kernel.name)}-synth", force=force
            )
        except FileExistsError as error:
            raise click.ClickException(str(error)) from None
    click.echo(json.dumps(dataclasses.asdict(result), default=str) if as_json else result)
