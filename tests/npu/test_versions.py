"""An export has the syntax of the version of mlir-aie that it is for, whichever its design was written in."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at

X = np.arange(4, dtype=np.int32)
NEWEST = "4bf22b68b"


@pytest.fixture(scope="module")
def newest():
    with at.device("npu", mlir_aie=NEWEST) as device:
        yield device


def test_an_acquire_has_the_form_of_each_version(npu, newest, mlir):
    design = mlir.through_core(mlir.add("%y", "%x", "%x"))
    for device, version, has_subview in [(npu, "1.4.1", True), (newest, NEWEST, False)]:
        files = device.kernel(design).sources(X)
        assert ("subview.access" in files["aie.mlir"]) == has_subview
        assert f"syntax of mlir-aie {version}." in files["Makefile"]
        design = mlir.write(f"{version}.mlir", files["aie.mlir"])
        assert np.array_equal(device.kernel(design)(X), 2 * X)


def test_a_generated_design_has_it_too(npu, newest):
    x = np.linspace(-2, 2, 3000).astype(bfloat16)
    assert "subview" not in newest.kernel("exp").sources(x)["aie.mlir"]
    assert np.array_equal(newest.kernel("exp")(x), npu.kernel("exp")(x))


def test_former_spellings_are_brought_up_to_date(npu, mlir):
    declare = '%b = aie.buffer(%core2) {sym_name = "b"} : memref<4xi32> = dense<1>'
    writes = """aiex.npu.rtp_write(@b, 1, 7)
        aiex.npu.maskwrite32 {buffer = @b, address = 2, value = 0xffffffff, mask = 0xf0}"""
    design = mlir.through_core(mlir.add("%y", "%x", "%b"), declare=declare, first=writes, pattern=", 0, 4")
    design.write_text(design.read_text().replace("aie.runtime", "aiex.runtime"))
    written = npu.kernel(design).sources(X)["aie.mlir"]
    for form in (
        r"aie\.runtime",
        "offset = 0 len = 4",
        r"rtp_write\(@b, 1, %",
        r"maskwrite32\(%\w+, %\w+, %",
    ):
        assert re.search(form, written)
    assert npu.kernel(mlir.write("again.mlir", written))(X).numpy().tolist() == [1, 8, 0xF3, 4]


def test_an_unknown_version():
    with pytest.raises(ValueError, match="mlir_aie= is '1.4.1' or '4bf22b68b', not '1.2'"):
        at.device("npu", mlir_aie="1.2")


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
@pytest.mark.parametrize("values", [[-np.inf] * 4, [np.inf, np.nan, -0.0, 1 / 3], [3e38, 1e-38, 65408, 1]])
def test_initial_values_survive_printing(npu, mlir, dtype, values):
    want, kind = np.array(values, dtype), f"4x{'bf16' if dtype is bfloat16 else 'f32'}"
    table = f'%b = aie.buffer(%core2) : memref<{kind}> = dense<"0x{want.tobytes().hex()}">'
    design = mlir.through_core(
        f"memref.copy %b, %y : memref<{kind}> to memref<{kind}>", declare=table, kind=kind
    )
    printed = mlir.write("printed.mlir", npu.kernel(design).sources(want)["aie.mlir"])
    assert npu.kernel(printed)(want).numpy().tobytes() == want.tobytes()
