"""Finds the Python that has ttnn, and says what is missing if there is none."""

import importlib.util
import os
import shutil
import sys

TTNN = "ttnn==0.81.1"
WHEEL_VERSIONS = ("3.10", "3.12")

INSTALL = (
    "ttnn needs a NumPy older than anytile's, so give it an environment of its own: "
    f"python3.12 -m venv tt && tt/bin/pip install {TTNN} && export ANYTILE_TTNN_PYTHON=$PWD/tt/bin/python"
)


def interpreter() -> str | None:
    if chosen := os.environ.get("ANYTILE_TTNN_PYTHON"):
        return chosen
    if importlib.util.find_spec("ttnn"):
        return sys.executable
    return os.environ.get("WOLFPINE_PYTHON") or None


def unavailable() -> str | None:
    """Why the runtime cannot be opened, as far as can be told without starting ttnn."""
    python = interpreter()
    if python is None:
        return no_ttnn("this Python", "{}.{}".format(*sys.version_info))
    if shutil.which(python) is None:
        return f"the Python that is to run ttnn, {python}, is not a program; {INSTALL}"
    return None


def no_ttnn(python: str, version: str) -> str:
    if version in WHEEL_VERSIONS:
        return f"ttnn is not installed in {python}; {INSTALL}"
    versions = " and ".join(WHEEL_VERSIONS)
    return f"ttnn has wheels for Python {versions} only, and {python} is {version}; {INSTALL}"
