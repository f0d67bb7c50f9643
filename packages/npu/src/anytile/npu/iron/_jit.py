"""`iron.jit`: a function that builds a design becomes one that runs it."""

import copy
import functools
import inspect
import math
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, overload

import numpy as np

from anytile import Report
from anytile.backend.build import cached_folder, fingerprint, write_sources
from anytile.backend.support import user_line
from anytile.npu._design import elaborate
from anytile.npu._design.netlist import Argument
from anytile.npu._design.place import doubt_search
from anytile.npu._mlir import aie
from anytile.npu._program import DesignKernel, ResolvedProgram
from anytile.npu._project import DESIGN_FILE
from anytile.npu._sdk.products import Bundle, Kind
from anytile.npu._source import PathLike, Source
from anytile.npu._target import TARGETS
from anytile.npu.iron._arguments import refuse, whole_number
from anytile.npu.iron._dialects.context import mlir_mod_ctx
from anytile.npu.iron._host import HOST, get_current_device
from anytile.npu.iron._snapshot import Snapshot, files_opened
from anytile.npu.iron._tensor import Tensor
from anytile.npu.iron._trace import TraceConfig

T = TypeVar("T")
In: TypeAlias = Annotated[Any, "tensor"]
Out: TypeAlias = Annotated[Any, "tensor"]
InOut: TypeAlias = Annotated[Any, "tensor"]
CompileTime: TypeAlias = Annotated[T, "compile time"]
DispatchTime: TypeAlias = Annotated[T, "dispatch time"]

_ROLES = {
    **dict.fromkeys(("In", "Out", "InOut"), "tensor"),
    **dict.fromkeys(("Compile", "CompileTime"), "compile time"),
    "DispatchTime": "dispatch time",
}
_KEPT_KERNELS = 32
_PRODUCTS: dict[str, Kind] = {
    "xclbin_path": "xclbin",
    "inst_path": "instructions",
    "elf_path": "instructions",
    "full_elf_path": "xclbin",
    "pdi_path": "xclbin",
}
_UNUSED_OPTIONS = ("aiecc_flags", "full_elf", "is_placed")
_compile_arguments: ContextVar[Mapping[str, Any]] = ContextVar(
    "compile arguments", default=MappingProxyType({})
)


@contextmanager
def compile_context(**values: Any) -> Iterator[Mapping[str, Any]]:
    """Adds to what `get_compile_arg` finds, which is at first the design's compile-time values."""
    token = _compile_arguments.set({**_compile_arguments.get(), **values})
    try:
        yield _compile_arguments.get()
    finally:
        _compile_arguments.reset(token)


def get_compile_arg(key: str, default: Any = None) -> Any:
    return _compile_arguments.get().get(key, default)


def _role(parameter: inspect.Parameter) -> str | None:
    spelled = parameter.annotation
    if isinstance(spelled, str):  # it may name what only a type checker imports, so it is not evaluated
        name = spelled.partition("[")[0].rpartition(".")[2]
        return _ROLES.get(name)
    return next((note for note in get_args(spelled) if note in _ROLES.values()), None)


def _stand_in(parameter: inspect.Parameter, position: int) -> type:
    """What a design gets for a number that each launch gives: its type, for the Runtime's arguments."""
    spelled = parameter.annotation
    if isinstance(spelled, str):
        kind = getattr(np, spelled.partition("[")[2].removesuffix("]").rpartition(".")[2], None)
    else:
        kind = get_args(spelled)[0]
    if not (isinstance(kind, type) and issubclass(kind, np.integer)):
        raise TypeError(f"{parameter.name}: DispatchTime takes a NumPy integer type, such as np.int32")
    return type(parameter.name, (kind,), {"dispatch_position": position})


def _without_elements(value: Any) -> Any:
    """What a design may know of an argument that it is launched on: of a tensor, its shape and type."""
    if isinstance(value, Tensor | np.ndarray):
        return value.shape, np.dtype(value.dtype)
    if isinstance(value, list | tuple):
        return [_without_elements(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _without_elements(item) for key, item in value.items()}
    return value


def _with_settings(source: Source, flags: Sequence[str], folders: Sequence[PathLike]) -> Source:
    return Source(
        source.path,
        text=source.text,
        defines=dict(source.defines),
        include_dirs=[*source.include_dirs, *folders],
        flags=[*flags, *source.flags],
        rename={wanted: own for own, wanted in source.renamed},
    )


@dataclass
class _Built:
    kernel: DesignKernel
    files: list[Path]
    """Those that the design's function read."""
    contents: str

    def is_current(self) -> bool:
        return fingerprint(self.files) == self.contents and self.kernel.is_current()


@dataclass
class _Cache:
    """A design shares this with its specialisations."""

    built: dict[Hashable, _Built] = field(default_factory=dict)
    surroundings: Snapshot | None = None
    """What the function could see when it last returned, since it may change some of that itself."""


@dataclass(frozen=True)
class KernelResult:
    report: Report
    npu_time: int
    """Nanoseconds. On the simulator they are modelled cycles, at the model's clock."""

    @classmethod
    def of(cls, report: Report) -> "KernelResult":
        seconds = report.cycles / report.card.clock_hz if report.cycles and report.card else report.seconds
        return cls(report, round(seconds * 1e9))

    def is_success(self) -> bool:
        """A launch that fails raises."""
        return True


class CallableDesign:
    """A design that is built, checked and compiled when first called with such arguments, and then run."""

    trace_config: Any

    def __init__(
        self,
        mlir_generator: Callable[..., Any] | Path,
        *,
        compile_kwargs: Mapping[str, Any] | None = None,
        use_cache: bool = True,
        source_files: Sequence[PathLike] | None = None,
        compile_flags: Sequence[str] | None = None,
        include_paths: Sequence[PathLike] | None = None,
        object_files: Sequence[PathLike] | None = None,
        trace_config: Any = None,
        **bound: Any,
    ) -> None:
        if isinstance(mlir_generator, CallableDesign):
            vars(self).update(vars(mlir_generator.specialize(**{**(compile_kwargs or {}), **bound})))
            self.trace_config = trace_config or self.trace_config
            return
        generator = self.mlir_generator = mlir_generator
        self.aiecc_flags = list(bound.get("aiecc_flags") or ())
        if isinstance(generator, str | Path):
            path, self.__name__ = generator, Path(generator).stem
            self._generator: Callable[..., Any] = lambda *tensors: ResolvedProgram.read(path)
        else:
            functools.update_wrapper(self, generator, updated=())
            self._generator, self.__name__ = generator, getattr(generator, "__name__", "design")
            if not inspect.signature(generator).parameters:  # at first, only the launch got the tensors
                self._generator = lambda *tensors: generator()
        self._signature = inspect.signature(self._generator)
        self._roles = {name: _role(each) for name, each in self._signature.parameters.items()}
        dispatched = [name for name, role in self._roles.items() if role == "dispatch time"]
        self._stand_ins = {
            name: _stand_in(self._signature.parameters[name], position)
            for position, name in enumerate(dispatched)
        }
        self._use_cache, self.trace_config = use_cache, trace_config
        self._flags, self._include_paths = list(compile_flags or ()), list(include_paths or ())
        self._files = [
            Source(file, flags=self._flags, include_dirs=self._include_paths) for file in source_files or ()
        ]
        self._objects = [Path(file).absolute() for file in object_files or ()]
        self._cache = _Cache()
        self.compile_kwargs: dict[str, Any] = {}
        if trace_config is not None and "trace_size" in self._roles:
            self.compile_kwargs["trace_size"] = trace_config.trace_size
        self._bind({**(compile_kwargs or {}), **bound})

    def _bind(self, values: Mapping[str, Any]) -> None:
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self._signature.parameters.values())
        for name, value in values.items():
            if name in _UNUSED_OPTIONS and name not in self._roles:
                continue
            if self._roles.get(name, "absent") in ("tensor", "absent") and not takes_any:
                known = [name for name, role in self._roles.items() if role == "compile time"]
                raise TypeError(
                    f"{self.__name__} has no compile-time parameter {name!r}; "
                    f"it has {', '.join(known) or 'none'}{user_line()}"
                )
            self.compile_kwargs = {**self.compile_kwargs, name: value}

    def specialize(self, **compile_kwargs: Any) -> "CallableDesign":
        """The same design with more of its compile-time parameters bound."""
        special = copy.copy(self)
        special._bind(compile_kwargs)
        return special

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        """Tensors that are left out are None, as a design of the annotated form never reads them."""
        try:
            given = self._signature.bind_partial(*args, **kwargs).arguments
            defaults = dict.fromkeys(name for name, role in self._roles.items() if role == "tensor")
            for name in self._stand_ins:
                usual = self._signature.parameters[name].default
                defaults[name] = None if usual is inspect.Parameter.empty else usual
            defaults |= self.compile_kwargs
            return self._signature.bind(
                *args, **{k: v for k, v in defaults.items() if k not in given} | dict(kwargs)
            )
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}{user_line()}") from None

    def _resolve(self, arguments: inspect.BoundArguments) -> ResolvedProgram:
        arguments = copy.copy(arguments)
        arguments.arguments = arguments.arguments | self._stand_ins
        fixed = {
            name: each for name, each in arguments.arguments.items() if self._roles[name] == "compile time"
        }
        with mlir_mod_ctx() as context, compile_context(**self.compile_kwargs | fixed):
            built: Any = self._generator(*arguments.args, **arguments.kwargs)
            built = context.built if built is None else built
            if not hasattr(built, "__anytile_npu__"):
                raise TypeError(f"{self.__name__} must return Program(...).resolve_program(), not {built!r}")
            program: ResolvedProgram = built.__anytile_npu__()
        link = {
            symbol: _with_settings(source, self._flags, self._include_paths)
            for symbol, source in program.link.items()
        }
        return ResolvedProgram(program.module, link, self.__name__, self._files)

    def __anytile_npu__(self) -> ResolvedProgram:
        return self._resolve(self._arguments((), {}))

    def as_mlir(self, *args: Any, **kwargs: Any) -> str:
        return str(self._resolve(self._arguments(args, kwargs)))

    def generate_mlir(self) -> ResolvedProgram:
        return self.__anytile_npu__()

    @property
    def compilable(self) -> "CallableDesign":
        return self

    @property
    def _kernel_cache(self) -> dict[Hashable, _Built]:
        """Upstream's scripts clear it."""
        return self._cache.built

    def _surroundings(self) -> Snapshot:
        return Snapshot.of(
            (self._generator, dict(_compile_arguments.get()), dict(os.environ), sys.argv, Path.cwd())
        )

    def _kernel(self, arguments: inspect.BoundArguments) -> DesignKernel:
        values = [
            (name, value if self._roles[name] == "compile time" else _without_elements(value))
            for name, value in sorted(arguments.arguments.items())
            if name not in self._stand_ins
        ]
        key = get_current_device().resolve(), HOST.card, HOST.runtime, Snapshot.of(values)
        cache = self._cache
        if not self._use_cache or cache.surroundings != self._surroundings():
            cache.built.clear()
        built = cache.built.pop(key, None)
        if built is None or not built.is_current():
            built = self._build(arguments)
            cache.surroundings = self._surroundings()
        cache.built[key] = built
        if len(cache.built) > _KEPT_KERNELS:
            del cache.built[next(iter(cache.built))]
        return built.kernel

    def _build(self, arguments: inspect.BoundArguments) -> _Built:
        with files_opened() as files:
            program = self._resolve(arguments)
        contents = fingerprint(files)
        model = next(op.model for op in program.module.walk() if isinstance(op, aie.DeviceOp))
        card = HOST.card_for(TARGETS[model])
        kernel = DesignKernel(card, program)
        doubt_search(kernel._design)
        return _Built(kernel, files, contents)

    def compile(
        self, xclbin_path: PathLike | None = None, inst_path: PathLike | None = None, **paths: PathLike | None
    ) -> tuple[Path, Path]:
        """Build, place and check the design. AMD's binaries are not made here.

        The paths get the simulator's, for a host under `anytile sdk npu`. With none, this gives the two files
        that make AMD's, in the cache: the MLIR and its Makefile.
        """
        if paths := {
            key: path
            for key, path in {"xclbin_path": xclbin_path, "inst_path": inst_path, **paths}.items()
            if path
        }:
            return self._write_products({key: Path(path or "") for key, path in paths.items()})
        kernel = self._kernel(self._arguments((), {}))
        filled = (argument for argument in kernel._design.arguments if argument.filled)
        sources = kernel.sources(
            *(0 if each.shape is None else np.empty(each.shape, each.dtype) for each in filled)
        )

        def write(folder: Path) -> list[Path]:
            write_sources(sources, folder)
            return []

        folder = cached_folder(["iron.jit", sources], write, doing=f"writing {self.__name__}")
        return folder / DESIGN_FILE, folder / "Makefile"

    def _write_products(self, paths: Mapping[str, Path]) -> tuple[Path, Path]:
        for key in paths.keys() - _PRODUCTS:
            refuse(f"compile({key}=)", f"it writes {', '.join(_PRODUCTS)}")
        program = self._resolve(self._arguments((), {}))
        design, (first, *others) = elaborate(program.module), paths.values()
        sources = {
            symbol: [program.link[symbol]] if symbol in program.link else program.files
            for symbol in design.external_functions
        }
        folders = [first.parent, Path.cwd(), *(file.parent for file in self._objects)]
        bundle = Bundle.link(program.module, design, folders, sources)
        bundle.check(design)
        for key, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(bundle.pack(_PRODUCTS[key]))
        return first, next(iter(others), first)

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[DesignKernel, KernelResult]:
        arguments = self._arguments(args, kwargs)
        for name in self._stand_ins:
            whole_number(arguments.arguments[name], f"{self.__name__}: {name}", least=None)
        kernel = self._kernel(arguments)
        given = [
            item
            for name, value in arguments.arguments.items()
            if self._roles[name] != "compile time"
            for item in (value if isinstance(value, tuple | list) else [value])
        ]
        report = kernel.launch(*self._match(kernel._design.arguments, given), profile=True)
        assert report is not None
        HOST.reports[self.__name__] = report
        for value in (self.trace_config, *arguments.arguments.values()):
            if isinstance(value, TraceConfig):
                value._launch = kernel._program, report
        return kernel, KernelResult.of(report)

    def _match(self, declared: Sequence[Argument], given: Sequence[Any]) -> list[Any]:
        """The sequence's arrays take the tensors in order, and its scalars the integers."""
        arrays = iter([np.asarray(each) for each in given if isinstance(each, Tensor | np.ndarray)])
        numbers = (each for each in given if isinstance(each, int | np.integer))
        matched: list[Any] = []
        for position, argument in enumerate(declared, 1):
            value = next(numbers if argument.shape is None else arrays, None)
            if value is None and (argument.filled or argument.drained):
                kind = "an integer" if argument.shape is None else "a tensor"
                raise TypeError(
                    f"{self.__name__} needs {kind} for argument {position} of its sequence{user_line()}"
                )
            if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and argument.dtype.kind in "iu":
                # Scripts pass words for bytes and the like, as the card sees only memory.
                fits = value.nbytes == math.prod(argument.shape or ()) * argument.dtype.itemsize
                value = value.reshape(-1).view(argument.dtype) if fits and value.flags.c_contiguous else value
            size = math.prod(argument.shape or ())
            if isinstance(value, np.ndarray) and argument.may_be_longer and value.size > size:
                # A kernel would take it, but upstream's jit does not.
                raise ValueError(
                    f"{self.__name__}: argument {position} of its sequence has {size:,} elements, "
                    f"and the tensor has {value.size:,}{user_line()}"
                )
            matched.append(value)
        return matched

    def __repr__(self) -> str:
        return f"<the design {self.__name__}>"


@overload
def jit(mlir_generator: Callable[..., Any] | Path, **options: Any) -> CallableDesign: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], CallableDesign]: ...
def jit(mlir_generator: Any = None, **options: Any) -> Any:
    """Decorate a function that returns `resolve_program()`. Keywords are options, or compile-time values."""
    if mlir_generator is None:
        return functools.partial(CallableDesign, **options)
    return CallableDesign(mlir_generator, **options)


CompilableDesign, compileconfig = CallableDesign, jit
"""Upstream's are the half of these that cannot be called."""
