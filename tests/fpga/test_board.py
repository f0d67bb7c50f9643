"""The ULX3S: its simulated top level, and the vendor runtime against that through a pseudo-terminal."""

import contextlib
import fcntl
import functools
import json
import os
import random
import select
import subprocess
import sys
import threading
import tty
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from ml_dtypes import bfloat16

import anytile as at
from anytile.backend import ArraySpec, host_files
from anytile.backend.build import write_sources
from anytile.fpga._board import protocol, serial_port
from anytile.fpga._commands import synth
from anytile.fpga._simulator import board as simulator
from anytile.testing import assert_ulp, reference


def whole_numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-30, 31, shape).astype(bfloat16)


def shifted(x, bias, up, down):
    """Two scalars, a bias, a row that goes around a reduction, and two results."""
    peak = x.max(-1, keepdims=True)
    return x - peak + bias + up, peak - down


def below_peak(x):
    return x - x.max(-1, keepdims=True)


INPUTS = whole_numbers(5, 181), whole_numbers(181, seed=1), 3.0, 5.0


@pytest.fixture(scope="module")
def board():
    with at.device("fpga:ulx3s") as device:
        yield device


@pytest.fixture(scope="module")
def top_level(board):
    """The library that simulates `shifted` on the board."""
    kernel = board.kernel(shifted, lanes=2)
    kernel(*INPUTS)
    libraries = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulator.BoardSimulation, "__call__", lambda self, *_: libraries.append(self.library))
        kernel(*INPUTS)
    return libraries[0]


@pytest.fixture(autouse=True)
def patient_host(monkeypatch):
    """On a busy machine, the simulated board is hundreds of times slower than a real one."""
    monkeypatch.setattr(protocol, "ATTEMPTS", 200)


@contextlib.contextmanager
def plugged_in(line, damage=lambda data: data):
    """A serial port with the simulated board behind it. `damage` sees the bytes that go either way."""
    near, far = os.openpty()
    tty.setraw(far)
    is_unplugged = threading.Event()

    def carry():
        while not is_unplugged.is_set():
            if select.select([near], [], [], 0.01)[0]:
                line.write(damage(os.read(near, 1 << 16)))
                os.write(near, damage(b"".join(iter(line.read, b""))))

    with ThreadPoolExecutor(1) as pool:
        carrying = pool.submit(carry)
        try:
            with at.device("fpga:ulx3s", runtime="vendor", port=os.ttyname(far)) as device:
                yield device, os.ttyname(far)
        finally:
            is_unplugged.set()
            carrying.result()
            os.close(near)
            os.close(far)


def test_every_bf16_pattern_that_needs_an_escape(board):
    x = np.array([0x7E7E, 0x7D7D, 0x7E7D, 0x5E7D, 0x5D7D, 0x7D5E] * 300, "u2").view(bfloat16)
    assert_ulp(board.kernel("vecadd")(x, np.zeros_like(x)), x)


def test_scalars_a_bias_and_two_results(board):
    assert_ulp(board.kernel(shifted, lanes=2)(*INPUTS), reference(shifted, *INPUTS))


def test_a_matmul_with_ragged_words(board):
    a, b = whole_numbers(3, 9), whole_numbers(9, 5)
    assert_ulp(board.kernel(np.matmul)(a, b), reference(np.matmul, a, b))


def test_the_serial_port_sets_the_pace(board):
    report = board.kernel("vecadd").profile(*whole_numbers(2, 2000))
    payload = 3 * 2000 * 3
    assert payload < report.link.nbytes < 1.1 * payload
    assert 0.95 < report.bandwidth_used <= 1 and not report.modelled


def test_a_stall_is_explained_as_on_the_bare_part(board):
    with pytest.raises(at.DeadlockError, match="FIFO in0_to_stage0 is full") as caught:
        board.kernel(below_peak, depths={"in0_to_stage0": 16})(whole_numbers(100))
    assert caught.value.depths == {"in0_to_stage0": 99}


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        (".BAUD(3000000)", ".BAUD(2000000)", at.KernelFault, r"does not answer \(nothing came\)"),
        (".in0_tlast(in0_tlast)", ".in0_tlast(1'b0)", at.KernelFault, "wrong tkeep or tlast, at word 9"),
        (".in0_tvalid(in0_tvalid)", ".in0_tvalid(1'b0)", at.DeadlockError, "port out0 gave 0 of 9 words"),
    ],
)
def test_the_top_level_is_what_runs(board, old, new, error, message):
    with pytest.raises(error, match=message):
        board.kernel("vecadd", postprocess=lambda name, text: text.replace(old, new))(*whole_numbers(2, 9))


def test_the_waveform_has_a_flag_on_the_pin(board, tmp_path):
    board.kernel("vecadd", waveform=tmp_path / "run.vcd")(*whole_numbers(2, 2))
    header, changes = (tmp_path / "run.vcd").read_text().split("$enddefinitions")
    code = next(line.split()[3] for line in header.splitlines() if " ftdi_rxd " in line)
    edges, clock = [], 0
    for line in changes.splitlines():
        if line.startswith("#"):
            clock = int(line[1:]) / 10
        elif line[1:] == code and (edges or line[0] == "0"):
            edges.append(clock)
    # The start bit and the lowest bit of 0x7E, six ones, a zero, and the stop bit.
    np.testing.assert_allclose(np.array(edges[1:4]) - edges[0], np.array([2, 8, 9]) * 25 / 3, atol=0.5)


@pytest.mark.parametrize("skew", [0.98, 1.02])
def test_the_vendor_runtime_with_a_bridge_whose_clock_is_off(top_level, skew):
    with plugged_in(simulator.SimulatedLine(top_level, clocks_a_bit=skew * 25 / 3)) as (device, _):
        assert_ulp(device.kernel(shifted, lanes=2)(*INPUTS), reference(shifted, *INPUTS))


def test_bytes_that_are_lost_damaged_and_made_up(top_level):
    rng, harmed = random.Random(0), set()

    def damage(data):
        if not data or rng.random() > 0.35:
            return data
        place = rng.randrange(len(data))
        before, byte, after = data[:place], data[place], data[place + 1 :]
        harms = {
            "lost": before + after,
            "flipped": before + bytes([byte ^ 1 << rng.randrange(8)]) + after,
            "cut short": before,
            "cut in two": before + b"\x7e" + after,
            "sent twice": data + data,
            "after noise": rng.randbytes(1500) + data,
        }
        harm = next((name for name in harms if name not in harmed), rng.choice(list(harms)))
        harmed.add(harm)
        return harms[harm]

    with plugged_in(simulator.SimulatedLine(top_level), damage) as (device, _):
        kernel = device.kernel(shifted, lanes=2)
        assert_ulp(kernel(*INPUTS), reference(shifted, *INPUTS))
        (note,) = kernel.profile(*INPUTS).notes
    assert len(harmed) == 6 and "had to be sent again" in note


def test_a_launch_that_was_cut_off_does_not_spoil_the_next(top_level, monkeypatch):
    with plugged_in(simulator.SimulatedLine(top_level)) as (device, _):
        kernel, write, calls = (
            device.kernel(shifted, lanes=2),
            serial_port.SerialPort.write,
            iter(range(4, -1, -1)),
        )

        def interrupted(self, data):
            write(self, data if (goes_on := next(calls)) else data[: len(data) // 2])
            if not goes_on:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(serial_port.SerialPort, "write", interrupted)
            kernel(-INPUTS[0], INPUTS[1], 1.0, 1.0)
        assert_ulp(kernel(*INPUTS), reference(shifted, *INPUTS))


def test_a_board_that_holds_another_design(top_level):
    def edited(name, text):
        return text.replace("// Generated", "// Edited") if name == "anytile_f32_add.v" else text

    with plugged_in(simulator.SimulatedLine(top_level)) as (device, _):
        with pytest.raises(at.DeviceUnavailable, match="holds another design.*openFPGALoader --board ulx3s"):
            device.kernel("vecadd")(*whole_numbers(2, 9))
        with pytest.raises(at.DeviceUnavailable, match="holds another design"):
            device.kernel(shifted, lanes=2, postprocess=edited)(*INPUTS)


def test_an_export_loads_the_board_and_runs_by_itself(board, top_level, tmp_path):
    kernel = board.kernel(shifted, lanes=2)
    specs = [ArraySpec(x.shape, x.dtype) for x in INPUTS[:2]] + [float] * 2
    write_sources(kernel.sources(*INPUTS) | host_files(kernel.schedule(*INPUTS), specs), tmp_path)
    subprocess.run(["make", "design_id.vh"], cwd=tmp_path, check=True)
    (tmp_path / "shifted_kernel.bit").touch()
    (loader := tmp_path / "openFPGALoader").write_text('#!/bin/sh\necho "$@" > loaded\n')
    loader.chmod(0o755)
    np.save(tmp_path / "x.npy", INPUTS[0]), np.save(tmp_path / "bias.npy", INPUTS[1])
    # anytile must not be needed, and the simulated board is slow.
    start = "import sys; sys.modules['anytile'] = None; from board import serial_port; import run"
    start += "; serial_port.REPLY_SECONDS = 60"
    command = [sys.executable, "-c", f"{start}; run.main()", "x.npy", "bias.npy", "3", "5", "--force"]
    with plugged_in(simulator.SimulatedLine(top_level)) as (_, port):
        environment = os.environ | {"FPGA_PORT": port, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        run = functools.partial(
            subprocess.run, [*command, "-o", "y.npy", "-o", "peak.npy"], cwd=tmp_path, env=environment
        )
        assert run().returncode == 0 and not (tmp_path / "loaded").exists()
        (tmp_path / "design_id.vh").write_text("localparam [31:0] DESIGN_ID = 32'h0;")
        assert b"(the board holds another design)" in run(capture_output=True).stderr
    assert (tmp_path / "loaded").read_text() == f"--board ulx3s {tmp_path / 'shifted_kernel.bit'}\n"
    results = tuple(np.load(tmp_path / name).view(bfloat16) for name in ("y.npy", "peak.npy"))
    assert_ulp(results, reference(shifted, *INPUTS))


def test_a_port_that_is_silent_or_taken(top_level, monkeypatch):
    monkeypatch.setattr(serial_port, "REPLY_SECONDS", 0.002)
    with plugged_in(simulator.SimulatedLine(top_level), lambda data: b"") as (device, port):
        with pytest.raises(at.DeviceUnavailable, match=r"did not answer \(nothing came\); check the cable"):
            device.kernel("vecadd")(*whole_numbers(2, 9))
        with Path(port).open("rb") as other, pytest.raises(at.DeviceUnavailable, match="no other program"):
            fcntl.flock(other, fcntl.LOCK_EX)
            device.kernel("vecadd")(*whole_numbers(2, 9))


def test_a_port_that_never_stops_talking(monkeypatch):
    monkeypatch.setattr(serial_port, "REPLY_SECONDS", 0.002)
    near, far = os.openpty()
    tty.setraw(far)
    with (
        subprocess.Popen(["yes", "$GPGGA"], stdout=near) as talker,
        at.device("fpga:ulx3s", runtime="vendor", port=os.ttyname(far)) as device,
        contextlib.ExitStack() as afterwards,
        pytest.raises(at.DeviceUnavailable, match="bytes came, but no whole reply"),
    ):
        for undo in (talker.kill, lambda: os.close(near), lambda: os.close(far)):
            afterwards.callback(undo)
        device.kernel("vecadd")(*whole_numbers(2, 9))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"runtime": "vendor"}, at.DeviceUnavailable, "port= must be its serial port, .* not None"),
        ({"runtime": "vendor", "port": __file__}, at.DeviceUnavailable, "port= must be its serial port"),
        ({"port": __file__}, ValueError, "port= is for a real board"),
        ({"part": "90k"}, ValueError, "part must be one of 85k, 45k, 25k, 12k, not '90k'"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        at.device("fpga:ulx3s", **options)


@pytest.mark.vendor
def test_the_bitstream_is_on_the_boards_pins_and_the_makefile_gives_it_the_same_id(tmp_path):
    command = ["exp", "--device", "fpga:ulx3s", "--device-option", "part=12k", "-o", str(tmp_path), "--json"]
    result = json.loads(CliRunner().invoke(synth, command, catch_exceptions=False).stdout)
    assert result["fmax_mhz"] > 25
    assert result["load_command"] == f"openFPGALoader --board ulx3s {tmp_path / 'exp_kernel.bit'}"
    log = (tmp_path / "nextpnr.log").read_text()
    assert log.count("constrained to Bel") == 5 and "PASS at 25.00 MHz" in log

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["make", "--question"], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    ours = (tmp_path / "design_id.vh").read_text()
    subprocess.run(["make", "--always-make", "design_id.vh"], cwd=tmp_path, check=True)
    assert (tmp_path / "design_id.vh").read_text() == ours
