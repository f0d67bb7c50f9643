"""Writes files whole or not at all."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from anytile._errors import AnytileError
from anytile._jit.files import path_inside


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block ends well."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        yield Path(path)
        return
    target = Path(path).resolve()  # through a link, not over it
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.exists() and not os.access(target, os.W_OK):  # a rename would ignore its protection
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if target.exists():  # a private file's new contents are private from the start
            scratch.touch(target.stat().st_mode & 0o777 | 0o600)
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written)  # a file server may report a failed write only now
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.filename not in (None, str(scratch), str(target)):  # it is about another file
            raise
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def write_project(folder: Path, sources: Mapping[str, str], *, force: bool) -> list[Path]:
    """Write all the files or none. Without `force`, one that is there and differs is an `AnytileError`."""
    files = {
        path_inside(folder, name): text.encode(errors="surrogateescape") for name, text in sources.items()
    }
    # What is the same keeps its time, so that make does not start again.
    new = {path: data for path, data in files.items() if not (path.is_file() and path.read_bytes() == data)}
    if not force and (taken := [str(path) for path in new if os.path.lexists(path)]):
        raise AnytileError(f"this would replace {', '.join(taken)}; choose another folder, or pass --force")
    with contextlib.ExitStack() as stack:
        for path, data in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(replacing(path)).write_bytes(data)
    return list(files)
