"""`aie.utils.hostruntime.argparse` and `.cli`: the options and the main function that scripts share."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from anytile.npu.iron._host import HOST, get_current_device, set_current_device
from anytile.npu.iron._jit import CallableDesign
from anytile.npu.iron.device import Device, device_from_args, from_name

__all__ = [
    "add_benchmark_args",
    "add_compile_args",
    "add_runtime_args",
    "add_trace_arg",
    "device_from_args",
    "run_design_cli",
]

DEFAULT_DEV_CHOICES = ("npu", "npu2")
_PATHS = {f"{name}_path": f"{name}_path" for name in ("xclbin", "elf", "pdi", "full_elf")} | {
    "insts_path": "inst_path"
}


def _family() -> str:
    family = get_current_device().resolve().name.partition("_")[0]
    return "npu" if family == "npu1" else family


def add_compile_args(
    parser: ArgumentParser,
    *,
    with_dev: bool = True,
    dev_choices: Sequence[str] = DEFAULT_DEV_CHOICES,
    default_dev: str | None = None,
    short_dev: str | None = "-d",
    with_elf: bool = False,
    with_pdi: bool = False,
    with_full_elf: bool = False,
    with_emit_mlir: bool = False,
) -> None:
    """`--dev` defaults to the device that the script is run on, where that is one of its choices."""
    if with_dev:
        follows = (default_dev is None or HOST.card is not None) and _family() in dev_choices
        default = _family() if follows else default_dev or dev_choices[0]
        flags = filter(None, (short_dev, "--dev"))
        parser.add_argument(*flags, choices=list(dev_choices), default=default, help="the device's family")
    if with_emit_mlir:
        parser.add_argument("--emit-mlir", action="store_true", help="print the design's MLIR, and stop")
    binaries = {"xclbin": True, "insts": True, "elf": with_elf, "pdi": with_pdi, "full-elf": with_full_elf}
    for binary in filter(binaries.get, binaries):
        parser.add_argument(f"--{binary}-path", help="where to write the simulator's, in place of running")


def add_benchmark_args(parser: ArgumentParser, *, default_warmup: int = 2, default_iters: int = 5) -> None:
    parser.add_argument("-w", "--warmup", type=int, default=default_warmup, help="launches before timing")
    parser.add_argument("-i", "--iters", type=int, default=default_iters, help="launches to time")


def add_trace_arg(parser: ArgumentParser, *, with_short: bool = True, default: int = 0) -> None:
    flags = ["-t", "--trace_size"] if with_short else ["--trace_size"]
    parser.add_argument(*flags, type=int, default=default, help="bytes of hardware trace; unused here")


def add_runtime_args(
    parser: ArgumentParser, *, with_io_sizes: bool = False, with_benchmark: bool = False
) -> None:
    """The options of a host that loads an xclbin."""
    parser.add_argument("--xclbin", required=True)
    parser.add_argument("--instr", default="instr.txt")
    parser.add_argument("-k", "--kernel", default="MLIR_AIE")
    parser.add_argument("-v", "--verbosity", type=int, default=0)
    parser.add_argument("--verify", action=BooleanOptionalAction, default=True)
    parser.add_argument("--trace-file", default="trace.txt")
    parser.add_argument("--ddr-id", type=int, default=4)
    parser.add_argument("--enable-ctrl-pkts", action="store_true")
    add_trace_arg(parser)
    for array in ("in1", "in2", "out") if with_io_sizes else ():
        parser.add_argument(f"--{array}-size", type=int, default=0, help="in bytes")
    if with_benchmark:
        add_benchmark_args(parser)


def run_design_cli(
    design: CallableDesign,
    opts: Namespace,
    *,
    compile_kwargs: Mapping[str, Any] | Callable[[Namespace], Mapping[str, Any]],
    run_and_verify: Callable[[Namespace], object] | None = None,
    device: Device | Callable[[Namespace], Device] | None = None,
    emit_mlir: Callable[[Namespace], object] | None = None,
    validate: Callable[[Namespace], object] | None = None,
) -> None:
    """Choose the device, and then print the design's MLIR or run it, as the options say."""
    if device is not None:
        set_current_device(device(opts) if callable(device) else device)
    elif getattr(opts, "dev", None):
        set_current_device(from_name(opts.dev, n_cols=1 if getattr(opts, "emit_mlir", False) else None))
    if validate is not None:
        validate(opts)

    def specialized() -> CallableDesign:
        return design.specialize(**(compile_kwargs(opts) if callable(compile_kwargs) else compile_kwargs))

    paths = {key: getattr(opts, option, None) for option, key in _PATHS.items()}
    if getattr(opts, "emit_mlir", False):
        if emit_mlir is None:
            print(specialized().as_mlir())
        else:
            emit_mlir(opts)
    elif any(paths.values()):
        specialized().compile(**paths)
    elif run_and_verify is None:
        sys.exit("this script has no run_and_verify; print its MLIR with --emit-mlir, and `anytile run` that")
    else:
        run_and_verify(opts)
