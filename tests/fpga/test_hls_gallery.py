"""Broken HLS kernels, each made by editing generated source, and what the simulator says about them."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.testing import assert_ulp, reference

ODD = np.linspace(-2, 2, 1025).astype(bfloat16)


@pytest.fixture(scope="module")
def dev():
    with at.device("fpga:u250") as device:
        yield device


def edit(file, pattern, replacement):
    def postprocess(name, text):
        if name != file:
            return text
        edited, count = re.subn(pattern, replacement, text)
        assert count == 1
        return edited

    return postprocess


def site(kernel, x, file, code):
    """Where some code is, as a message gives it."""
    (number,) = (n for n, line in enumerate(kernel.sources(x)[file].splitlines(), 1) if code in line)
    return f"{file}:{number}"


def centre(x):
    return x - x.max(-1, keepdims=True)


def test_a_fifo_around_a_reduction_is_too_shallow(dev):
    x = np.resize(ODD, (3, 640))  # 20 words a row
    shallow = edit("centre_kernel.cpp", r"(variable=in0_to_stage0 depth=)\d+", r"\g<1>2")
    kernel = dev.kernel(centre, postprocess=shallow)
    with pytest.raises(at.DeadlockError) as caught:
        kernel(x)
    cycle, _, _ = str(caught.value).partition("Stuck behind them")
    assert "These wait for each other, in a cycle:" in cycle
    assert "align(in0_lines) waits for room for 1 word in in0_to_stage0, which has 0 of 2 free" in cycle
    assert "stage0 waits for 1 word in v1_to_stage0, which holds 0 of 4; that is up to reduce0" in cycle
    assert site(kernel, x, "centre_kernel.cpp", "v1_to_stage0.read()") in cycle
    assert str(caught.value).endswith("these depths: in0_to_stage0 = 19. They fit in memory.")

    # The reduction gets a row's last word before the other branch is offered it, so 19 are enough.
    assert caught.value.depths == {"in0_to_stage0": 19}
    assert_ulp(dev.kernel(centre, depths=caught.value.depths)(x), reference(centre, x))
    with pytest.raises(at.DeadlockError, match="which has 0 of 18 free"):
        dev.kernel(centre, depths={"in0_to_stage0": 18})(x)


def test_without_dataflow_each_stream_must_hold_the_whole_array(dev):
    kernel = dev.kernel("exp", postprocess=edit("exp_kernel.cpp", "#pragma HLS DATAFLOW", r"// \g<0>"))
    with pytest.raises(
        at.DeadlockError, match="exp_kernel waits for room for 1 word in in0_to_stage0"
    ) as caught:
        kernel(ODD)
    assert caught.value.depths == {"in0_to_stage0": 33, "v2_to_out0": 33}


def test_a_load_forgets_the_last_partial_word(dev):
    rounded_down = edit("ports.hpp", r"beats_for\(begin \+ size, lanes\)", "(begin + size) / lanes")
    kernel = dev.kernel("exp", postprocess=rounded_down)
    assert_ulp(kernel(ODD[:1024]), reference(np.exp, ODD[:1024]))
    with pytest.raises(at.DeadlockError) as caught:
        kernel(ODD)
    message = str(caught.value)
    assert "which holds 0 of 4; that is up to load(in0), which has finished" in message
    assert "No depths up to 16,384 let it finish" in message
    assert "in0_to_stage0: load(in0) produced 32 words, and stage0 consumed 32" in message
    assert caught.value.depths is None


def test_a_store_forgets_the_last_partial_word(dev):
    rounded_down = edit(
        "ports.hpp", r"beats_for\(shape.rows \* shape.columns, lanes\)", "shape.columns / lanes"
    )
    with pytest.warns(RuntimeWarning, match="1 word left in v2_to_out0 at the end: 33 produced, 32 consumed"):
        y = dev.kernel("exp", postprocess=rounded_down)(ODD).numpy()
    assert_ulp(y[:1024], reference(np.exp, ODD[:1024]))
    assert np.isnan(y[1024])


def test_a_store_is_off_by_one(dev):
    kernel = dev.kernel("exp", postprocess=edit("ports.hpp", r"memory\[index\] =", "memory[index + 1] ="))
    with pytest.raises(
        at.KernelFault, match=r"store\(out0\): writes past the end of out0, which has 33 beats"
    ):
        kernel(ODD)


def test_two_processes_write_one_stream(dev):
    crossed = edit("vecadd_kernel.cpp", r"load\(in1, full, in1_", "load(in1, full, in0_")
    with pytest.raises(
        at.KernelFault,
        match=r"load\(in1\): writes in0_to_stage0, and so does load\(in0\); a stream has one writer",
    ):
        dev.kernel("vecadd", postprocess=crossed)(ODD, ODD)


def test_a_loop_never_ends():
    spin = edit("exp_kernel.cpp", r"v2_to_out0\.write", r"for (volatile bool more = true; more;) {}\n\g<0>")
    with at.device("fpga:u250", timeout=1) as impatient:
        with pytest.raises(at.KernelFault, match="stage0 timed out: it made no progress for 1 s"):
            impatient.kernel("exp", postprocess=spin)(ODD)
        assert_ulp(impatient.kernel("exp")(ODD), reference(np.exp, ODD))
