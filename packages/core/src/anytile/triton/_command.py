"""`anytile triton`."""

import runpy
import sys
from pathlib import Path

import click

from anytile._command_options import check_option, profile_options
from anytile._jit import read_source
from anytile._report import report_text

_EXAMPLES = """\b
Examples:
  anytile triton softmax.py
  anytile triton --device npu:npu2 --profile matmul.py --size 512
"""


@click.command(epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option("--device", metavar="SPEC", default="cpu", show_default=True, help="Where its kernels run.")
@check_option
@profile_options("Report on the last launch of each kernel.")
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", metavar="[ARG]...", nargs=-1, type=click.UNPROCESSED)
def triton(device: str, profile: bool, script: Path, arguments: tuple[str, ...]) -> None:
    """Run a script that launches Triton kernels on tensors in host memory.

    Everything after SCRIPT goes to it.
    """
    from anytile.triton import use

    read_source(script)  # Python's own message for UTF-16 does not name the cause
    with use(device, profile=profile) as run:
        before = sys.argv, sys.path
        sys.argv, sys.path = [str(script), *arguments], [str(script.resolve().parent), *sys.path]
        try:
            runpy.run_path(str(script.absolute()), run_name="__main__")
        finally:
            sys.argv, sys.path = before
            sys.stdout.flush()
            for report in {report.title: report for report in run.reports}.values():
                click.echo(report_text(report))
            if profile and not run.reports:
                click.echo("--profile: the script launched no Triton kernel", err=True)
