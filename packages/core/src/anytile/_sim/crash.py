"""Turns a dead worker's last words (see cpp/engine/supervision.hpp), and places in code, into text."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from anytile._jit import resource, within_entry

_PLACE_IN_CODE = re.compile("\x01([^\x02]*)\x02([\\d ]+)\x02([^\x03]*)\x03")  # see cpp/engine/sites.cpp


def with_source_lines(message: str) -> str:
    def line(place: re.Match[str]) -> str:
        frames = [field for offset in place[2].split() for field in (place[1], offset)]
        return source_line(frames) or place[3] or "an unknown line"

    return _PLACE_IN_CODE.sub(line, message)


def explain_death(last_words: bytes, status: int | None, timeout: float) -> str:
    fields = last_words.rstrip(b"\0").split(b"\0")
    cause, actor, col, row, file, line = (
        field.decode(errors="replace") for field in (fields + [b""] * 6)[:6]
    )
    frames = list(map(os.fsdecode, fields[6:]))
    if not cause:
        how = f"was killed ({signal.strsignal(-status)})" if status and status < 0 else f"ended ({status})"
        return f"the process that runs the kernel {how}; if memory ran out, try a smaller input"
    if cause == "timeout":
        cause = (
            f"timed out: it made no progress for {timeout:g} s; look for a loop that never ends, "
            "or open the device with a larger timeout="
        )
    who = actor or "the kernel"
    if actor and int(col) >= 0 and f"({col}, {row})" not in actor:
        who += f" at ({col}, {row})"
    if exact := source_line(frames):
        return f"{who} {cause}\n  at {exact}"
    last_seen = f"\n  last seen at {file}:{line}" if file and line != "0" else ""
    return f"{who} {cause}{last_seen}"


def source_line(frames: Sequence[str]) -> str | None:
    """The innermost line of the user's own in a stack of libraries and offsets, if it has line tables."""
    if not shutil.which("addr2line"):
        return None
    headers = [resource("include"), *resource("include").parent.glob("*/include")]
    for library, offset in zip(frames[::2], frames[1::2], strict=False):
        if within_entry(library) is None:
            continue
        command = ["addr2line", "--inlines", "--exe", library, hex(int(offset))]
        listing = subprocess.run(command, capture_output=True, check=False).stdout.decode(errors="replace")
        for path, line in re.findall(r"^(.+):([1-9]\d*)", listing, re.MULTILINE):
            if source := within_entry(path):
                return f"{source}:{line}"
            if not path.startswith("/usr/") and not any(Path(path).is_relative_to(h) for h in headers):
                return f"{path}:{line}"
    return None
