"""`aie.utils.ml`: what the hosts of the convolutions share. PyTorch's tensors are used as they come."""

import csv
import json
import math
import pickle
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from anytile.backend.support import user_line
from anytile.npu._sdk.products import DEFAULT_KERNEL
from anytile.npu._source import PathLike
from anytile.npu.iron._arguments import Unsupported
from anytile.npu.iron._tensor import tensor, zeros
from anytile.npu.iron._utils.host import NPUKernel

__all__ = [
    "CSVLogger",
    "CSVLoggerError",
    "DataShaper",
    "fuse_single_conv_bn_pair",
    "load_class_label",
    "run_conv_torch_test",
    "unpickle",
]

_BATCH_NORM_EPSILON = 1e-5


class CSVLoggerError(Exception):
    pass


class CSVLogger:
    """Adds rows to a file, under the columns that it has already, or else those of the first row."""

    def __init__(self, filename: PathLike, sep: str = ",") -> None:
        self._file = Path(filename).open("a+", newline="", encoding="utf-8")  # noqa: SIM115
        self._file.seek(0)
        heading = self._file.readline().removeprefix("\ufeff")
        self.columns = next(csv.reader([heading], delimiter=sep)) or None
        self._writer = csv.writer(self._file, delimiter=sep)

    def set_columns(self, columns: Iterable[str]) -> None:
        if self.columns:
            raise CSVLoggerError(f"the file has the columns {', '.join(self.columns)} already{user_line()}")
        self.columns = list(columns)
        self._writer.writerow(self.columns)

    def append(self, row: Mapping[str, object]) -> None:
        if not self.columns:
            self.set_columns(row)
        self._writer.writerow(row.get(column, "-") for column in self.columns or ())
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load_class_label(class_label_file: PathLike, num_classes: int) -> list[Any]:
    labels = json.loads(Path(class_label_file).read_bytes())
    return [labels[str(number)] for number in range(num_classes)]


def unpickle(file: PathLike) -> Any:
    """Python 2 wrote CIFAR's."""
    return pickle.loads(Path(file).read_bytes(), encoding="latin1")


def fuse_single_conv_bn_pair(bn_mean: Any, bn_var: Any, bn_wts: Any, bn_bias: Any, conv_wts: Any) -> Any:
    """Scale each output channel's weights in place, by the norm's factor as an int8. It adds no bias."""
    factors = (bn_wts / (bn_var + _BATCH_NORM_EPSILON).sqrt()).char()
    return conv_wts.mul_(factors.reshape(-1, *[1] * (conv_wts.ndim - 1)))


class DataShaper:
    def __init__(self, defOrder: str = "RC", print_info: bool = False) -> None:
        self.defOrder = defOrder

    get_dim_steps = Unsupported("DataShaper.get_dim_steps")

    def reorder_mat(
        self, mat: NDArray[Any], order: str, defOrder: str | None = None, inverse: bool = False
    ) -> NDArray[Any]:
        """The elements in `order`, where `defOrder` has a letter for each axis that the array has now.

        A letter with a number is a part of that axis of that size, so "YCXC8" has channels in groups of 8.
        An axis that does not divide is filled up with zeros.
        """
        axes, parts = defOrder or self.defOrder, re.findall(r"([A-Za-z])([1-9]\d*)?", order)
        if "".join(map("".join, parts)) != order or {letter for letter, _ in parts} != set(axes):
            raise ValueError(
                f"an order has each of the letters {axes}, with or without a size, and is not {order!r}; "
                f"groups, padding and broadcasts are not supported{user_line()}"
            )
        if mat.ndim != len(axes):
            raise ValueError(f"{axes!r} names {len(axes)} axes, and the array has {mat.ndim}{user_line()}")
        sizes, left = [1] * len(parts), dict(zip(axes, mat.shape, strict=True))
        for position, (letter, size) in reversed(list(enumerate(parts))):
            sizes[position] = int(size or left[letter])
            left[letter] = -(-left[letter] // sizes[position])
        by_axis = sorted(range(len(parts)), key=lambda position: axes.index(parts[position][0]))
        if inverse:
            return mat.reshape(sizes).transpose(by_axis).ravel()
        whole = [
            math.prod(n for n, part in zip(sizes, parts, strict=True) if part[0] == axis) for axis in axes
        ]
        padded = np.pad(mat, [(0, full - size) for full, size in zip(whole, mat.shape, strict=True)])
        return (
            padded.reshape([sizes[position] for position in by_axis]).transpose(np.argsort(by_axis)).ravel()
        )


def run_conv_torch_test(
    *,
    xclbin_path: PathLike,
    insts_path: PathLike,
    golden_model: Any,
    int_inp: Any,
    int_weights: Sequence[Any],
    out_shape_in_layout: Sequence[int],
    out_shape_final: Sequence[int],
    out_scale: float,
    atol: float,
    kernel_name: str | None = None,
    in_layout: tuple[str, str] = ("YCXC8", "CYX"),
    wts_layout: tuple[str, str] = ("OIYXI8O8", "OIYX"),
    out_reorder: tuple[str, str] = ("CDYX", "YCXD"),
    dtype_in: DTypeLike = np.int8,
    dtype_wts: DTypeLike = np.int8,
    dtype_out: DTypeLike = np.int8,
    trace_size: int = 0,
    trace_file: PathLike | None = None,
    log_dir: PathLike | None = None,
) -> bool:
    """Whether a design of an image, weights and a result is within `atol` of the model. There is no trace."""
    reorder = DataShaper().reorder_mat
    image = int_inp.detach().squeeze().numpy().astype(dtype_in)
    pixels = reorder(image, *in_layout)
    weights = np.concatenate(
        [reorder(each.detach().numpy().astype(dtype_wts), *wts_layout) for each in int_weights]
    )
    raw = zeros(math.prod(out_shape_in_layout), dtype=dtype_out)
    kernel = NPUKernel(xclbin_path, insts_path, kernel_name=kernel_name or DEFAULT_KERNEL)
    _, launch = kernel(tensor(pixels, dtype=dtype_in), tensor(weights, dtype=dtype_wts), raw)
    result = reorder(raw.numpy().reshape(out_shape_in_layout) * out_scale, *out_reorder)

    if log_dir is not None:
        Path(log_dir).mkdir(parents=True, exist_ok=True)
        stages = {"before_ifm": image, "after_ifm": pixels, "weights": weights, "after_ofm": result}
        for name, array in stages.items():
            array.tofile(Path(log_dir, f"{name}.txt"), sep=",", format="%d")
    expected = golden_model.eval()(int_inp).detach().numpy()
    passed = bool(np.allclose(result.reshape(out_shape_final), expected, rtol=0, atol=atol))
    print(f"\nAvg NPU time (modelled): {launch.npu_time // 1000}us.\n\n{'PASS!' if passed else 'Failed.'}\n")
    return passed
