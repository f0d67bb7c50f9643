"""The `anytile` command. Vendors add subcommands through the `anytile.commands` entry points."""

import pkgutil
import traceback
from importlib.metadata import entry_points
from pathlib import Path
from types import FrameType
from typing import Any

import click

from anytile._caller import is_library
from anytile._errors import AnytileError, DeviceUnavailable

# Each is imported only if it is wanted.
_OWN = ("cache", "compare", "debug", "demo", "devices", "export", "run", "sdk")
_EXAMPLES = """\b
Examples:
  anytile demo
  anytile devices npu:npu2
  anytile run exp x.npy --device tenstorrent -o y.npy
  anytile compare model.py:swiglu x.npy y.npy
  anytile export model.py:swiglu --device fpga --shape 4096 -o project

The status is 1 for a wrong kernel, 2 for a bad argument, and 3 for a missing device, SDK or tool.
"""


class _BadArgument(click.ClickException):
    exit_code = 2


class _Unavailable(click.ClickException):
    exit_code = 3


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_OWN, *self.commands, *entry_points(group="anytile.commands").names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _OWN:
            self.add_command(pkgutil.resolve_name(f"{__name__}.{cmd_name}:{cmd_name}"))
        elif cmd_name not in self.commands:
            for entry in entry_points(group="anytile.commands", name=cmd_name):
                self.add_command(entry.load(), cmd_name)
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.UsageError, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except click.ClickException as error:  # a command's own refusal of what it was given
            raise _BadArgument(error.message) from error
        except Exception as error:
            if ctx.params["show_traceback"]:
                raise
            raise _kind(error)(_describe(error)) from error


def _users_frames(error: Exception) -> list[tuple[FrameType, int]]:
    return [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if not is_library(frame)]


def _kind(error: Exception) -> type[click.ClickException]:
    if isinstance(error, DeviceUnavailable):
        return _Unavailable
    is_refusal = isinstance(error, OSError | TypeError | ValueError) and not _users_frames(error)
    return _BadArgument if is_refusal else click.ClickException


def _describe(error: Exception) -> str:
    """One message. An error from the user's own Python gets its type and line."""
    if isinstance(error, AnytileError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {error.msg}"
    if frames := _users_frames(error):
        frame, line = frames[-1]
        return f"{Path(frame.f_code.co_filename)}:{line}: {type(error).__name__}: {error}"
    return str(error) if isinstance(error, TypeError | ValueError) else f"{type(error).__name__}: {error}"


@click.group(
    "anytile",
    cls=_Commands,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="anytile", message="anytile %(version)s")
@click.option("--traceback", "show_traceback", is_flag=True, help="Show Python's traceback for an error.")
def main(show_traceback: bool) -> None:
    """Run kernels on AMD NPUs, Tenstorrent chips, FPGAs and the CPU."""
