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
            pickler.dump_modules()
        except (RecursionError, pickle.PicklingError):
            return cls(os.urandom(16), [])
        return cls(digest.digest(), pickler.kept)


def _is_installed(module_name: str | None) -> bool:
    """Whether it is a library, whose functions and settings are taken not to change."""
    if (name := str(module_name)).partition(".")[0] in (*_OPAQUE_PACKAGES, *sys.builtin_module_names):
        return True
    return name != "__main__" and str(getattr(sys.modules.get(name), "__file__", "")).startswith(_INSTALLED)


def _names(code: CodeType) -> set[str]:
    """The globals, modules and attributes that it, or a function inside it, may read, by name or string."""
    constants = code.co_consts
    return {*code.co_names, *(each for each in constants if isinstance(each, str))}.union(
        *(_names(each) for each in constants if isinstance(each, CodeType))
    )


def _state(function: FunctionType, names: set[str]) -> tuple[object, ...]:
    cells, scope = [], function.__globals__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not assigned yet
            cells.append(cell.cell_contents)
    own = function.__code__, cells, function.__defaults__, function.__kwdefaults__, vars(function)
    if _is_installed(scope.get("__name__")):
        return own
    package = scope.get("__package__") or ""
    importable = {package, *names, *(f"{package}.{name}" for name in names)}
    imported = [sys.modules[name] for name in sorted(importable) if name in sys.modules]
    return own, imported, {name: scope[name] for name in sorted(names & scope.keys())}


class _Pickler(pickle.Pickler):
    """Its output is hashed, and never loaded. Pickling is a fast walk that knows every container."""

    def __init__(self, digest: Any) -> None:
        super().__init__(SimpleNamespace(write=digest.update), protocol=5)
        self.kept: list[object] = []
        self._names: set[str] = set()
        self._modules: dict[ModuleType, set[str]] = {}
        """The user's modules that were met, each with the names in it that have been dumped."""

    def dump_modules(self) -> None:
        """A module may be passed between functions, so it counts for all that any of them names."""
        while unread := [
            (module, name)
            for module, done in self._modules.items()
            for name in sorted((self._names & vars(module).keys()) - done)
        ]:
            for module, name in unread:
                self._modules[module].add(name)
                self.dump((name, vars(module).get(name)))

    def reducer_override(self, value: Any) -> Any:
        if value is list:
            return NotImplemented  # it stands for every constructor
        state: object
        if isinstance(value, FunctionType):
            names = _names(value.__code__)
            self._names |= names
            state = _state(value, names)
        elif isinstance(value, ModuleType) and not _is_installed(value.__name__):
            self._modules.setdefault(value, set())
            state = self._address(value)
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
