import contextlib
import logging
import shutil
import sys
from collections.abc import Iterator

import click
import numpy as np

import anytile as at
from anytile._cli.devices import default_specs
from anytile._command_options import check_option
from anytile._dtypes import BFLOAT16

_ERASE_LINE = "\r\x1b[K"


@click.command(epilog="\b\nExample:\n  anytile demo")
@check_option
def demo() -> None:
    """Run exp and vecadd on every installed device, and check them."""
    from anytile.testing import assert_ulp, reference  # it would slow the start of every command

    x = np.linspace(-8, 8, 2**16).astype(BFLOAT16)
    y = np.random.default_rng(0).uniform(-8, 8, x.size).astype(BFLOAT16)

    outcomes = []
    for spec in default_specs():
        try:
            with _showing_waits(spec), at.device(spec) as device:
                for name, inputs in (("exp", [x]), ("vecadd", [x, y])):
                    assert_ulp(device.kernel(name)(*inputs), reference(name, *inputs))
                outcome = "ok"
                detail = f"exp and vecadd of {x.size:,} bf16 values are correctly rounded ({device.runtime})"
        except at.DeviceUnavailable as error:
            outcome, detail = "skipped", str(error)
        except (at.AnytileError, AssertionError) as error:
            outcome, detail = "FAILED", str(error)
        outcomes.append(outcome)
        colour = {"ok": "green", "skipped": "yellow", "FAILED": "red"}[outcome]
        click.echo(f"{spec:<22}{click.style(f'{outcome:<9}', colour)}{detail}")
    if "FAILED" in outcomes:
        raise at.AnytileError("a device failed")
    if "ok" not in outcomes:
        raise at.DeviceUnavailable("no device could be opened")


@contextlib.contextmanager
def _showing_waits(spec: str) -> Iterator[None]:
    """On a terminal, the device's line says what it is waiting for, until its result takes its place."""
    if not sys.stderr.isatty():
        yield
        return

    def show(record: logging.LogRecord) -> bool:
        line = f"{spec:<22}{record.getMessage().removeprefix('anytile: ')}"
        click.echo(_ERASE_LINE + line[: shutil.get_terminal_size().columns - 1], nl=False, err=True)
        return False

    logger = logging.getLogger("anytile")
    logger.addFilter(show)
    try:
        yield
    finally:
        logger.removeFilter(show)
        click.echo(_ERASE_LINE, nl=False, err=True)
