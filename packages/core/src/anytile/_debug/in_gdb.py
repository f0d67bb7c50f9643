"""gdb reads this, with a Python of its own that cannot import anytile. See cpp/engine/debugger.cpp."""

import struct
from pathlib import Path
from typing import Any

import gdb

SETTINGS = (
    "set breakpoint pending on",
    "set confirm off",
    "set pagination off",
    "set print inferior-events off",
    "set print thread-events off",
    "set print elements 1024",
    "handle SIGALRM stop print pass",
    "handle SIGPIPE nostop noprint pass",
    "skip -gfile /usr/include/*",
)
_STOP = "anytile_stop"
_TIMED_OUT = "The kernel timed out: it made no progress, and is here."

_installations: set[Path] = set()


class Actors(gdb.Command):  # type: ignore[misc]
    """List every actor of the launch, and what it waits for. A star marks the one that gdb is in."""

    def __init__(self) -> None:
        super().__init__("actors", gdb.COMMAND_STATUS)

    def invoke(self, argument: str, from_tty: bool) -> None:
        listing = gdb.selected_thread() and _text("(const char*) anytile_actors()")
        if not listing:
            raise gdb.GdbError("No launch is running.")
        gdb.write(listing)


class BFloat16:
    def __init__(self, value: Any) -> None:
        self._bits = int(value[value.type.strip_typedefs().fields()[0]])

    def to_string(self) -> str:
        return f"{struct.unpack('f', struct.pack('I', self._bits << 16))[0]:g}"


def _find_printer(value: Any) -> BFloat16 | None:
    kind = value.type.strip_typedefs()
    is_bfloat16 = (kind.tag or "").rpartition("::")[2].lower() == "bfloat16" and kind.sizeof == 2
    return BFloat16(value) if is_bfloat16 else None


def _text(expression: str) -> str:
    return str(gdb.parse_and_eval(expression).string("utf-8", "replace"))


def _is_users(frame: Any) -> bool:
    source = frame.find_sal().symtab
    if not source or not Path(source.objfile.filename).with_name("manifest.json").exists():
        return False  # it is not from the cache of compiled kernels
    path = Path(source.fullname())
    return not path.name.startswith("anytile") and not {Path("/usr"), *_installations} & {*path.parents}


def _on_new_library(event: Any) -> None:
    path = Path(event.new_objfile.filename)
    if path.name == "libanytile_engine.so" and (folder := path.parent.resolve()) not in _installations:
        _installations.add(folder)
        gdb.Breakpoint(function=_STOP, internal=True).silent = True
        for headers in {header.parent for header in folder.glob("**/include/**/*.h*")}:
            gdb.execute(f'skip -gfile "{headers}/*"', to_string=True)


def _on_stop(event: Any) -> None:
    """Says why a fault or a hang stopped here, and goes up from the simulator's frames to the kernel's."""
    if isinstance(event, gdb.BreakpointEvent) and gdb.newest_frame().name() == _STOP:
        gdb.write(f"\n{_text('*(const char**) &anytile_stop_reason')}\n\n")
    elif not isinstance(event, gdb.SignalEvent):
        return
    elif event.stop_signal == "SIGALRM":
        gdb.write(f"{_TIMED_OUT}\n")
    frame = gdb.newest_frame()
    while frame and not _is_users(frame):
        frame = frame.older()
    if frame and frame != gdb.newest_frame():
        frame.select()
        gdb.execute("frame")


for setting in SETTINGS:
    gdb.execute(setting, to_string=True)
Actors()
gdb.pretty_printers.append(_find_printer)
gdb.events.new_objfile.connect(_on_new_library)
gdb.events.stop.connect(_on_stop)
