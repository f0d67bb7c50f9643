"""Tells whether a design's function would build the same design again, without running it."""

import functools
import hashlib
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_OPAQUE_PACKAGES = ("anytile", "aie", "xdsl")

_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


@dataclass(frozen=True)
class Snapshot:
    """Equal for equal values. A function's value is its code with all that it closes over or names."""

    digest: bytes
    kept: list[object] = field(compare=False)
    """What the digest knows by its address, which must not go to another object."""

    @classmethod
    def of(cls, value: object) -> "Snapshot":
        digest = hashlib.sha256()
        pickler = _Pickler(digest)
        try:
            pickler.dump(value)
        except (RecursionError, pickle.PicklingError):
            return cls(os.urandom(16), [])
        return cls(digest.digest(), pickler.kept)


def _is_installed(module_name: str | None) -> bool:
    """Whether it is a library, whose functions and settings are taken not to change."""
    if (name := str(module_name)).partition(".")[0] in (*_OPAQUE_PACKAGES, *sys.builtin_module_names):
        return True
    return name != "__main__" and str(getattr(sys.modules.get(name), "__file__", "")).startswith(_INSTALLED)


def _names(code: CodeType) -> set[str]:
    """The globals and attributes that it, or a function inside it, may read."""
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _named(
    namespace: dict[str, Any], names: set[str], modules: tuple[ModuleType, ...] = ()
) -> dict[str, Any]:
    """Of a user's module among them, again only those names."""

    def expanded(value: Any) -> Any:
        if isinstance(value, ModuleType) and value not in modules and not _is_installed(value.__name__):
            return _named(vars(value), names, (*modules, value))
        return value

    return {name: expanded(namespace[name]) for name in sorted(names & namespace.keys())}


def _state(function: FunctionType) -> tuple[object, ...]:
    code, cells = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is not assigned yet
            cells[name] = cell.cell_contents
    names = _names(code)
    named = {} if _is_installed(function.__globals__.get("__name__")) else _named(function.__globals__, names)
    closed = _named(cells, names | cells.keys())
    return code, closed, named, function.__defaults__, function.__kwdefaults__, vars(function)


class _Pickler(pickle.Pickler):
    """Its output is hashed, and never loaded. Pickling is a fast walk that knows every container."""

    def __init__(self, digest: Any) -> None:
        super().__init__(SimpleNamespace(write=digest.update), protocol=5)
        self.kept: list[object] = []

    def reducer_override(self, value: Any) -> Any:
        if value is list:
            return NotImplemented  # it stands for every constructor
        state: object
        if isinstance(value, FunctionType):
            state = _state(value)
        elif isinstance(value, type) and not _is_installed(value.__module__):
            own = {
                name: each for name, each in vars(value).items() if not name.startswith(("__slot", "_abc"))
            }
            state = self._address(value), value.__bases__, own
        elif isinstance(value, staticmethod | classmethod):
            state = value.__func__
        elif isinstance(value, property):
            state = value.fget
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            state = value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).digest()
        elif (wrapped := _wrapped(value)) is not None:
            state = self._address(value), wrapped
        elif isinstance(value, type | ModuleType | CodeType) or _is_opaque(value):
            state = self._address(value)
        else:
            try:
                reduced = value.__reduce_ex__(5)
            except Exception:  # an open file, a lock or the like, each of which refuses in its own way
                reduced = None
            if not isinstance(reduced, tuple):
                return list, (), self._address(value)
            make, arguments, *rest = reduced
            items = [list(each) if isinstance(each, Iterator) else each for each in rest]
            state = make, arguments, items
        return list, (), [state]

    def _address(self, value: object) -> int:
        self.kept.append(value)
        return id(value)


def _is_opaque(value: object) -> bool:
    """IRON's objects are changed by the building of a design, and a design is not built from the change."""
    return str(type(value).__module__).partition(".")[0] in _OPAQUE_PACKAGES


def _wrapped(value: object) -> object:
    """The function of a decorator's object, or the elements of a tensor."""
    attributes = getattr(value, "__dict__", None)
    if not isinstance(attributes, dict) or isinstance(value, ModuleType):
        return None
    if "__wrapped__" in attributes:
        return attributes["__wrapped__"]
    return np.asarray(value) if _is_opaque(value) and hasattr(value, "__array__") else None


@functools.cache
def _listen() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None and not isinstance(arguments[0], int):
            opened.add(Path(os.fsdecode(arguments[0])).absolute())

    sys.addaudithook(note)


@contextmanager
def files_opened() -> Iterator[list[Path]]:
    """Gives, once it ends, the user's files that were opened meanwhile, or that were looked for."""
    _listen()
    files: list[Path] = []
    token = _opened.set(opened := set[Path]())
    try:
        yield files
    finally:
        _opened.reset(token)
    for path in sorted(opened):
        is_readable = path.is_file() and os.access(path, os.R_OK)
        if (
            not str(path).startswith(_INSTALLED)
            and path.suffix != ".pyc"
            and (is_readable or not path.exists())
        ):
            files.append(path)
