"""Replays published measurements of AMD's NPUs, and checks what each replay computes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile.npu._program import DesignKernel
from anytile.npu.iron import Program
from benchmarks.calibration import npu_designs as designs
from benchmarks.calibration._table import Row

_IRON, _AIR, _MLIR_AIE, _TAKA = "amd/IRON", "Xilinx/mlir-air", "Xilinx/mlir-aie", "Taka and others"

_GEMV_GB_A_SECOND = {"npu1": {1: 3.65, 2: 6.69, 4: 8.50}, "npu2": {1: 12.67, 2: 22.34, 4: 40.51, 8: 42.37}}
_SMALL_ADD_MICROSECONDS = {"npu1": 245, "npu2": 150}
_SCALE_CYCLES = {"scalars": 10_250, "vectors": 495, "pipelined": 72}
_ADD_MICROSECONDS = {1: 2759, 2: 1327, 4: 706, 8: 437}
_CUBE, _TILE = (2048, 2048, 2048), (64, 64, 64)
_GEMMS = [
    # The shape, the tile, the columns, the matrices that are column-major, and the microseconds.
    ("npu1", _CUBE, _TILE, 1, "", 82_700),
    ("npu1", _CUBE, _TILE, 2, "B", 24_800),
    ("npu2", _CUBE, _TILE, 1, "", 48_500),
    ("npu2", _CUBE, _TILE, 2, "B", 28_300),
    ("npu2", _CUBE, _TILE, 8, "BC", 7_900),
    ("npu2", (1792, 896, 1152), (64, 32, 48), 8, "C", 2_260),
]
_PRODUCTS_A_CYCLE = [
    ("npu1", (64, 232, 64), np.int8, 233.0),
    ("npu2", (64, 232, 64), np.int8, 450.6),
    ("npu1", (64, 104, 64), bfloat16, 112.6),
    ("npu2", (48, 152, 48), bfloat16, 158.1),
]


def rows() -> Iterator[Row]:
    yield from _fitted()
    yield from _held_out()


def _fitted() -> Iterator[Row]:
    matrix, vector = _numbers(2048, 8192), _numbers(8192)
    product = matrix.astype(np.float32) @ vector.astype(np.float32)
    nbytes = matrix.nbytes + vector.nbytes + 2 * product.size
    for chip, rates in _GEMV_GB_A_SECOND.items():
        for columns, rate in rates.items():
            report = _replay(
                chip, designs.gemv(chip, len(matrix), vector.size, columns), [matrix, vector], product
            )
            yield _timed(chip, f"GEMV 2048 x 8192, {_columns(columns)}", _IRON, nbytes / rate / 1e3, report)

    x = _numbers(2048)
    for chip, measured in _SMALL_ADD_MICROSECONDS.items():
        report = _replay(chip, designs.add(chip, "add_pipelined", x.size, 1), [x, x], x + x)
        yield _timed(chip, "add of 2,048, nearly all launch", _IRON, measured, report)

    x = _numbers(1024, dtype=np.int16)
    for manner, measured in _SCALE_CYCLES.items():
        report = _replay("npu1", designs.scale(f"scale_{manner}", x.size, 3), [x], 3 * x)
        yield _traced("npu1", f"scaling 1,024 int16, {manner}", _MLIR_AIE, measured, report)

    x = _numbers(2**24, dtype=np.int32)
    yield _timed("npu2", "copy of 64 MiB", _MLIR_AIE, 2016, _replay("npu2", designs.copy(x.size), [x], x))

    for chip, (m, k, n), dtype, rate in _PRODUCTS_A_CYCLE:
        # Ones are the same in any layout of blocks.
        a, b = np.ones(m * k, dtype), np.ones(k * n, dtype)
        report = _replay(
            chip, designs.one_product(chip, (m, k, n), dtype), [a, b], np.full(m * n, k).astype(dtype)
        )
        yield _traced(chip, f"one core, {np.dtype(dtype)} {m} x {k} x {n}", _TAKA, m * k * n / rate, report)


def _held_out() -> Iterator[Row]:
    for chip, (m, k, n), tile, columns, turned, measured in _GEMMS:
        a, b = _numbers(m, k), _numbers(k, n)
        c = a.astype(np.float32) @ b.astype(np.float32)
        design = designs.gemm(chip, (m, k, n), tile, columns, turned)
        report = _replay(chip, design, [a, b.T if "B" in turned else b], c.T if "C" in turned else c)
        yield _timed(
            chip, f"GEMM {m} x {k} x {n}, {_columns(columns)}", _IRON, measured, report, held_out=True
        )

    x = _numbers(2**22)
    for columns, measured in _ADD_MICROSECONDS.items():
        report = _replay("npu2", designs.add("npu2", "add_plainly", x.size, columns), [x, x], x + x)
        yield _timed("npu2", f"add of 2^22, {_columns(columns)}", _AIR, measured, report, held_out=True)

    yield _timed("npu2", "causal attention, length 16,384", _IRON, 47_300, _attention(16_384), held_out=True)


def _attention(length: int) -> at.Report:
    q, k, v = _numbers(3, 1, length, 64)
    want = at.device("cpu").kernel(lambda *qkv: ops.attention(*qkv, causal=True))(q, k, v).numpy()
    return _replay("npu2", designs.attention(length), [q, k, v], want, tolerance=2**-4)


def _numbers(*shape: int, dtype: Any = bfloat16) -> Any:
    return np.random.default_rng(shape).integers(-2, 3, shape, np.int8).astype(dtype)


def _columns(count: int) -> str:
    return f"{count} column" + "s" * (count > 1)


def _replay(chip: str, design: Program, inputs: list[Any], want: Any, tolerance: float = 2**-7) -> at.Report:
    with at.device(f"npu:{chip}") as device:
        kernel, got = device.kernel(design), device.empty((want.size,), inputs[0].dtype)
        assert isinstance(kernel, DesignKernel)
        report = kernel.launch(*(device.buffer(each.ravel()) for each in inputs), got, profile=True)
        assert report is not None
        want = want.ravel().astype(np.float32)
        np.testing.assert_allclose(got.numpy().astype(np.float32), want, 0, tolerance * np.abs(want).max())
    return report


def _timed(
    chip: str, what: str, source: str, measured: float, report: at.Report, *, held_out: bool = False
) -> Row:
    """The measurements are of a design that is loaded already."""
    seconds = sum(part for name, part in report.predicted.items() if name != "changes of design")
    return Row(
        chip=chip,
        what=what,
        source=source,
        measured=measured,
        predicted=1e6 * seconds,
        unit="µs",
        held_out=held_out,
    )


def _traced(chip: str, what: str, source: str, measured: float, report: at.Report) -> Row:
    start, end = (
        mark.start for actor in report.actors.values() if actor.timeline for mark in actor.timeline.marks
    )
    return Row(
        chip=chip,
        what=what,
        source=source,
        measured=measured,
        predicted=end - start,
        unit="cycles",
        held_out=False,
    )
