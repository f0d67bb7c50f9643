"""`anytile iron`."""

import gc
import runpy
import sys
from pathlib import Path

import click

from anytile import DeviceUnavailable
from anytile.backend.build import read_source
from anytile.backend.cli import check_option, profile_options
from anytile.backend.support import missing_extra

_EXAMPLES = """\b
Examples:
  anytile iron design.py > aie.mlir
  anytile iron --device npu:npu2 --profile design.py --size 4096
"""


@click.command(epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option("--device", metavar="SPEC", help="The NPU that runs its designs. [default: the one each names]")
@click.option("--runtime", type=click.Choice(["sim", "vendor"], case_sensitive=False), help="[default: sim]")
@profile_options("Report on the last launch of each design.")
@check_option
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", metavar="[ARG]...", nargs=-1, type=click.UNPROCESSED)
def iron(
    device: str | None, runtime: str | None, profile: bool, script: Path, arguments: tuple[str, ...]
) -> None:
    """Run a script written for AMD's IRON.

    Its imports of aie.iron, aie.helpers and aie.utils get anytile's. Everything after SCRIPT goes to it.
    """
    if reason := missing_extra("npu", "xdsl"):
        raise DeviceUnavailable(f"anytile iron: {reason}")
    read_source(script)  # Python's own message for UTF-16 does not name the cause
    # What is imported next lives for ever, and sweeping it costs a good part of a short script's time.
    gc.disable()
    from anytile.backend.sim import prestarted, report_text

    if runtime != "vendor":
        click.get_current_context().with_resource(prestarted())  # boots while xDSL is imported
    from anytile.npu.iron import install
    from anytile.npu.iron._host import HOST

    gc.freeze()
    gc.enable()
    before = sys.argv, sys.path, HOST.default, HOST.runtime
    sys.argv, sys.path = [str(script), *arguments], [str(script.resolve().parent), *sys.path]
    HOST.default, HOST.runtime, HOST.reports = device, runtime, {}
    try:
        install()
        runpy.run_path(str(script.absolute()), run_name="__main__")
    finally:
        sys.argv, sys.path, HOST.default, HOST.runtime = before
        if profile:
            sys.stdout.flush()
            for report in HOST.reports.values():
                click.echo(report_text(report))
            if not HOST.reports:
                click.echo("--profile: the script launched no iron.jit design", err=True)
