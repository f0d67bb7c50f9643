import os
import pkgutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import FrameType

import click

from anytile._cli.settings import settings
from anytile._command_options import check_option, profile_options
from anytile._errors import DeviceUnavailable
from anytile._registry import resolve

_EXAMPLES = """\b
Examples:
  anytile sdk npu:npu2 -- make run
  anytile sdk tenstorrent -- g++ -std=c++20 host.cpp -ltt_metal -o host
  anytile sdk tenstorrent --profile -- ./host
"""
_NOT_FOUND, _NOT_EXECUTABLE, _SIGNALLED = 127, 126, 128  # a shell's statuses


@click.command(epilog=_EXAMPLES)
@click.argument("spec")
@click.argument("command", nargs=-1, required=True)
@click.option("--device-option", multiple=True, metavar="NAME=VALUE", help="As in timeout=60.")
@check_option
@profile_options("Print a report for each launch.")
def sdk(spec: str, command: Sequence[str], device_option: Sequence[str], profile: bool) -> None:
    """Run a command with a vendor's SDK, simulated.

    For COMMAND alone, the vendor's tools, headers and libraries are anytile's, and its card is the simulator.
    Put -- before COMMAND. Its status is passed on.
    """
    vendor, request = resolve(spec, **settings(device_option))
    if vendor.sdk is None:
        raise DeviceUnavailable(f"{request.name} has no SDK to simulate; run the command by itself")
    if request.runtime != (default := vendor.models[request.model][0]):
        raise click.ClickException(f"the simulated SDK always has runtime={default}; leave that option out")
    with pkgutil.resolve_name(vendor.sdk)(request, profile=profile) as variables:
        status = _run(command, {**os.environ, **{name: _value(name, variables) for name in variables}})
    click.get_current_context().exit(status)


def _value(name: str, variables: Mapping[str, str | Sequence[Path]]) -> str:
    given = variables[name]
    if isinstance(given, str):
        return given
    for folder in given:
        if os.pathsep in str(folder):
            raise click.ClickException(
                f"{name} cannot list {folder}, which has a {os.pathsep!r} in its path; "
                "keep anytile and ANYTILE_CACHE_DIR in folders without one"
            )
    # An empty entry would stand for the current folder.
    return os.pathsep.join([*map(str, given), *filter(None, [os.environ.get(name)])])


def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)  # make's job server needs its own
    except OSError as error:
        click.echo(f"Error: cannot run {command[0]}: {error.strerror}", err=True)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE

    def pass_on(number: int, frame: FrameType | None) -> None:
        child.send_signal(number)

    # A terminal sends the command its own Ctrl-C, and the command decides whether that ends it.
    handlers = dict.fromkeys((signal.SIGINT, signal.SIGQUIT), signal.SIG_IGN)
    earlier = {
        number: signal.signal(number, handlers.get(number, pass_on))
        for number in (*handlers, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        status = child.wait()
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
    if status >= 0:
        return status
    if -status not in (*earlier, signal.SIGPIPE):
        click.echo(f"{command[0]}: {signal.strsignal(-status)}", err=True)
    return _SIGNALLED - status
