"""Functions that a core calls."""

import functools
import inspect
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from xdsl.dialects import builtin, func
from xdsl.ir import Attribute

from anytile.backend.support import user_frame, user_line
from anytile.npu._source import PathLike, Source
from anytile.npu._stock import amd_kernels, stock_source
from anytile.npu.iron._arguments import formerly
from anytile.npu.iron._recording import Recording, current, here
from anytile.npu.iron._values import operand, wrap
from anytile.npu.iron.dtype import is_array_type, mlir_type, shape_of

__all__ = ["ExternalFunction", "Kernel"]

_created: ContextVar[list["Kernel"] | None] = ContextVar("created", default=None)


@contextmanager
def noting_sources() -> Iterator[None]:
    """Let a Kernel name the object file of any ExternalFunction made meanwhile, even one never called."""
    token = _created.set([])
    try:
        yield
    finally:
        _created.reset(token)


def _call(function: func.FuncOp, arguments: Sequence[Any], name: str) -> Any:
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    if len(arguments) != len(inputs):
        raise TypeError(
            f"{name} is declared with {len(inputs)} arguments, but given {len(arguments)}{user_line()}"
        )
    values = [
        operand(argument, kind, f"argument {position} of {name}")
        for position, (argument, kind) in enumerate(zip(arguments, inputs, strict=True), 1)
    ]
    call = current(name, "core").emit(func.CallOp(function.sym_name.data, values, outputs))
    results = tuple(map(wrap, call.results))
    return results if len(results) > 1 else next(iter(results), None)


def _stand_in(symbol: str, path: Path) -> Path:
    """A script may name a kernel of mlir-aie's own tree, where that would be installed."""
    if "aie_kernels" not in path.parts or path.exists():
        return path
    if root := amd_kernels():
        return root.joinpath(*path.parts[path.parts.index("aie_kernels") + 1 :])
    if (own := stock_source(symbol)) is None:
        return path
    warnings.warn(
        f"{path} does not exist, so anytile's own {own.name} stands in for {symbol}; "
        "it may round differently from AMD's kernel of that name",
        stacklevel=user_frame()[1],
    )
    return own


@dataclass(frozen=True)
class KernelObject:
    """The file that a kernel is in."""

    owner: "Kernel"

    def bind(self, name: str, arg_types: Sequence[Any] | None = None, **options: Any) -> "Kernel":
        """Another function of the same file."""
        origin = self.owner._origin
        kernel = Kernel(
            (origin._prefix if origin else "") + name, self.owner.object_file_name, arg_types, **options
        )
        kernel._origin = origin
        return kernel


class Kernel:
    """A C++ function in an object file. Its source comes from `link=`, or from an ExternalFunction."""

    @formerly(bin_name="object_file_name")
    def __init__(
        self,
        name: str,
        object_file_name: str | None,
        arg_types: Sequence[Any] | None = None,
        *,
        link_with_mode: str | None = None,
        stack_size_override: int | None = None,
    ) -> None:
        if not name or not isinstance(name, str):
            raise ValueError(f"a Kernel needs the name of its function, not {name!r}{user_line()}")
        self.name = name
        self.object_file_name = self.bin_name = object_file_name and os.fspath(object_file_name)
        self._arg_types = list(arg_types or ())
        self._inputs = tuple(map(mlir_type, self._arg_types))
        self._outputs: tuple[Attribute, ...] = ()
        self._origin: ExternalFunction | None = None
        self._site = here()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {self.object_file_name!r})"

    @property
    def object_file(self) -> KernelObject:
        return KernelObject(self)

    def arg_types(self) -> list[Any]:
        return list(self._arg_types)

    def arg_shape(self, arg_index: int = 0) -> tuple[int, ...]:
        if arg_index >= len(self._arg_types) or not is_array_type(self._arg_types[arg_index]):
            raise ValueError(f"{self.name} has no array as its argument {arg_index}{user_line()}")
        return shape_of(self._arg_types[arg_index])

    def tile_size(self, arg_index: int = 0) -> int:
        """The first dimension of an argument."""
        return self.arg_shape(arg_index)[0]

    def __call__(self, *args: Any) -> Any:
        recording = current(f"a call of {self.name}", "core")
        return _call(recording.once(self, lambda: Linkage.of(recording).declare(self)), args, self.name)


class ExternalFunction(Kernel):
    """A C++ function with its source. `symbol_prefix` goes before the name of each function in the file."""

    _instances: ClassVar[set["ExternalFunction"]] = set()
    """Scripts clear it between designs. Sources belong to their design here, so it stays empty."""

    def __init__(
        self,
        name: str,
        object_file_name: str | None = None,
        source_file: PathLike | None = None,
        source_string: str | None = None,
        arg_types: Sequence[Any] | None = None,
        include_dirs: Sequence[PathLike] | None = None,
        compile_flags: Sequence[str] | None = None,
        *,
        symbol_prefix: str | None = None,
        use_chess: bool = False,
        inline: bool = False,
        debug: bool = False,
        stack_size_override: int | None = None,
    ) -> None:
        self._prefix = f"{symbol_prefix}_" if symbol_prefix else ""
        symbol = name and self._prefix + name
        super().__init__(symbol, object_file_name or f"{symbol}.o", arg_types)
        if source_file is None and source_string is None:
            raise ValueError(f"ExternalFunction {name} needs source_file= or source_string={user_line()}")
        if source_file is not None:
            source_file = _stand_in(name, Path(source_file))
        self._source = Source(
            f"{Path(name).name}.cc" if source_file is None else source_file,
            text=source_string if source_file is None else None,
            include_dirs=include_dirs or (),
            flags=compile_flags or (),
        )
        self._origin = self
        if (created := _created.get()) is not None:
            created.append(self)

    def sibling(self, name: str, arg_types: Sequence[Any]) -> Kernel:
        """Another function of the same file."""
        return self.object_file.bind(name, arg_types)

    def __enter__(self) -> "ExternalFunction":
        return self

    def __exit__(self, *error: object) -> None:
        return


class Function:
    """A Python function with annotated arguments, which is recorded once and then called."""

    def __init__(self, body: Callable[..., Any]) -> None:
        functools.update_wrapper(self, body)
        self._body, self._site = body, here()
        parameters = inspect.signature(body, eval_str=True).parameters.values()
        if bare := [each.name for each in parameters if each.annotation is each.empty]:
            raise TypeError(f"@func: argument {bare[0]} of {body.__name__} needs a type{user_line()}")
        self._inputs = [mlir_type(each.annotation) for each in parameters]

    def _record(self, recording: Recording) -> func.FuncOp:
        function = func.FuncOp(recording.symbol(self._body.__name__), (self._inputs, []))
        with recording.inside(function.body.block, "core"):
            returned = self._body(*map(wrap, function.args))
            values = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
            results = recording.emit(func.ReturnOp(*map(operand, values))).operand_types
        function.function_type = builtin.FunctionType.from_lists(self._inputs, results)
        return recording.declare(function, self._site)

    def __call__(self, *args: Any) -> Any:
        name = self._body.__name__
        recording = current(f"a call of {name}", "core")
        return _call(recording.once(self, lambda: self._record(recording)), args, name)


@dataclass
class Linkage:
    """The external functions of one design."""

    recording: Recording
    kernels: list[Kernel] = field(default_factory=lambda: list(_created.get() or ()))
    """Those whose object files another Kernel may name."""
    called: dict[func.FuncOp, Kernel] = field(default_factory=dict)

    @classmethod
    def of(cls, recording: Recording) -> "Linkage":
        return recording.once(cls, lambda: cls(recording))

    def _origin(self, kernel: Kernel) -> ExternalFunction | None:
        alike = (other for other in self.kernels if other.object_file_name == kernel.object_file_name)
        return kernel._origin or next((other._origin for other in alike if other._origin), None)

    def declare(self, kernel: Kernel) -> func.FuncOp:
        """A function that is built in two ways, or has two signatures, gets a second name."""

        def identity(each: Kernel) -> tuple[object, ...]:
            origin = self._origin(each)
            return each.name, each._inputs, origin and origin._source

        for function, other in self.called.items():
            if identity(other) == identity(kernel):
                return function
        symbol, file = self.recording.symbol(kernel.name), kernel.object_file_name
        if symbol != kernel.name:
            if self._origin(kernel) is None:
                raise ValueError(f"{kernel._site}: the design has another {kernel.name}, of other types")
            file = f"{symbol}.o"
        function = func.FuncOp.external(symbol, kernel._inputs, kernel._outputs)
        if file:
            function.attributes["link_with"] = builtin.StringAttr(file)
        self.kernels.append(kernel)
        self.called[function] = kernel
        return self.recording.declare(function, kernel._site)

    def sources(self) -> dict[str, Source]:
        """Functions of one file share a Source, and so its static data."""
        files: dict[tuple[Source, str, str], dict[str, str]] = defaultdict(dict)
        for function, kernel in self.called.items():
            if origin := self._origin(kernel):
                symbol = function.sym_name.data
                key = origin._source, origin._prefix, "" if symbol == kernel.name else symbol
                files[key][symbol] = kernel.name.removeprefix(origin._prefix)
        return {
            symbol: Source(at.path, text=at.text, include_dirs=at.include_dirs, flags=at.flags, rename=names)
            for (at, _, _), names in files.items()
            for symbol in names
        }
