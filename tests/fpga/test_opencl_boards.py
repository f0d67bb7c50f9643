"""The Makefiles and the way to a board, with scripts that stand in for v++ and aoc."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile._jit import compile_library
from anytile.fpga._flows import hls
from anytile.fpga._vendor.make import build
from anytile.fpga._vendor.opencl import runtimes
from anytile.testing import assert_ulp, reference

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

X = np.linspace(-4, 4, 1025).astype(bfloat16)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A folder on PATH with the tools of vendor_tools.py."""
    folder = tmp_path / "tools"
    folder.mkdir()
    (folder / "stand_in.py").write_text(Path(__file__).with_name("vendor_tools.py").read_text())
    for tool in ("v++", "emconfigutil", "aoc"):
        (folder / tool).write_text(f'#!/bin/sh\nexec "{sys.executable}" "{folder}/stand_in.py" {tool} "$@"\n')
        (folder / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


def calls(tools):
    return [json.loads(line) for line in (tools / "calls").read_text().splitlines()]


def make(folder, sources, *arguments):
    for name, text in sources.items():
        (folder / name).write_text(text)
    subprocess.run(["make", *arguments], cwd=folder, check=True, capture_output=True)


def emulator_binary(kernel_name):
    """exp, whose one OpenCL kernel has the very arguments of the HLS one."""
    with at.device("fpga:arria10") as dev:
        kernel = dev.kernel("exp", postprocess=lambda name, text: text.replace("stage0", kernel_name))
        return kernel.specialise([X]).executable.steps[0].runner.launcher.runner.binary.read_bytes()


def built(path):
    """What a stand-in was asked to build."""
    return json.loads(path.read_text())


def test_vitis_makefile_spreads_ports_over_the_banks_of_a_u250(tools, tmp_path):
    with at.device("fpga:u250") as dev:
        sources = dev.kernel(lambda a, b, c, scale: (a + b * scale, c)).sources(X, X, X, 2.0)
    make(tmp_path, sources)
    assert built(tmp_path / "lambda_kernel.xclbin")["banks"] == {
        "in0": 0,
        "in1": 1,
        "in2": 2,
        "out0": 3,
        "out1": 0,
    }


@pytest.mark.parametrize(
    "mistake",
    [("--kernel exp", "--kernel other"), ("unit.in0", "unit.in7"), ("DDR[1]", "DDR[4]"), ("--link", "--lnk")],
)
def test_the_stand_in_refuses_what_vitis_would(tools, tmp_path, mistake):
    with at.device("fpga:u250") as dev:
        sources = dev.kernel("exp").sources(X)
    with pytest.raises(subprocess.CalledProcessError):
        make(tmp_path, sources | {"Makefile": sources["Makefile"].replace(*mistake)})


def test_make_builds_again_for_another_setting_or_header_and_only_then(tools, tmp_path):
    header = tmp_path / "my headers" / "mine.h"
    header.parent.mkdir()
    header.write_text("// one")
    with at.device("fpga:u250") as dev:
        sources = dev.kernel("exp").sources(X)
    sources["ports.hpp"] += f'#include "{header}"\n'
    product = tmp_path / "exp_kernel.xclbin"
    make(tmp_path, sources, "TARGET=hw_emu")
    assert built(product)["target"] == "hw_emu"
    make(tmp_path, {}, "TARGET=hw")
    assert built(product)["target"] == "hw"
    make(tmp_path, {}, "PLATFORM=other")
    make(tmp_path, {}, "PLATFORM=other")
    assert built(product)["platform"] == "other" and len(calls(tools)) == 6

    header.write_text("// two")
    (tools / "unlicensed").touch()
    with pytest.raises(subprocess.CalledProcessError):
        make(tmp_path, {}, "PLATFORM=other")
    assert built(product)["platform"] == "other"


def test_a_cached_binary_follows_its_headers(tools, tmp_path):
    header = tmp_path / "mine.h"
    header.write_text("// one")
    with at.device("fpga:u250") as dev:
        sources = dev.kernel("exp").sources(X)
    sources["ports.hpp"] += f'#include "{header}"\n'
    for text, builds in [("// one", 1), ("// one", 1), ("// two", 2)]:
        header.write_text(text)
        build(sources, "v++", ["exp_kernel.xclbin"])
        assert len(calls(tools)) == 2 * builds


def test_a_binary_that_xrt_refuses_is_named_and_the_next_one_runs(tmp_path, monkeypatch):
    library = compile_library({"xrt.cpp": Path(__file__).with_name("xrt_double.cpp").read_text()}, name="XRT")
    monkeypatch.setenv("XILINX_XRT", str(tmp_path))
    monkeypatch.setattr(hls, "XRT", dataclasses.replace(runtimes.XRT, library=str(library)))
    for name, contents in {"good": b"xclbin2\0good", "refused": b"xclbin2\0", "zeros": bytes(4096)}.items():
        (tmp_path / name).write_bytes(contents)
    with at.device("fpga:u250", runtime="vendor") as dev:
        good = dev.kernel("exp", binary=tmp_path / "good")
        for name, why in [("refused", "OpenCL error -6"), ("zeros", "does not start with")]:
            good(X)
            with pytest.raises(
                at.CompileError, match=f"cannot load .*{name} on .*{why}.*xbmgmt program --shell"
            ):
                dev.kernel("exp", binary=tmp_path / name)(X)
        good(X)
        with pytest.raises(at.ResourceError, match="do not fit in the memory of fpga:u250"):
            good(np.zeros(2**20, bfloat16))


@pytest.mark.vendor
def test_make_builds_again_for_another_board(tools, tmp_path):
    with at.device("fpga:arria10") as dev:
        make(tmp_path, dev.kernel("exp").sources(X))
    make(tmp_path, {}, "BOARD=pac_a10")
    assert built(tmp_path / "exp_kernel.aocx")["board"] == "pac_a10"


def test_a_platform_stays_text(tools, tmp_path):
    platform = "/opt/aws f1/é $(shell touch oops) `touch oops` \"; #'%,.xpfm"
    with at.device("fpga:u250", platform=platform, target="HW_EMU") as dev:
        make(tmp_path, dev.kernel("exp").sources(X))
    assert [call[2:6] for call in calls(tools)] == [["--target", "hw_emu", "--platform", platform]] * 2
    assert not any("DDR" in word for word in calls(tools)[1]) and not (tmp_path / "oops").exists()


def test_xrt_without_a_card_is_unavailable(monkeypatch, tmp_path):
    monkeypatch.setenv("XILINX_XRT", str(tmp_path))
    monkeypatch.setattr(
        hls, "XRT", runtimes.Runtime(str(tmp_path / "none.so"), "Xilinx", runtimes.XRT.remedy)
    )
    with pytest.raises(
        at.DeviceUnavailable, match=r"cannot open fpga:u250 \(vendor\): .*none.so.*; install XRT"
    ):
        at.device("fpga:u250", runtime="vendor")


@pytest.mark.vendor
def test_the_host_runs_what_vitis_built(tools, monkeypatch):
    (tools / "binary").write_bytes(emulator_binary("exp_kernel"))
    monkeypatch.setenv("XILINX_XRT", str(tools))
    monkeypatch.setattr(hls, "XRT", runtimes.emulator())
    with at.device("fpga:u250", runtime="vendor", target="hw_emu") as dev:
        for length in (1025, 7):
            assert_ulp(dev.kernel("exp")(X[:length]), reference(np.exp, X[:length]))
        assert dev._flow._worker.call(os.getenv, "XCL_EMULATION_MODE") == "hw_emu"
    assert [call[0] for call in calls(tools)] == ["emconfigutil", "v++", "v++"]


@pytest.mark.vendor
def test_the_host_runs_what_aoc_built(tools, monkeypatch):
    binary = emulator_binary("stage0")
    monkeypatch.setattr(runtimes, "INTEL_BOARD", runtimes.emulator())
    with at.device("fpga:arria10", board="pac a10") as dev:
        (tools / "unlicensed").touch()
        with pytest.raises(
            at.CompileError, match=r"(?s)aoc did not build exp_kernel.aocx:.*ERROR: no licence"
        ):
            dev.kernel("exp")(X)
        (tools / "unlicensed").unlink()
        (tools / "binary").write_bytes(binary)
        assert_ulp(dev.kernel("exp")(X), reference(np.exp, X))
    assert "-board=pac a10" in calls(tools)[-1]


@pytest.mark.vendor
def test_another_vendors_platform_is_never_taken(monkeypatch):
    wanted = runtimes.Runtime(runtimes.emulator().library, runtimes.INTEL_BOARD.platform, "install it")
    monkeypatch.setattr(runtimes, "INTEL_BOARD", wanted)
    with pytest.raises(
        at.DeviceUnavailable, match="no OpenCL platform named FPGA SDK for OpenCL, only .*Emulation"
    ):
        at.device("fpga:arria10", board="a10gx")
