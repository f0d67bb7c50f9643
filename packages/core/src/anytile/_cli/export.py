from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from anytile._backend.traced import TracedKernel
from anytile._cli.kernels import dtype_option, kernel_options, open_kernel, shape_option, stand_in_inputs
from anytile._dtypes import DType
from anytile._export import host_files
from anytile._files import write_project

_EXAMPLES = """\b
Examples:
  anytile export exp --device npu --shape 65536 -o exp-npu
  anytile export model.py:affine --device fpga:u250 --shape 128x384 --shape scalar --shape 384 -o affine
"""


@click.command(epilog=_EXAMPLES)
@kernel_options
@shape_option
@dtype_option(help="The element type.  [default: bfloat16]")
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder.",
)
@click.option("--force", is_flag=True, help="Replace files that differ.")
def export(shapes: Sequence[str], dtype: DType | None, folder: Path, force: bool, **building: Any) -> None:
    """Write a project for the vendor's own tools.

    KERNEL is exp, vecadd, FILE.py:FUNCTION, or a design for the device, such as FILE.mlir. The project
    of a function runs by itself: `make && python run.py INPUT... -o RESULT.npy`.
    """
    with open_kernel(**building) as kernel:
        inputs = stand_in_inputs(kernel, shapes, dtype)
        sources = kernel.sources(*inputs)
        if isinstance(kernel, TracedKernel):
            sources |= host_files(kernel.schedule(*inputs), kernel.specs(kernel.operands(inputs)))
    for path in write_project(folder, sources, force=force):
        click.echo(click.format_filename(path))
