"""A back end and a driver for Triton. They are registered only by `use`, so `import triton` is unchanged."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
from triton._C.libtriton import ir, passes
from triton.backends.compiler import BaseBackend, GPUTarget
from triton.backends.driver import DriverBase

from anytile._errors import ResourceError
from anytile._protocols import TileKind
from anytile.triton import _libdevice, _ttir
from anytile.triton._plans import Source
from anytile.triton._run import Run

NAME = "anytile"
_PLENTY = 1 << 30  # of registers and shared memory, as blocks are split to fit a core
_TUNING_SECONDS = 0.05

runs: list[Run] = []
"""The last is in use."""


@dataclass(frozen=True)
class _Options:
    """Those that tune a GPU's schedule mean nothing here."""

    debug: bool = False
    num_warps: int = 4
    num_ctas: int = 1
    cluster_dims: tuple[int, int, int] = (1, 1, 1)
    num_stages: int = 1
    maxnreg: int | None = None
    ir_override: str | None = None
    instrumentation_mode: str = ""
    fpsan_homomorphic_casts: bool = False
    enable_fp_fusion: bool = False
    enable_reflect_ftz: bool = False
    launch_cooperative_grid: bool = False
    launch_pdl: bool = False
    # Host code that finds no CUDA passes AMD's.
    waves_per_eu: int = 0
    matrix_instr_nonkdim: int = 0
    kpack: int = 1
    allow_flush_denorm: bool = False
    extern_libs: tuple[()] = ()
    sanitize_overflow: bool = False
    supported_fp8_dtypes: tuple[()] = ()
    deprecated_fp8_dot_operand_dtypes: tuple[()] = ()
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0
    warp_size: int = 32
    arch: str = NAME
    backend_name: str = NAME

    def hash(self) -> str:
        return repr(self)


class Backend(BaseBackend):  # type: ignore[misc]
    """It stops at Triton's own IR, which is the same for every device."""

    binary_ext = "anytile"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return bool(target.backend == NAME)

    def hash(self) -> str:
        return f"{NAME}-2"

    def parse_options(self, options: Mapping[str, Any]) -> _Options:
        given = (each.name for each in fields(_Options) if options.get(each.name) is not None)
        return _Options(**{name: options[name] for name in given})

    def add_stages(self, stages: dict[str, Any], options: _Options, language: object) -> None:
        stages |= {"ttir": _simplified, self.binary_ext: lambda module, _: str(module).encode()}

    def load_dialects(self, context: object) -> None:
        pass

    def get_module_map(self) -> dict[str, ModuleType]:
        return dict.fromkeys(
            (f"triton.language.extra{each}.libdevice" for each in ("", ".cuda", ".hip")), _libdevice
        )

    def get_codegen_implementation(self, options: _Options) -> dict[str, Any]:
        return {"min_dot_size": lambda left, right: (1, 1, 1)}

    def pack_metadata(self, metadata: object) -> None:
        pass


def _simplified(module: Any, metadata: dict[str, Any]) -> Any:
    manager = ir.pass_manager(module.context)
    passes.common.add_inliner(manager)
    if hasattr(passes.ttir, "add_rewrite_tensor_pointer"):  # the newest Triton has no block pointers
        passes.ttir.add_rewrite_tensor_pointer(manager)
    passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
    passes.common.add_canonicalizer(manager)
    passes.ttir.add_combine(manager)
    passes.common.add_cse(manager)
    passes.common.add_licm(manager)  # so that a step that never changes is plain to see
    passes.common.add_symbol_dce(manager)
    label = () if triton.__version__.startswith("3.5.") else ("make_ttir",)
    manager.run(module, *label)
    metadata.update(name=module.get_entry_func_name(), shared=1)  # host code divides by `shared`
    return module


class Driver(DriverBase):  # type: ignore[misc]
    @classmethod
    def is_active(cls) -> bool:
        return False

    def map_python_to_cpp_type(self, ty: str) -> str:
        return ty

    def get_current_target(self) -> GPUTarget:
        return GPUTarget(NAME, NAME, 32)

    def get_current_device(self) -> str:
        """Triton keeps compiled kernels by this, so it must be no GPU's number."""
        return NAME

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _cost

    @staticmethod
    def launcher_cls(source: Any, metadata: object) -> Callable[..., None]:
        return functools.partial(_launch, source.signature.values())

    @property
    def utils(self) -> "Driver":
        return self

    def get_device_properties(self, device: object) -> dict[str, int]:
        cores = sum(tile.kind is TileKind.COMPUTE for tile in runs[-1].device.tiles)
        return {
            "multiprocessor_count": cores,
            "max_num_regs": _PLENTY,
            "max_shared_mem": _PLENTY,
            "warpSize": 32,
        }

    def load_binary(self, name: str, text: bytes, shared: int, device: object) -> tuple[Any, ...]:
        """There is no module, or Triton would hand it to whichever driver is active when it is collected."""
        return None, _source(name, text), 1, 0, _PLENTY

    # For `triton.testing.do_bench`, which measures the wall clock.

    def get_device_interface(self) -> Any:
        return SimpleNamespace(Event=_Event, synchronize=lambda: None, current_device=self.get_current_device)

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass


class _Event:
    def __init__(self, enable_timing: bool = False) -> None:
        self._time = 0.0

    def record(self) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: "_Event") -> float:
        return (end._time - self._time) * 1e3


@functools.lru_cache(1024)
def _source(name: str, text: bytes) -> Source:
    return Source(name, _ttir.parse(text.decode(), f"{Path(triton.__file__).parent}/"))


def _launch(
    signature: Sequence[Any], x: int, y: int, z: int, stream: int, source: Source, *rest: Any
) -> None:
    if not runs:
        raise RuntimeError(
            f"{source.name} was compiled for anytile; launch it inside anytile.triton.use(...)"
        )
    runs[-1]._launch(source, (int(x), int(y), int(z)), _parameters(signature, rest[4:]))


def _parameters(signature: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """As the IR has them."""
    found = []
    for kind, argument in zip(signature, arguments, strict=True):
        if type(kind) is not str:
            found += _parameters(kind, argument)
        elif kind.startswith("tensordesc"):
            layout = *argument.shape, *argument.strides
            rounds = [argument.round_f32_to_tf32] if hasattr(argument, "round_f32_to_tf32") else []
            found += (argument.base, *layout, argument.padding == "nan", *rounds, *layout)
        elif kind != "constexpr":
            found.append(argument)
    return found


def _cost(call: Callable[[], object], quantiles: Sequence[float] = (0.5,), **_: object) -> list[float]:
    """For the autotuner: modelled cycles where the device has them, and else milliseconds."""
    run = runs[-1]
    saved = run.reports, run._profile
    run.reports, run._profile = [], True
    try:
        call()
        if all(report.cycles is not None for report in run.reports):
            return [float(sum(report.cycles or 0 for report in run.reports))] * len(quantiles)
        run._profile = False
        return [statistics.median(_times(call)) * 1e3] * len(quantiles)
    except ResourceError:
        return [math.inf] * len(quantiles)
    finally:
        run.reports, run._profile = saved


def _times(call: Callable[[], object]) -> Iterator[float]:
    deadline = time.perf_counter() + _TUNING_SECONDS
    while (start := time.perf_counter()) < deadline:
        call()
        yield time.perf_counter() - start
