"""Finds the user's line, for messages."""

import linecache
import sys
from types import FrameType
from typing import Any

_LIBRARIES = frozenset({"anytile", "click", "numpy", "scipy", "torch", "triton", *sys.stdlib_module_names})


def is_library_module(names: dict[str, Any]) -> bool:
    return str(names.get("__name__")).partition(".")[0] in _LIBRARIES


def is_library(frame: FrameType) -> bool:
    return is_library_module(frame.f_globals)


def user_frame() -> tuple[FrameType, int]:
    """The nearest frame that is not a library's, and its `stacklevel` for a warning from the caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and is_library(frame):
        frame, level = frame.f_back, level + 1
    return frame, level


def user_line() -> str:
    """The user's file, line number and text, to end a message with. Empty if they typed a command."""
    frame, _ = user_frame()
    if is_library(frame) or getattr(frame.f_globals.get("main"), "name", None) == "anytile":
        return ""
    file, line = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(file, line).strip()
    return f"\n  {file}:{line}: {text}" if text else f"\n  {file}:{line}"
