"""Broken RTL kernels, and what is said about each."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.testing import assert_ulp

X = np.ones(100, bfloat16)


def editing(file, pattern, replacement):
    def postprocess(name, text):
        if name != file:
            return text
        edited, count = re.subn(pattern, replacement, text, count=1)
        assert count == 1
        return edited

    return postprocess


def broken_exp(device, pattern, replacement):
    return device.kernel("exp", postprocess=editing("exp_kernel.v", pattern, replacement))


def test_a_fifo_too_shallow_for_the_row_that_goes_around_a_reduction(ecp5):
    def below_peak(x):
        return x - x.max(-1, keepdims=True)

    kernel = ecp5.kernel(below_peak, depths={"in0_to_stage0": 16})
    with pytest.raises(at.DeadlockError) as caught:
        kernel(X)
    assert str(caught.value).splitlines() == [
        "below_peak_kernel stalled: no word has crossed a port since cycle 16",
        "  FIFO in0_to_stage0 is full (16 of 16 words), from in0 to stage0",
        "  FIFO v1_to_stage0 is empty (0 of 4 words), from reduce0 to stage0",
        "  port in0 took 16 of 100 words",
        "  port out0 gave 0 of 100 words",
        "A copy of the run finished with these depths: in0_to_stage0 = 99.",
        "A full FIFO is too shallow: in0_to_stage0 was worked out to need 4,114; "
        "raise it in depths=, or leave it out.",
    ]
    assert caught.value.depths == {"in0_to_stage0": 99}
    # That is a word less than the row, which is just where this kernel's own FIFO gives out.
    assert_ulp(kernel(X[:17]), np.zeros(17))
    with pytest.raises(at.DeadlockError, match="in0_to_stage0 = 17\\."):
        kernel(X[:18])


def test_a_pipeline_that_swallows_its_words(ecp5):
    with pytest.raises(
        at.DeadlockError, match=r"in0 took 100 of 100 words\n.*out0 gave 0 .*\nCheck what post"
    ):
        broken_exp(ecp5, r"_valid\(in0_tvalid\)", "_valid(1'b0)")(X)


def test_a_lost_tlast(ecp5):
    with pytest.raises(at.KernelFault, match="out0 did not raise tlast at the end of a row, at word 100"):
        broken_exp(ecp5, r"_last\(in0_tlast\)", "_last(1'b0)")(X)


def test_a_tkeep_that_drops_a_byte(ecp5):
    with pytest.raises(
        at.KernelFault, match="out0 did not mark exactly the row's bytes in tkeep, at word 1;"
    ):
        broken_exp(ecp5, "out0_tkeep = 2'h3", "out0_tkeep = 2'h1")(X)


def test_a_pipeline_that_ignores_back_pressure(ecp5, stalling):
    x = np.linspace(-4, 4, 300).astype(bfloat16)
    ignoring = r"_ready\(out0_tready\)", "_ready(1'b1)"
    assert_ulp(broken_exp(ecp5, *ignoring)(x), np.exp(x.astype(float)))
    with pytest.raises(at.KernelFault, match=r"out0 (changed tdata while it waited|lowered tvalid before)"):
        broken_exp(stalling, *ignoring)(x)


def test_a_syntax_error(ecp5):
    with pytest.raises(
        at.CompileError, match=r"yosys refuses exp_kernel.v:\nexp_kernel.v:\d+: ERROR: syntax"
    ):
        broken_exp(ecp5, "endmodule", "end module")(X)


def test_a_port_of_another_width(ecp5):
    with pytest.raises(at.CompileError, match="port in0_tkeep must have 2 bits .* but it has 4"):
        broken_exp(ecp5, r"input \[1:0\] in0_tkeep;\s+wire \[1:0\]", "input [3:0] in0_tkeep; wire [3:0]")(X)


def test_an_operator_with_no_register(ecp5):
    wires = (
        "module anytile_bf16_exp(input clk, enable, input [15:0] a, output [15:0] y); assign y = a; endmodule"
    )
    with pytest.raises(at.CompileError, match="y must come from registers"):
        ecp5.kernel("exp", postprocess=editing("anytile_bf16_exp.v", r"(?s).*", wires))(X)
