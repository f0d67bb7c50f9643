"""Source files: the package's own, and the user's."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

import anytile
from anytile._errors import CompileError


@functools.cache
def resource(name: str) -> Path:
    """A file or folder installed inside the package, such as `kernels/cpu` or `include`."""
    # An editable install spreads the package over two folders, and a compiler needs a real path.
    for folder in anytile.__path__:
        if (path := Path(folder, name)).exists():
            return path
    raise FileNotFoundError(f"anytile is installed without its {name}; reinstall it")


def read_source(path: str | os.PathLike[str]) -> str:
    """A user's source file, without its BOM and with plain line ends."""
    try:
        # Bytes that are not UTF-8, such as Latin-1 in a comment, reach the compiler as they were.
        text = Path(path).read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}; check the path") from error
    if "\0" in text:
        raise CompileError(f"{path} is not UTF-8 text (it may be UTF-16); save it as UTF-8")
    return text


def path_inside(folder: Path, name: str) -> Path:
    """Where a source goes. Its name may be a user's, from `postprocess`."""
    if os.path.normpath(name).partition("/")[0] in ("", ".", ".."):
        raise CompileError(f"the source {name!r} would lie outside its project; give it a name such as k.cpp")
    return folder / os.path.normpath(name)


def write_sources(sources: Mapping[str, str], folder: Path) -> None:
    for name, text in sources.items():
        path = path_inside(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="surrogateescape")
