"""Options that several commands have."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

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


def settings(pairs: Sequence[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        name, sign, text = pair.partition("=")
        if not sign:
            raise click.UsageError(f"An option is NAME=VALUE, not {pair!r}.")
        settings[name] = text
        for number in (float, int):
            with contextlib.suppress(ValueError):
                settings[name] = number(text)
    return settings
