"""What a user's design takes as arguments, and what its export holds."""

import os
import shutil

import numpy as np
import pytest

import anytile as at
from anytile.npu._design import elaborate
from anytile.npu._mlir.text import parse_module

X = np.arange(4, dtype=np.int32)


def test_an_export_has_the_places_that_were_simulated(npu, mlir):
    design = mlir.through_core(mlir.add("%y", "%x"))
    current = mlir.write("current.mlir", "// Mine.\n" + npu.kernel(design).sources(X)["aie.mlir"])
    assert npu.kernel(current).sources(X)["aie.mlir"] == current.read_text()

    unplaced = design.read_text().replace("aie.tile(0, 2)", "aie.logical_tile<CoreTile>(?, ?)")
    design.write_text(unplaced.replace("%core5 = aie.tile(0, 5)", "%core5 = aie.tile(0, 2)"))
    kernel = npu.kernel(design)
    exported = kernel.sources(X)["aie.mlir"]
    assert "logical_tile" not in exported
    assert [core.tile.place for core in elaborate(parse_module(exported)).cores] == [(0, 5)]
    assert "core (0, 5)" in kernel.profile(X).actors


def test_an_integer_scalar_keeps_every_bit(npu, mlir):
    design = mlir.through_core(
        "%v = memref.load %held[%c0] : memref<2xi32>",
        "memref.store %v, %y[%c0] : memref<4xi32>",
        declare='%held = aie.buffer(%core2) {sym_name = "held"} : memref<2xi32>',
        first="%low = arith.trunci %n : i64 to i32\naiex.npu.rtp_write(@held, 0, %low) : i32",
    )
    design.write_text(design.read_text().replace("runtime_sequence(", "runtime_sequence(%n: i64, "))
    kernel = npu.kernel(design)
    assert kernel(2**53 + 1, X).numpy()[0] == 1
    assert kernel(7.0, X).numpy()[0] == 7
    for wrong in (2**64, 0.5, np.nan):
        with pytest.raises(ValueError, match="must fit the sequence's int64"):
            kernel(wrong, X)


def test_arrays_may_be_longer_than_transfers_past_their_declared_end(npu, mlir):
    design = mlir.through_core(mlir.add("%y", "%x"))
    design.write_text(design.read_text().replace("4xi32> )", "4xi32> offset = 0 len = 8)"))
    with pytest.warns(RuntimeWarning, match="declares 4"):
        kernel = npu.kernel(design)
    x = np.arange(12, dtype=np.int32)
    for out in (np.full((2, 5), -1, np.int32), npu.buffer(np.full(10, -1, np.int32))):
        assert kernel(x, out=out) is out
        assert np.asarray(out).ravel().tolist() == [*range(8), -1, -1]
    with pytest.raises(ValueError, match="must have 8 elements"):
        kernel(X)


def test_folders_whose_names_are_not_utf8(mlir, tmp_path, monkeypatch):
    odd = tmp_path / os.fsdecode(b"jos\xe9")
    monkeypatch.setenv("ANYTILE_CACHE_DIR", str(odd / "cache"))
    mlir.write(odd / "headers/shift.h", "inline int shifted(int x, int n) { return x >> n; }")
    source = '#include <shift.h>\nextern "C" void f(int* x, int* y) { *y = shifted(x[0], x[1]); }'
    design = mlir.calling("f").rename(odd / "design.mlir")
    with at.device("npu") as dev:
        kernel = dev.kernel(design, link=mlir.write(odd / "f.cc", source), include_dirs=[odd / "headers"])
        assert kernel(np.int32([40, 2, 0, 0])).numpy()[0] == 10
        with pytest.raises(at.KernelFault, match=r"(?s)shifts by -1.*shift\.h:1|shift\.h:1.*shifts by -1"):
            kernel(np.int32([40, -1, 0, 0]))
        mlir.write(design, design.read_text().replace(mlir.send("out"), ""))
        with pytest.raises(at.DeadlockError, match=r"design\.mlir:\d+"):
            dev.kernel(design, link=odd / "f.cc", include_dirs=[odd / "headers"])(X)


def test_a_kernel_follows_edits_to_its_files_and_outlives_them(npu, mlir):
    text = '#include "near.h"\n#include <far.h>\nextern "C" void f(int*, int* y) { *y = NEAR + FAR + %d; }'
    source, near = mlir.write("src/f.cc", text % 100), mlir.write("src/near.h", "#define NEAR 1")
    far = mlir.write("second/far.h", "#define FAR 10")
    first = mlir.write("first/other.h", "").parent
    kernel = npu.kernel(mlir.calling("f"), link=source, include_dirs=[first, far.parent])

    def result():
        return kernel(np.zeros(4, np.int32)).numpy()[0]

    assert result() == 111
    for path, edited, wanted in [
        (near, "#define NEAR 2", 112),
        (far, "#define FAR 20", 122),
        (source, text % 200, 222),
        (first / "far.h", "#define FAR 30", 232),
    ]:
        path.write_text(edited)
        assert result() == wanted
    (first / "far.h").unlink()
    assert result() == 222
    near.write_text("#error unfinished")
    for _ in range(2):
        with pytest.raises(at.CompileError, match="unfinished"):
            result()
    near.write_text("#define NEAR 1")
    assert result() == 221
    shutil.rmtree(source.parent)
    assert result() == 221


def test_a_kernel_follows_edits_to_its_mlir_and_outlives_it(npu, mlir):
    source = mlir.write(
        "f.cc", 'extern "C" { void f(int*, int* y) { *y = 1; } void g(int*, int* y) { *y = 2; } }'
    )
    path = mlir.calling("f")
    edited = path.read_text().replace("@f(", "@g(")
    kernel = npu.kernel(path, link=source)
    assert kernel(np.zeros(4, np.int32)).numpy()[0] == 1
    path.write_text("module {")
    for _ in range(2):
        with pytest.raises(at.CompileError):
            kernel(np.zeros(4, np.int32))
    path.write_text(edited)
    assert kernel(np.zeros(4, np.int32)).numpy()[0] == 2
    path.unlink()
    assert kernel(np.zeros(4, np.int32)).numpy()[0] == 2
