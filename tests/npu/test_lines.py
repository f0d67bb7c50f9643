"""An operation that is copied from a like line is what the parser would have read."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.npu._mlir import lines, text


def test_a_design_reads_the_same_with_copies_and_without(npu, monkeypatch):
    kernel = npu.kernel(lambda a, b, c: a @ b + c)
    shapes = [(150, 70), (70, 200), (150, 200)], [(170, 70), (70, 200), (170, 200)]
    designs = [kernel.sources(*(np.ones(shape, bfloat16) for shape in each))["aie.mlir"] for each in shapes]
    copied = [text.parse_module(design) for design in designs]
    assert lines.models
    monkeypatch.setattr(lines.Line, "at", lambda *_: None)
    for module, design in zip(copied, designs, strict=True):
        read = text.parse_module(design)
        assert module.is_structurally_equivalent(read)
        assert [op.location for op in module.walk()] == [op.location for op in read.walk()]


def test_a_like_line_on_other_types_is_still_checked():
    right = "%a = arith.constant 1 : i32\n%b = arith.addi %a, %c : i32\n%d = arith.constant 2 : i32\n"
    right = "%c = arith.constant 3 : i32\n" + right
    text.parse_module(right)
    with pytest.raises(at.CompileError, match="i64"):
        text.parse_module(right.replace("1 : i32", "1 : i64"))
