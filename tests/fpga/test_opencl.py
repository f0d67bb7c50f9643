"""The OpenCL host on Intel's emulator."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile._cli import main
from anytile.fpga._vendor.opencl import host, runtimes, session
from anytile.testing import assert_ulp, reference

vendor = pytest.mark.vendor


@pytest.fixture(scope="module")
def dev():
    with at.device("fpga:arria10") as device:
        yield device


def whole(shape, dtype=bfloat16):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def two_stages(a, b):
    return a + at.stage(a + b)


def every_span(x, bias, scale):
    return x * scale + bias - x.max(-1, keepdims=True), x.sum(-1)


def dense(x, weight, bias):
    return x @ weight + bias


def test_a_missing_emulator_names_the_extra(monkeypatch):
    monkeypatch.setattr(runtimes, "_EMULATOR_PACKAGES", ("a-package-that-is-not-installed",))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(at.DeviceUnavailable, match=r'pip install "\.\[fpga-intel\]"'):
        at.device("fpga:arria10")


@vendor
def test_stages_are_kernels_that_a_channel_joins(dev):
    a, b = whole((2, 1025))
    source = dev.kernel(two_stages, depths={"v3_to_stage1": 7}).sources(a, b)["two_stages_kernel.cl"]
    assert source.count("SINGLE_WORK_ITEM") == 2
    assert "channel Word16 v3_to_stage1 __attribute__((depth(7)));" in source


@vendor
def test_rows_of_any_length_meet_an_odd_number_of_lanes(dev):
    kernel = dev.kernel(every_span, lanes=7)
    for shape in [(1, 2), (40, 3), (5, 7), (3, 33), (2, 4096)]:
        inputs = whole(shape), whole(shape[-1:]), 3.0
        assert_ulp(kernel(*inputs), reference(every_span, *inputs))


@vendor
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (two_stages, [(2500,), (2500,)]),
        (lambda x, bias: every_span(x, bias, 2), [(50, 45), (45,)]),
        (dense, [(50, 20), (20, 45), (45,)]),
        (dense, [(5, 10, 20), (5, 20, 45), (45,)]),
    ],
    ids=["elements", "rows", "rows of a product", "matrices"],
)
def test_long_work_is_cut_into_launches(dev, monkeypatch, function, shapes):
    monkeypatch.setattr(host, "PIECE", 30)
    calls, real = [], host.Program.run
    monkeypatch.setattr(host.Program, "run", lambda *given: calls.extend(given[1]) or real(*given))
    inputs = [whole(shape) for shape in shapes]
    assert_ulp(dev.kernel(function)(*inputs), reference(function, *inputs))
    assert len(calls) >= 3


@vendor
def test_the_most_kernels_run_side_by_side_and_one_more_is_refused(dev):
    def chain(stages):
        def function(x):
            for _ in range(stages):
                x = at.stage(x + 1)
            return x

        return function

    x = whole(3, np.float32)
    assert_ulp(dev.kernel(chain(30), lanes=1)(x), x + 30)
    with pytest.raises(at.ResourceError, match="may have 30 kernels, and its stages and reductions make 31"):
        dev.kernel(chain(31))(x)


@vendor
def test_a_deadlock_ends_at_the_time_out_and_the_device_goes_on():
    x = whole((2, 640))
    with at.device("fpga:arria10", timeout=2) as impatient:
        kernel = impatient.kernel(ops.softmax, depths={"v3_to_stage1": 2})
        unread = kernel(x[:, :32])
        began = time.monotonic()
        with pytest.raises(
            at.KernelFault,
            match="softmax_kernel timed out: stage0, reduce1, rows0, stage1 had not ended after 2 s",
        ):
            kernel(x)
        assert time.monotonic() - began >= 2
        assert_ulp(unread, reference(ops.softmax, x[:, :32]), 1)
        assert_ulp(impatient.kernel("exp")(x), reference(np.exp, x))


@vendor
def test_a_compile_error_gives_the_line(dev):
    def mistype(name, text):
        return text.replace("exp_bf16(in0", "exp_bf61(in0")

    with pytest.raises(at.CompileError, match=r"exp_kernel.cl:\d+:\d+: error: .*'exp_bf61'"):
        dev.kernel("exp", postprocess=mistype)(whole(4))


@vendor
def test_the_emulators_own_binary_reloads_in_another_process(dev, tmp_path):
    a, b = whole((2, 1025))
    subtracting = dev.kernel(two_stages, postprocess=lambda name, text: text.replace("v0 + v1", "v0 - v1"))
    path = tmp_path / "déjà built.AOCX"
    path.write_bytes(
        subtracting.specialise([a, b]).executable.steps[0].runner.launcher.runner.binary.read_bytes()
    )
    with at.device("fpga:arria10") as other:
        assert_ulp(other.kernel(two_stages, binary=path)(a, b), a + (a - b))

        with pytest.raises(at.CompileError, match="looking for the kernel reduce0 gave OpenCL error -46"):
            other.kernel(ops.softmax, binary=path)(a)
        for contents in (b"", b"no binary at all"):
            path.write_bytes(contents)
            with pytest.raises(at.CompileError, match="cannot load .*built.AOCX on fpga:arria10"):
                other.kernel(two_stages, binary=path)(a, b)
        with pytest.raises(at.CompileError, match="No such file"):
            other.kernel(two_stages, binary=tmp_path / "missing.aocx")(a, b)
        assert_ulp(other.kernel(two_stages)(a, b), reference(two_stages, a, b))


@vendor
def test_a_second_card_is_not_there():
    with pytest.raises(at.DeviceUnavailable, match="has no accelerator at index 1: it has 1"):
        at.device("fpga:arria10", index=1)


@vendor
def test_an_encoder_layer(dev, check_encoder_layer):
    check_encoder_layer(dev)


@vendor
def test_a_buffer_is_copied_only_when_the_other_side_has_changed_it(dev):
    x = np.ones(4096, np.float32)
    add, a, b = dev.kernel(np.add), dev.buffer(x), dev.buffer(x)
    assert [add.profile(a, b).host_bytes for _ in range(2)] == [2 * x.nbytes, 0]
    b[7].write(np.array(5, np.float32))
    total, report = add.run_profiled([a, b])
    assert report.host_bytes == x.nbytes
    # On another port, on two at once, and in place.
    twice, report = add.run_profiled([total, total])
    assert report.host_bytes == add.run_profiled([a, twice], twice)[1].host_bytes == 0
    assert total.numpy()[6:9].tolist() == [2, 6, 2] and twice.numpy()[6:9].tolist() == [5, 13, 5]


@vendor
def test_results_on_the_card_outlast_another_binary_and_the_device():
    x = whole(100)
    with at.device("fpga:arria10") as dev:
        first, second = dev.kernel("exp")(x), dev.kernel("vecadd")(x, x)
    assert_ulp((first, second), (reference(np.exp, x), 2 * x))


@vendor
def test_a_result_that_a_crash_took_is_an_error_to_read():
    x = whole(100)
    with at.device("fpga:arria10") as dev:
        exp = dev.kernel("exp")
        lost = exp(x)
        dev._flow._card.worker.close()
        assert_ulp(exp(x), reference(np.exp, x))
        with pytest.raises(at.KernelFault, match="are lost; compute it again"):
            lost.numpy()
        with pytest.raises(at.KernelFault, match="are lost; compute it again"):
            exp(lost, out=lost)
        assert exp(x, out=lost) is lost
        assert_ulp(lost, reference(np.exp, x))


@vendor
def test_ctrl_c_while_the_emulator_compiles_loses_no_result(dev, monkeypatch):
    x, card = whole(100), dev._flow._card
    unread, call = dev.kernel("exp")(x), card.worker.call

    def interrupted(function, *arguments, **options):
        if function != card.session.compile:
            return call(function, *arguments, **options)
        card.worker.close()
        raise KeyboardInterrupt

    monkeypatch.setattr(card.worker, "call", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dev.kernel("exp", postprocess=lambda name, text: text + "// never compiled\n")(x)
    assert_ulp(unread, reference(np.exp, x))


def test_a_port_keeps_its_own_copy_for_as_long_as_its_window_is_the_same(monkeypatch):
    """Or the card would copy a whole buffer for each piece of a block kernel."""
    card = mock.Mock(**{"run.return_value": [], "allocate.side_effect": ["held", "own"]})
    monkeypatch.setattr(session, "_host", lambda _: card)
    monkeypatch.setattr(session, "_held", {})
    windows = {name: session.Window(0, 256, 0, 256, True, name == "out0") for name in ("in0", "out0")}
    session.Session("card", runtimes.XRT, 0).run(Path("k"), [list(windows)], [windows] * 3, {0}, {}, 1)
    run = mock.call.run(1)
    assert [each for each in card.mock_calls if each[0] in ("copy", "run")] == [
        mock.call.copy("held", 0, "own", 0, 256),
        *[run] * 3,
        mock.call.copy("own", 0, "held", 0, 256),
    ]


@pytest.mark.parametrize("spec", ["fpga:u250", pytest.param("fpga:arria10", marks=vendor)])
def test_a_part_of_a_buffer_is_written_and_no_more(spec):
    def patch(x, y):
        x[:5] = y * 2

    with at.device(spec) as dev:
        x = dev.buffer(np.ones(40, np.float32))
        dev.kernel(patch)(x, np.arange(5, dtype=np.float32))
        assert x.numpy().tolist() == [0, 2, 4, 6, 8] + [1] * 35


@vendor
def test_an_export_runs_by_itself_on_the_emulator(dev, tmp_path, monkeypatch):
    source = "def f(x, w, scale):\n    return (x[:, 1:] @ w.T).max(-1) * scale\n"
    (tmp_path / "model.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    shapes = "--shape", "5x8", "--shape", "3x7", "--shape", "scalar"
    assert (
        not CliRunner()
        .invoke(main, ["export", "model.py:f", "--device", "fpga:arria10", *shapes, "-o", "f"])
        .exit_code
    )
    rng = np.random.default_rng(0)
    x, w = rng.integers(-3, 4, (5, 8)), rng.integers(-3, 4, (3, 7))
    np.save("x.npy", x.astype(bfloat16)), np.save("w.npy", w.astype(bfloat16))
    for folder in tmp_path.glob("f/launch*"):  # in place of aoc
        sources = {file.name: file.read_text() for file in folder.iterdir()}
        shutil.copy(dev._flow._card.compile(sources, "f_kernel.cl"), folder)
    (tmp_path / "emulator.icd").write_text(runtimes.emulator().library)
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path), "FPGA_PLATFORM": "FPGA Emulation"}
    subprocess.run(
        [sys.executable, "f/run.py", "x.npy", "w.npy", "0.5", "-o", "y.npy"], env=environment, check=True
    )
    assert_ulp(np.load("y.npy").view(bfloat16), (x[:, 1:] @ w.T).max(-1) / 2)


@vendor
def test_one_binary_does_not_stand_for_several_launches(dev, tmp_path):
    kernel = dev.kernel(lambda x: (x + 1, x[1:] * 2), binary=tmp_path / "one.aocx")
    with pytest.raises(ValueError, match="binary= holds one launch"):
        kernel(np.ones(3, np.float32))
