"""`anytile synth` and `anytile hls`."""

import contextlib
import dataclasses
import json
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import click

from anytile.backend.cli import (
    check_option,
    dtype_option,
    open_kernel,
    profile_options,
    shape_option,
    stand_in_inputs,
)
from anytile.backend.dtypes import DType
from anytile.backend.ir import identifier
from anytile.fpga._device import FpgaKernel

_SYNTH_EXAMPLES = """\b
Examples:
  anytile synth exp
  anytile synth vecadd --device fpga:ecp5-25k --lanes 4 -o vecadd
  anytile synth exp --device fpga:ulx3s --device-option part=12k
  anytile synth model.py:softmax --shape 16x384 --dtype float32 --json
"""


@click.command(epilog=_SYNTH_EXAMPLES)
@click.argument("what", metavar="KERNEL")
@click.option("--device", "spec", default="fpga:ecp5-85k", show_default=True, help="An ECP5, or fpga:ulx3s.")
@click.option(
    "--device-option", multiple=True, metavar="NAME=VALUE", help="For anytile.device, as in part=12k."
)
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
    device_option: Sequence[str],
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
    with open_kernel(what, spec, device_option=device_option, kernel_option=[f"lanes={lanes}"]) as kernel:
        assert isinstance(kernel, FpgaKernel)
        inputs = stand_in_inputs(kernel, shapes or ["1024"], dtype)
        try:
            result = kernel.synthesize(
                *inputs, folder=folder or f"{identifier(kernel.name)}-synth", force=force
            )
        except FileExistsError as error:
            raise click.ClickException(str(error)) from None
    click.echo(json.dumps(dataclasses.asdict(result), default=str) if as_json else result)


_HLS_EXAMPLES = """\b
Examples:
  anytile hls top.cpp top_test.cpp --top top
  anytile hls src/*.cpp test.cpp --top filter -I include -D WIDTH=640 --profile -- frame.bin
  anytile hls top.cpp top_test.cpp --top top --depths > depths.json
"""


class _WithArguments(click.Command):
    """Keeps what follows `--` apart from the files, which click would add it to."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["arguments"] = args[end + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ARG...]"]


@click.command(cls=_WithArguments, epilog=_HLS_EXAMPLES)
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@click.option("--top", required=True, metavar="NAME", help="The function that becomes hardware.")
@click.option(
    "-I",
    "include_dirs",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A header folder.",
)
@click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="A macro.")
@click.option(
    "--std", "standard", type=click.Choice(["c++14", "c++17", "c++20"]), default="c++14", show_default=True
)
@check_option
@profile_options("Report modelled cycles, and how full each FIFO got.")
@click.option("--depths", is_flag=True, help="Print the least FIFO depths that finish, as JSON.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=30.0,
    show_default=True,
    help="The seconds that it may go without using a stream or calling the top function.",
)
def hls(
    files: Sequence[Path],
    top: str,
    include_dirs: Sequence[Path],
    defines: Sequence[str],
    standard: str,
    profile: bool,
    depths: bool,
    timeout: float,
    arguments: Sequence[str],
) -> None:
    """Run a Vitis HLS design's testbench, with its dataflow regions concurrent.

    The FILEs are the design's sources and the testbench's. Its main gets the ARGs, and gives the status.
    """
    from anytile.backend.sim import report_text
    from anytile.fpga._simulator.hls.build import Project
    from anytile.fpga._testbench import Testbench

    macros = {name: value if sign else "1" for name, sign, value in (text.partition("=") for text in defines)}
    project = Project.checked(files, top, include_dirs, macros, standard)
    # With --depths, only the JSON goes to stdout.
    output = contextlib.redirect_stdout(sys.stderr if depths else sys.stdout)
    with (
        contextlib.closing(Testbench(project, arguments, timeout)) as testbench,
        warnings.catch_warnings(),
        output,
    ):
        warnings.simplefilter("always", RuntimeWarning)
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        least = testbench.least_depths() if depths else None
        status, report = testbench.run(least, profile=profile)
        if report:
            click.echo(report_text(report))
    if least is not None:
        click.echo(json.dumps(least))
    sys.exit(status)
