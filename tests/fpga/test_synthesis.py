"""Yosys, nextpnr and ecppack."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from ml_dtypes import bfloat16

import anytile as at
from anytile.fpga import _tools
from anytile.fpga._commands import synth

X = np.ones(8, bfloat16)
BITSTREAM_PREAMBLE = b"\xff\xff\xbd\xb3"


@pytest.mark.vendor
def test_exp_meets_its_targets_and_the_makefile_gives_the_same_bitstream(ecp5, tmp_path):
    result = ecp5.kernel("exp").synthesize(X, folder=tmp_path / "é x")
    assert 0 < result.luts <= 300
    assert (result.dsps, result.brams) == (0, 4)
    assert result.fmax_mhz >= 125
    bitstream = result.bitstream.read_bytes()
    assert BITSTREAM_PREAMBLE in bitstream[:100]

    for name, text in ecp5.kernel("exp").sources(X).items():
        (tmp_path / name).write_text(text)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["make"], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert (tmp_path / "exp_kernel.bit").read_bytes() == bitstream
    for folder in (tmp_path, result.bitstream.parent):
        assert subprocess.run(["make", "--question"], cwd=folder, check=False).returncode == 0


@pytest.mark.vendor
def test_vecadd_meets_its_targets_from_the_command_line(tmp_path):
    run = CliRunner().invoke(synth, ["vecadd", "--device", "FPGA:ecp5-25k", "-o", str(tmp_path), "--json"])
    result = json.loads(run.stdout)
    assert 0 < result["luts"] <= 440
    assert result["fmax_mhz"] >= 141
    assert Path(result["bitstream"]).is_file()


@pytest.mark.vendor
def test_more_ports_than_pins_go_in_a_harness_that_keeps_every_lane(ecp5, tmp_path):
    assert ecp5.kernel("exp", lanes=6).synthesize(X, folder=tmp_path).brams == 24
    assert (tmp_path / "exp_kernel_harness.v").is_file()


@pytest.mark.vendor
def test_a_design_that_does_not_fit(ecp5, tmp_path):
    def deep(x):
        return abs(at.stage(-x))

    with pytest.raises(at.ResourceError, match=r"ecp5-25k: it needs \d+ block RAMs \(the part has 56\)"):
        ecp5.kernel(deep, depths={"v2_to_stage1": 65_536}).synthesize(X, folder=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def quick_tools(monkeypatch):
    """Routing is too slow for tests of the files alone, so each tool only writes the files that it names."""

    def run(tool, *arguments, folder, subject):
        if tool == "yosys" and not any("synth_ecp5" in argument for argument in arguments):
            real(tool, *arguments, folder=folder, subject=subject)
            return
        if "broken" in (folder / "exp_kernel.v").read_text():
            raise at.CompileError("yosys refuses exp_kernel")
        for name in re.findall(r"[\w.]+\.(?:log|d|json|config|bit)\b", " ".join(arguments)):
            (folder / name).write_bytes((folder / "exp_kernel.v").read_bytes())
        cells = {cell: {"used": 1} for cell in ("TRELLIS_COMB", "TRELLIS_FF", "MULT18X18D", "DP16KD")}
        (folder / "report.json").write_text(
            json.dumps({"utilization": cells, "fmax": {"c": {"achieved": 1}}})
        )

    real = _tools.run
    monkeypatch.setattr(_tools, "run", run)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def appending(comment):
    return lambda name, text: f"{text}// {comment}\n" if name == "exp_kernel.v" else text


@pytest.mark.parametrize("name", ["Makefile", "exp_kernel.v", "exp_kernel.bit", "report.json", "yosys.log"])
def test_a_users_file_or_edit_is_replaced_only_by_force(quick_tools, tmp_path, name):
    command = ["exp", "--device", "fpga:ecp5-25k", "-o", str(tmp_path)]
    for _ in ("in a new folder", "after a synthesis"):
        (tmp_path / name).write_text("mine")
        before = contents(tmp_path)
        run = CliRunner().invoke(synth, command)
        assert run.exit_code == 1 and f"would replace {tmp_path / name}, which" in run.stderr
        assert contents(tmp_path) == before
        assert CliRunner().invoke(synth, [*command, "--force"]).exit_code == 0
        assert (tmp_path / name).read_text() != "mine"


def test_a_synthesis_replaces_an_earlier_one_only_if_it_succeeds(ecp5, quick_tools, tmp_path):
    ecp5.kernel("exp").synthesize(X, folder=tmp_path)
    result = ecp5.kernel("exp", postprocess=appending("second")).synthesize(X, folder=tmp_path)
    assert result.bitstream.read_text().endswith("// second\n")
    before = contents(tmp_path)
    with pytest.raises(at.CompileError):
        ecp5.kernel("exp", postprocess=appending("broken")).synthesize(X, folder=tmp_path)
    assert contents(tmp_path) == before


def test_a_hopeless_design_is_refused_before_any_synthesis(ecp5, tmp_path):
    with pytest.raises(
        at.ResourceError, match=r"not fit ecp5-25k: it needs at least 60 block RAMs .*fewer lanes"
    ):
        ecp5.kernel("exp", lanes=15).synthesize(X, folder=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_command_wants_an_fpga():
    run = CliRunner().invoke(synth, ["exp", "--device", "cpu"])
    assert run.exit_code == 2
    assert "'cpu' is no FPGA; try fpga:ecp5-85k" in run.stderr
