"""Reads and writes .npy and .safetensors files."""

import contextlib
import re
import types
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import safetensors.numpy

from anytile._dtypes import BFLOAT16, Array
from anytile._files import replacing

_MAX_NAMES_LISTED = 8
_TRACE_START = b'{"traceEvents"'


def read_array(argument: str) -> Array:
    """`FILE.npy`, `FILE.safetensors` or `FILE.safetensors:TENSOR`."""
    picked = (
        None if Path(argument).is_file() else re.fullmatch(r"(?is)(.*?\.(?:safetensors|npy)):(.*)", argument)
    )
    path, tensor = (Path(picked[1]), picked[2]) if picked else (Path(argument), None)
    if not (path.suffix or path.exists()):
        raise click.ClickException(f"the input {argument} is neither a file nor a number such as 0.5")
    if ":" in path.suffix:  # a name in some other archive, such as weights.npz:bias
        _format(path)
    with path.open("rb") as file:
        header = file.read(64)
    if _format(path) == ".safetensors":
        return _read_safetensors(path, tensor)
    if tensor is not None:
        raise click.ClickException(f"{path} holds one array, which has no name; leave out :{tensor}")
    try:
        array = np.asarray(np.lib.format.open_memmap(path, mode="c"))  # a kernel may change its copy
    except ValueError as error:
        raise click.ClickException(
            f"{path} is not a whole .npy file of numbers ({error}); save it again with np.save"
        ) from error
    if array.dtype != np.dtype("V2"):
        return array
    # NumPy has no bfloat16, and forgets the byte order of the void type that it reads instead.
    return array.view(">u2" if b"'>V2'" in header else "<u2").astype(np.uint16, copy=False).view(BFLOAT16)


def check_outputs(arrays: Sequence[Path], trace: Path | None, *, force: bool) -> None:
    """Before the work is done. Without `force`, a file gives way only to one of its own kind."""
    for path in arrays:
        _format(path)
    paths = [*arrays, trace] if trace else arrays
    for path in paths:
        if not path.absolute().parent.is_dir():
            raise click.ClickException(
                f"cannot write {path}: there is no folder {path.parent}; make it first"
            )
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.ClickException("the same output is given twice; give each result its own file")
    for path in paths:
        if force or not path.is_file() or not path.stat().st_size:
            continue
        if loss := _lost_to_trace(path) if path == trace else _lost_to_results(path):
            raise click.ClickException(
                f"this would replace {path}, {loss}; choose another name, or pass --force"
            )


def _lost_to_trace(path: Path) -> str | None:
    with path.open("rb") as file:
        return None if file.read(len(_TRACE_START)) == _TRACE_START else "which is not a trace"


def _lost_to_results(path: Path) -> str | None:
    if _format(path) != ".safetensors":
        return None
    with contextlib.suppress(safetensors.SafetensorError), safetensors.safe_open(path, "numpy") as file:
        if others := [name for name in list(file.keys()) if not re.fullmatch(r"result\d*", name)]:
            return f"and its tensors {_some(others)}"
    return None


def write_arrays(paths: Sequence[Path], arrays: Sequence[Array]) -> None:
    """One file for each array, or one .safetensors file for all. No file changes unless all can."""
    if len(paths) == len(arrays):
        contents = [{"result": array} for array in arrays]
    elif len(paths) == 1 and _format(paths[0]) == ".safetensors":
        contents = [{f"result{number}": array for number, array in enumerate(arrays)}]
    else:
        raise click.ClickException(
            f"the kernel has {len(arrays)} results, and -o is given {len(paths)} times; "
            "give one -o for each, or one .safetensors file for all"
        )
    with contextlib.ExitStack() as stack:
        for path, named in zip(paths, contents, strict=True):
            with stack.enter_context(replacing(path)).open("wb") as file:
                if _format(path) == ".npy":
                    # Given a real file, NumPy writes through C's buffer and ignores a failure to flush it.
                    np.save(types.SimpleNamespace(write=file.write), named["result"])
                else:
                    # It takes an array's memory for row-major, whatever its strides.
                    file.write(
                        safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in named.items()})
                    )


def _format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".npy", ".safetensors"):
        raise click.ClickException(f"{path}: an array's file must end in .npy or .safetensors")
    return suffix


def _read_safetensors(path: Path, tensor: str | None) -> Array:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            names = list(file.keys())
            if tensor is None and len(names) == 1:
                (tensor,) = names
            if tensor in names:
                array: Array = file.get_tensor(tensor)
                return array
    except (safetensors.SafetensorError, AttributeError, TypeError) as error:
        raise click.ClickException(
            f"{path} is not a whole .safetensors file of types that NumPy has ({error}); save it again"
        ) from error
    problem = f"holds {len(names)} tensors" if tensor is None else f"has no tensor {tensor!r}"
    raise click.ClickException(f"{path} {problem}; pick one as {path}:NAME, from: {_some(names) or 'none'}")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_NAMES_LISTED]) + (", ..." if names[_MAX_NAMES_LISTED:] else "")
