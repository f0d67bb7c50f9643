"""Modelled cycles: attention beside the same function unfused, and awkward shapes beside friendly ones."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from anytile import _text, ops
from benchmarks._harness import Case

_Shapes = list[tuple[int, ...]]

_HEADS, _LENGTH, _WIDTH = 2, 2048, 64
_ATTENTION_TARGET, _CLIFF_TARGET = 0.5, 2
_SQUARES: _Shapes = [(256, 256)] * 2
_ROWS: _Shapes = [(512, 512)]
_CLIFFS: list[tuple[str, Callable[..., Any], _Shapes, _Shapes]] = [
    ("4096 products of 4 x 4", np.matmul, [(4096, 4, 4)] * 2, _SQUARES),
    ("2048 products of 5 x 6 by 6 x 6", np.matmul, [(2048, 5, 6), (2048, 6, 6)], _SQUARES),
    ("16384 products of 2 x 2", np.matmul, [(16384, 2, 2)] * 2, _SQUARES),
    ("4096 of 4 x 4, right transposed", lambda a, b: a @ b.mT, [(4096, 4, 4)] * 2, _SQUARES),
    ("8192 x 4 x 6 + 8192 x 1 x 6", np.add, [(8192, 4, 6), (8192, 1, 6)], [(512, 384), (384,)]),
    ("sums of rows of 4", lambda x: x.sum(-1), [(65536, 4)], _ROWS),
    ("sums of rows of 16", lambda x: x.sum(-1), [(16384, 16)], _ROWS),
    ("softmax of rows of 4", ops.softmax, [(65536, 4)], _ROWS),
    ("softmax of rows of 8", ops.softmax, [(32768, 8)], _ROWS),
    ("sums of 4 columns", lambda x: x.sum(0), [(65536, 4)], _ROWS),
]


def _unfused(q: Any, k: Any, v: Any) -> Any:
    return ops.softmax(q @ k.mT * _WIDTH**-0.5).astype(bfloat16) @ v


def _cycles_a_byte(device: at.Device, function: Callable[..., Any], shapes: _Shapes) -> float:
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32).astype(bfloat16) for shape in shapes]
    kernel, buffers = device.kernel(function), [*map(device.buffer, inputs)]
    got, report = kernel(*buffers), kernel.profile(*buffers)
    want = function(*(each.astype(np.float32) for each in inputs))
    np.testing.assert_allclose(got.numpy().astype(np.float32), want, 2**-7, 2**-7 * np.abs(want).max())
    assert report.cycles
    return float(report.cycles / (got.nbytes + sum(each.nbytes for each in inputs)))


def _ratios(device: at.Device) -> Iterator[tuple[str, float, float]]:
    shapes: _Shapes = [(_HEADS, _LENGTH, _WIDTH)] * 3
    unfused = _cycles_a_byte(device, _unfused, shapes)
    for name, function in (
        ("attention", lambda q, k, v: ops.attention(q, k, v)),
        ("causal attention", lambda q, k, v: ops.attention(q, k, v, causal=True)),
    ):
        yield name, _cycles_a_byte(device, function, shapes) / unfused, _ATTENTION_TARGET
    for name, work, awkward, friendly in _CLIFFS:
        yield (
            name,
            _cycles_a_byte(device, work, awkward) / _cycles_a_byte(device, work, friendly),
            _CLIFF_TARGET,
        )


def cases() -> list[Case]:
    """Nothing is timed, so this prints a table of its own and has no cases."""
    rows = [["device", "work", "ratio", "target", ""]]
    for spec in ("npu", "tenstorrent"):
        with at.device(spec) as device:
            for name, ratio, target in _ratios(device):
                rows.append(
                    [spec, name, f"{ratio:.2f}", f"{target:g}", "met" if ratio <= target else "MISSED"]
                )
    print(_text.table(rows), flush=True)
    if any(row[-1] == "MISSED" for row in rows):
        raise SystemExit(1)
    return []
