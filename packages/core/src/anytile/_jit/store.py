"""The cache's folder: which of the things in it are anytile's, and how room is made.

The folder may hold anything else. So each name that anytile gives ends in a checksum of the rest, which
no commit hash or UUID has by chance, and nothing with another name is ever touched.
"""

import contextlib
import hashlib
import os
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import platformdirs

from anytile._jit.locks import is_held

MAX_BYTES = 1 << 30
KEEP = ".keep"
"""An entry with this file is neither counted against `MAX_BYTES` nor deleted to make room."""

_NAME = re.compile(r"([0-9a-f]{32})-[0-9a-f]{8}(\.[0-9a-f]{16})?")
_SECONDS_BETWEEN_PRUNES = 10
_LONGEST_BUILD_SECONDS = 7 * 24 * 3600


class Entry(NamedTuple):
    last_used: float
    nbytes: int
    folder: Path
    kept: bool


def cache_folder() -> Path:
    chosen = os.environ.get("ANYTILE_CACHE_DIR") or platformdirs.user_cache_dir("anytile")
    return Path(chosen).expanduser().absolute()


def entry_name(key: str, user: int) -> str:
    """Users have names of their own, as one may not be allowed to replace what another made."""
    return _with_checksum(hashlib.sha256(f"{user} {key}".encode()).hexdigest()[:32])


def scratch_beside(folder: Path) -> Path:
    """Where an entry is before it is whole, and while it is deleted."""
    return folder.with_suffix(f".{os.urandom(8).hex()}")


def within_entry(path: str | os.PathLike[str]) -> Path | None:
    """`path` relative to the entry that it lies in, or None if it lies in none."""
    parts = Path(path).parts
    for position, part in enumerate(parts):
        if _is_ours(part):
            return Path(*parts[position + 1 :])
    return None


def discard(folder: Path) -> None:
    """Whole or not at all, as others see it."""
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(scratch_beside(folder)), ignore_errors=True)


def entries() -> list[Entry]:
    """This user's entries, or for root everyone's, and what killed builds left. Least recently used first."""
    found = []
    for folder in cache_folder().glob("*-*"):
        if not _is_ours(folder.name) or folder.is_symlink():
            continue
        with contextlib.suppress(FileNotFoundError):  # another process is pruning
            status = folder.stat()
            may_be_building = folder.suffix and time.time() - status.st_mtime < _LONGEST_BUILD_SECONDS
            if folder.is_dir() and os.geteuid() in (0, status.st_uid) and not may_be_building:
                nbytes = sum(file.lstat().st_size for file in folder.rglob("*"))
                found.append(Entry(status.st_mtime, nbytes, folder, (folder / KEEP).exists()))
    return sorted(found)


def clear() -> None:
    for entry in entries():
        _discard_unless_held(entry.folder)


def make_room(spare: Path) -> None:
    """Delete the least recently used entries until the rest fit. `spare` is the one just made."""
    # Sizing a full cache takes longer than a small compile does.
    stamp = spare.with_name(f"{entry_name('pruned', os.geteuid())}.pruned")
    with contextlib.suppress(FileNotFoundError):
        if 0 <= time.time() - stamp.stat().st_mtime < _SECONDS_BETWEEN_PRUNES:
            return
    stamp.touch()
    counted = [entry for entry in entries() if not entry.kept]
    total = sum(entry.nbytes for entry in counted)
    for entry in counted:
        if total > MAX_BYTES and entry.folder != spare and _discard_unless_held(entry.folder):
            total -= entry.nbytes


def _discard_unless_held(folder: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        if is_held(folder):
            return False
        discard(folder)
    return True


def _with_checksum(stem: str) -> str:
    return f"{stem}-{hashlib.sha256(f'anytile {stem}'.encode()).hexdigest()[:8]}"


def _is_ours(name: str) -> bool:
    match = _NAME.fullmatch(name)
    return match is not None and name.startswith(_with_checksum(match[1]))
