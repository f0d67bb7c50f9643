import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import click

from anytile._command_options import check_option
from anytile._errors import DeviceUnavailable
from anytile._options import CHECK_VARIABLE, checks_all

_EXAMPLES = """\b
Examples:
  anytile debug -- python app.py
  anytile debug -ex "break reader.cpp:12" -ex run -ex "info locals" -ex actors -- pytest -k matmul
  anytile debug --check -- anytile sdk npu -- make run
"""
_STARTS = re.compile(r"\s*(r|run|starti?)\b")
_PREPARES = re.compile(r"\s*([tr]?b(r|reak)?|catch|condition|dprintf|handle|ignore|set|skip|source)\b")


@click.command(epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option("-ex", "--ex", "commands", multiple=True, metavar="GDB_COMMAND", help="For gdb to execute.")
@check_option
@click.option("--launch-json", is_flag=True, help="Print a launch configuration for VS Code instead.")
@click.argument("command", nargs=-1, required=True)
def debug(commands: Sequence[str], launch_json: bool, command: Sequence[str]) -> None:
    """Run a command with its simulated kernels under gdb.

    Set breakpoints on the kernels' own lines, and type `run`. A fault or a hang stops at its place, and
    `actors` lists what each actor waits for. With -ex and no `run`, it starts once the breakpoints are set.
    """
    inferior = [sys.executable, "-P", "-m", "anytile._debug.inferior", *command]
    setup = [f"source {script}" for script in _scripts()]
    if launch_json:
        click.echo(json.dumps(_launch_configuration(inferior, [*setup, *commands]), indent=2))
        return
    if not shutil.which(command[0]):
        raise click.BadParameter(f"there is no program {command[0]!r}", param_hint="COMMAND")
    if not (gdb := shutil.which("gdb")):
        raise DeviceUnavailable(
            "anytile debug needs gdb; install it (on Debian or Ubuntu: sudo apt install gdb)"
        )
    words = [word for each in [*setup, *_with_run(commands)] for word in ("-ex", each)]
    # Python's own extension is of no use here, and gdb would warn at length that it does not trust it.
    options = "--quiet", "--return-child-result", "-iex", "set auto-load python-scripts off"
    os.execv(gdb, [gdb, *options, *words, "--args", *inferior])


def _with_run(commands: Sequence[str]) -> list[str]:
    if not commands or any(map(_STARTS.match, commands)):
        return list(commands)
    first = next((n for n, each in enumerate(commands) if not _PREPARES.match(each)), len(commands))
    rest = list(commands[first:])
    return [*commands[:first], "run", *rest[rest[:1] in (["c"], ["continue"]) :]]


def _scripts() -> list[str]:
    """Core's, and the `_gdb.py` that a vendor has beside the module of its entry point."""
    packages = [entry.module.rpartition(".")[0] for entry in entry_points(group="anytile.devices")]
    modules = ["anytile._debug.in_gdb", *(f"{package}._gdb" for package in packages if package)]
    return [spec.origin for spec in map(find_spec, modules) if spec and spec.origin]


def _launch_configuration(inferior: Sequence[str], setup: Sequence[str]) -> dict[str, object]:
    configuration = {
        "name": "anytile: kernels",
        "type": "cppdbg",
        "request": "launch",
        "MIMode": "gdb",
        "program": inferior[0],
        "args": inferior[1:],
        "cwd": str(Path.cwd()),
        "environment": [{"name": CHECK_VARIABLE, "value": "all" if checks_all() else "default"}],
        "setupCommands": [{"text": text} for text in ("-enable-pretty-printing", *setup)],
    }
    return {"version": "0.2.0", "configurations": [configuration]}
