"""The KERNEL argument, and the options that say where and how it is built."""

import contextlib
import functools
import importlib
import re
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click
import numpy as np

import anytile as at
from anytile._backend.kernel import BaseKernel
from anytile._backend.traced import NATIVE_KERNELS, TracedKernel
from anytile._cli.settings import settings
from anytile._dtypes import ARRAY_TYPES, BFLOAT16, FLOAT32, DType

_DTYPES = {dtype.name: dtype for dtype in ARRAY_TYPES} | {"bf16": BFLOAT16, "f32": FLOAT32}

dtype_option = functools.partial(
    click.option,
    "--dtype",
    type=click.Choice(list(_DTYPES), case_sensitive=False),
    callback=lambda context, parameter, name: _DTYPES.get(name),
)

shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="N",
    help="The inputs' shape, such as 4096 or 128x384. Repeat it to give each input its own, which may have a "
    "type, as in 128:int64, or be `scalar`, or an integer, as in scalar=3.",
)


def kernel_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add KERNEL and its options. The command passes them on to `open_kernel`."""
    option = functools.partial(click.option, multiple=True)
    for decorator in reversed(
        [
            click.argument("what", metavar="KERNEL"),
            click.option(
                "--device", "spec", default="cpu", show_default=True, help="VENDOR or VENDOR:MODEL."
            ),
            click.option("--runtime", help="One of the device's runtimes, which `anytile devices` lists."),
            option("--device-option", metavar="NAME=VALUE", help="For anytile.device, as in timeout=60."),
            option("--kernel-option", metavar="NAME=VALUE", help="For Device.kernel, as in lanes=4."),
            option("--link", type=click.Path(exists=True, path_type=Path), help="A design's C++ source."),
            option("-D", "defines", metavar="NAME[=VALUE]", help="A macro for those sources."),
            option(
                "-I", "include_dirs", type=click.Path(exists=True, path_type=Path), help="A header folder."
            ),
        ]
    ):
        command = decorator(command)
    return command


@contextlib.contextmanager
def open_kernel(
    what: str,
    spec: str,
    runtime: str | None = None,
    device_option: Sequence[str] = (),
    kernel_option: Sequence[str] = (),
    link: Sequence[Path] = (),
    defines: Sequence[str] = (),
    include_dirs: Sequence[Path] = (),
) -> Iterator[BaseKernel]:
    program = find_kernel(what)
    macros = {name: value if sign else "1" for name, sign, value in (text.partition("=") for text in defines)}
    building = {"link": list(link), "defines": macros, "include_dirs": list(include_dirs)}
    options = {name: value for name, value in building.items() if value} | settings(kernel_option)
    with at.device(spec, runtime=runtime, **settings(device_option)) as device:
        kernel = device.kernel(program, **options)
        assert isinstance(kernel, BaseKernel)
        yield kernel


def find_kernel(what: str) -> object:
    """`exp`, `vecadd`, `FILE.py:FUNCTION`, `MODULE:FUNCTION`, or the path of a vendor's own design."""
    if what.lower() in NATIVE_KERNELS:
        return what.lower()
    if Path(what).suffix.lower() == ".py":
        raise click.ClickException(f"name the function too, as in {what}:FUNCTION")
    if Path(what).is_file():
        return Path(what)
    source, _, name = what.rpartition(":")
    is_file = Path(source).suffix.lower() == ".py"
    if not is_file and not all(part.isidentifier() for part in source.split(".")):
        raise click.ClickException(
            f"there is no kernel {what!r}: give exp, vecadd, FILE.py:FUNCTION or the path of a design"
        )
    try:
        module = _execute(Path(source)) if is_file else importlib.import_module(source)
    except SystemExit as error:
        raise click.ClickException(
            f'{source} exits when it is imported; put its script under `if __name__ == "__main__":`'
        ) from error
    if not callable(function := getattr(module, name, None)):
        own = [
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        ]
        raise click.ClickException(
            f"{source} has no function {name!r}; it defines {', '.join(own) or 'none'}"
        )
    return function


def stand_in_inputs(kernel: BaseKernel, shapes: Sequence[str], dtype: DType | None) -> list[object]:
    """Inputs of the shapes that the user typed, which take no memory."""
    if kernel.fixed_inputs is not None:
        return [np.broadcast_to(np.zeros((), spec.dtype), spec.shape) for spec in kernel.fixed_inputs]
    if not shapes:
        raise click.UsageError("Missing option '--shape', as in --shape 4096.")
    if len(shapes) == 1 and isinstance(kernel, TracedKernel):
        shapes = list(shapes) * max(1, kernel.arity[0])
    return [_stand_in(text, BFLOAT16 if dtype is None else dtype) for text in shapes]


def _stand_in(text: str, dtype: DType) -> object:
    if scalar := re.fullmatch(r"scalar(?:=(-?\d{1,18}))?", text.lower()):
        return 0.0 if scalar[1] is None else int(scalar[1])
    shape, colon, name = text.partition(":")
    if colon and name.lower() not in _DTYPES:
        raise click.BadParameter(f"{name!r} is none of {', '.join(_DTYPES)}", param_hint="--shape")
    return np.broadcast_to(np.zeros((), _DTYPES.get(name.lower(), dtype)), _shape(shape))


def _shape(text: str) -> list[int]:
    sizes = [size.strip() for size in text.lower().strip("()[], ").replace("x", ",").split(",")]
    # "1,024" could be one size or two.
    if not all(size.isdecimal() and size == str(int(size)) for size in sizes):
        raise click.BadParameter(f"{text!r} is no shape; write 4096, 128x384 or scalar", param_hint="--shape")
    return [int(size) for size in sizes]


def _execute(path: Path) -> types.ModuleType:
    """As a module that is not `__main__`, with its folder importable, and never from a stale .pyc."""
    if b"\0" in (source := path.read_bytes()):
        raise click.ClickException(f"{path} is not UTF-8 text (it may be UTF-16); save it as UTF-8")
    code = compile(source, path, "exec", dont_inherit=True)
    module = sys.modules["__kernel__"] = types.ModuleType("__kernel__")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.absolute().parent))
    exec(code, vars(module))
    return module
