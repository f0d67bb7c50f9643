"""The options of every command that runs kernels.

They work through the environment, so that they hold for each device that a script or a child opens.
"""

import os
from collections.abc import Callable

import click

from anytile._options import CHECK_VARIABLE, JSON_VARIABLE

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _flag(name: str, variable: str, value: str, help: str) -> _Decorator:
    def set_variable(context: click.Context, parameter: click.Parameter, wanted: bool) -> None:
        context.meta[name] = wanted
        if wanted:
            before = os.environ.get(variable, "")
            os.environ[variable] = value
            context.call_on_close(lambda: os.environ.update({variable: before}))

    return click.option(
        name, is_flag=True, is_eager=True, expose_value=False, callback=set_variable, help=help
    )


check_option = _flag(
    "--check", CHECK_VARIABLE, "all", "Add the simulator's slow checks, such as those for races."
)


def profile_options(help: str) -> _Decorator:
    """`--profile`, and `--json`, which implies it. The command prints each report's `report_text`."""
    as_json = _flag("--json", JSON_VARIABLE, "1", "As --profile, with each report as a line of JSON.")
    profile = click.option(
        "--profile", is_flag=True, callback=lambda context, _, on: on or context.meta["--json"], help=help
    )
    return lambda command: profile(as_json(command))
