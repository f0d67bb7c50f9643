"""Options that are given as NAME=VALUE."""

import contextlib
from collections.abc import Sequence
from typing import Any

import click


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
