"""`--check`, for every command that runs kernels."""

import os

import click

from anytile._options import CHECK_VARIABLE


def _check_everything(context: click.Context, parameter: click.Parameter, wanted: bool) -> None:
    """Through the environment, so that it holds for each device that a script or a child opens."""
    if not wanted:
        return
    before = os.environ.get(CHECK_VARIABLE, "")
    os.environ[CHECK_VARIABLE] = "all"
    context.call_on_close(lambda: os.environ.update({CHECK_VARIABLE: before}))


check_option = click.option(
    "--check",
    is_flag=True,
    expose_value=False,
    callback=_check_everything,
    help="Add the simulator's slow checks, such as those for races.",
)
