"""A user's own HLS design as a kernel."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import anytile as at

DESIGN = Path(__file__).with_name("designs") / "scale.cpp"


@pytest.fixture(scope="module")
def dev():
    with at.device("fpga:u250") as device:
        yield device


@pytest.fixture(scope="module")
def scale(dev):
    return dev.kernel(DESIGN, top="scale", defines={"PEDESTAL": 1})


def arguments(**changes):
    wide = np.zeros(16, np.uint32)
    wide[15] = 2**32 - 1
    x = np.array([0.5, 1 / 32, 3 / 32, 7, -100], np.float32)
    inputs = {"x": x, "gain": 2.0, "count": 5, "packet": np.array([1, 4097, 7]), "wide": wide}
    out = {"y": np.zeros(5, np.float32), "sums": np.zeros(3, np.int64), "calls": np.array([10, 0], np.uint32)}
    return [changes.get(n, v) for n, v in inputs.items()], tuple(changes.get(n, v) for n, v in out.items())


def test_every_kind_of_port(scale):
    inputs, out = arguments()
    y, sums, calls = scale(*inputs, out=out)
    assert y.tolist() == [2, 1, 1.25, 8 - 1 / 16, -8]  # ties go to even, and the ends saturate
    assert sums.tolist() == [3 * (2**32 - 1) - word for word in (1, 1, 7)]
    first = int(calls[1])
    assert scale(*inputs, out=out)[2].tolist() == [10, first + 1]
    report = scale.profile(*inputs, out=out)
    assert report.actors["load"].busy == 10 and report.channels["samples"].items == 5


def test_sources_and_pickles(scale):
    assert list(scale.sources()) == ["scale.cpp", "scale.h"]
    assert pickle.loads(pickle.dumps(scale)).sources() == scale.sources()


@pytest.mark.slow
def test_postprocess_reaches_a_header(dev):
    edited = dev.kernel([DESIGN], top="scale", postprocess=lambda name, text: text.replace("PEDESTAL", "2"))
    inputs, out = arguments()
    assert edited(*inputs, out=out)[0][0] == 3


def test_a_result_that_never_comes_is_a_deadlock(scale):
    inputs, out = arguments(sums=np.zeros(4, np.int64))
    with pytest.raises(
        at.DeadlockError, match="scale waits for 1 word in sums.*checksum, which has finished"
    ):
        scale(*inputs, out=out)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": np.zeros(5)}, TypeError, r"`float\* in` takes float32, not float64"),
        ({"count": 2.5}, TypeError, "`int count` takes a whole number that fits it, not 2.5"),
        ({"count": 2**31}, TypeError, "`int count` takes a whole number that fits it"),
        ({"gain": np.ones(2)}, TypeError, "`Sample gain` takes a number, not an array"),
        ({"packet": np.ones(2)}, TypeError, "takes integers, not float64"),
        ({"sums": np.zeros(3, np.int32)}, TypeError, "can hold its results, which int32 cannot"),
        ({"y": np.zeros(4, np.float32)}, at.KernelFault, "wrote outside out: at byte 4 of its 4"),
        ({"calls": np.zeros(1, np.uint32)}, ValueError, "has 2 elements, but its array has 1"),
    ],
)
def test_wrong_arguments(scale, changes, error, message):
    inputs, out = arguments(**changes)
    with pytest.raises(error, match=message):
        scale(*inputs, out=out)


def test_out_is_needed(scale):
    with pytest.raises(
        TypeError, match=r"\(in, gain, count, packet, wide\) as inputs and \(out, sums, calls\) as out="
    ):
        scale(*arguments()[0])


def test_wrong_kernels(dev, ecp5):
    with pytest.raises(TypeError, match="name the top function of scale.cpp, as in top='scale'"):
        dev.kernel(DESIGN)
    with pytest.raises(at.CompileError, match="cannot read .*missing.cpp"):
        dev.kernel(Path("missing.cpp"), top="top")
    with pytest.raises(ValueError, match="a Vitis HLS design runs on 'fpga:u250'"):
        ecp5.kernel(DESIGN, top="scale")


def test_a_kernel_follows_edits_to_its_files_and_outlives_them(dev, tmp_path):
    source, header = tmp_path / "top.cpp", tmp_path / "k.h"
    source.write_text('#include "k.h"\nvoid top(int* y) { y[0] = K; }\n')
    header.write_text("#define K 1\n")
    kernel, y = dev.kernel(source, top="top"), np.zeros(1, np.int32)
    assert kernel(out=y)[0] == 1
    header.write_text("#define K 2\n")
    assert kernel.sources()["k.h"] == "#define K 2\n"
    assert kernel(out=y)[0] == 2
    source.write_text(source.read_text().replace("= K", "= -K"))
    assert kernel(out=y)[0] == -2
    source.unlink()
    assert kernel(out=np.zeros(2, np.int32))[0] == -2
