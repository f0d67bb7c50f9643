"""The cache of what compilers and other tools make. An entry that nobody holds may be deleted at any time.

An entry is a folder named by the hash of its key. Its manifest holds the hash of each file in it and of
each outside file that it was made from, so a truncated or stale entry is simply made again.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import signal
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from anytile._errors import CompileError, DeviceUnavailable
from anytile._jit import locks, store
from anytile._jit.activity import activity
from anytile._jit.store import cache_folder

_MANIFEST = "manifest.json"
_ABSENT = ""
_MAX_RECIPES = 1024
_MAX_ATTEMPTS = 4
_SECOND = 10**9

# How tools, and the shells that ran them, say that a write did not fit.
_NO_ROOM = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    str(signal.strsignal(signal.SIGXFSZ)),
)

Build: TypeAlias = Callable[[Path], Iterable[Path] | None]


class _Recipe(NamedTuple):
    build: Build
    doing: str
    keep: bool


# How to make each entry that this process has asked for, the latest last.
_recipes: OrderedDict[Path, _Recipe] = OrderedDict()


def cached_folder(key: object, build: Build, *, doing: str, keep: bool = False) -> Path:
    """The folder that `build` fills, made once for each `key`, whichever processes ask for it.

    `key` is anything that JSON can hold. `build` works in an empty folder that is renamed afterwards. It may
    return the outside files that it read, and the paths where it found none; the entry is made again when
    any of them changes, even during the build. `doing` is for `activity`. With `keep`, for what takes hours,
    the entry is never deleted to make room.
    """
    root, text, recipe = cache_folder(), json.dumps(key, sort_keys=True), _Recipe(build, doing, keep)
    folders = [root / store.entry_name(text, user) for user in _trusted_users(root)]
    if not (folder := next(filter(_is_sound, folders), None)):
        _make(folder := folders[0], recipe)
    _recipes.pop(folder, None)
    _recipes[folder] = recipe
    if len(_recipes) > _MAX_RECIPES:
        _recipes.popitem(last=False)
    return folder


def restore(text: str) -> bool:
    """Make again the entries that `text` names, if they were deleted after this process got them."""
    lost = [
        (folder, recipe)
        for folder, recipe in _recipes.copy().items()
        if folder.name in text and not (folder / _MANIFEST).exists()
    ]
    for folder, recipe in lost:
        _make(folder, recipe)
    return bool(lost)


def digest(path: str | os.PathLike[str]) -> str:
    """The hash of a file, or nothing if there is no such file."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than a small file does)
            return hashlib.sha256(file.read()).hexdigest()
    except (FileNotFoundError, NotADirectoryError):
        return _ABSENT


def fingerprint(paths: Iterable[Path]) -> str:
    """Changes when any of the files is edited, made or deleted."""
    return hashlib.sha256(" ".join(map(digest, paths)).encode()).hexdigest()[:16]


def _trusted_users(root: Path) -> list[int]:
    """This user first. An entry is code that will run, so only those who control the cache anyway count."""
    users = [os.geteuid(), 0]
    with contextlib.suppress(OSError):
        users.append(root.stat().st_uid)
    return list(dict.fromkeys(users))


def _is_sound(folder: Path) -> bool:
    try:
        if folder.lstat().st_uid not in _trusted_users(folder.parent):
            return False
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if any(digest(os.path.join(folder, name)) != wanted for name, wanted in manifest.items()):  # noqa: PTH118
            return False
    except (OSError, ValueError, AttributeError):
        return False
    with contextlib.suppress(OSError):  # a read-only cache still serves
        os.utime(folder)
    return True


def _make(folder: Path, recipe: _Recipe) -> None:
    scratch = store.scratch_beside(folder)
    with _blaming_the_cache(folder.parent), activity(recipe.doing):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locks.exclusive(folder.with_suffix(".lock")):
            if _is_sound(folder):
                return
            try:
                manifest = _build_from_steady_files(scratch, recipe)
                if recipe.keep:
                    (scratch / store.KEEP).touch()
                for file in filter(Path.is_file, scratch.rglob("*")):
                    manifest[str(file.relative_to(scratch))] = digest(file)
                (scratch / _MANIFEST).write_text(json.dumps(manifest))
                store.discard(folder)
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    with contextlib.suppress(OSError):  # the entry is made, and the next one tries again
        store.make_room(spare=folder)


def _build_from_steady_files(scratch: Path, recipe: _Recipe) -> dict[str, str]:
    """The hashes of the outside files. A hash taken after an editor saved would vouch for the older text."""
    hashes: dict[Path, str] = {}
    for _ in range(_MAX_ATTEMPTS):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        started = time.time_ns()
        before, hashes = hashes, {path: digest(path) for path in recipe.build(scratch) or ()}
        # Times alone would never settle on a file server whose clock is ahead.
        unknown = [
            path for path in hashes if hashes[path] != before.get(path) and not store.within_entry(path)
        ]
        if not (edited := [path for path in unknown if _last_change(path) > started]):
            return {str(path): value for path, value in hashes.items()}
    raise CompileError(f"{edited[0]} kept changing while {recipe.doing}; try again once it is written")


def _last_change(path: Path) -> int:
    """The latest time at which the file, or the link to it, can have changed."""
    try:
        when = max(path.stat().st_ctime_ns, path.lstat().st_ctime_ns)
    except (FileNotFoundError, NotADirectoryError):
        return 0
    return when if when % _SECOND else when + _SECOND  # some file systems keep whole seconds


@contextlib.contextmanager
def _blaming_the_cache(root: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, CompileError) as error:
        if cause := next((words for words in _NO_ROOM if words in str(error)), None):
            remedy = (
                "make room there, as with `anytile cache clear`, or set ANYTILE_CACHE_DIR to another folder"
            )
        elif isinstance(error, OSError) and _is_about_cache(error.filename, root):
            cause, remedy = error.strerror, "set ANYTILE_CACHE_DIR to a folder that you can write"
        else:
            raise
        raise DeviceUnavailable(f"cannot write the compile cache in {root}: {cause}; {remedy}") from error


def _is_about_cache(file: object, root: Path) -> bool:
    if not isinstance(file, str | Path):
        return False
    return root.is_relative_to(file) or Path(file).parent == root
