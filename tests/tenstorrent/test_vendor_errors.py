"""The vendor runtime's failures, with a stand-in for ttnn that fails as ttnn 0.81 does."""

import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at

STAND_IN = """
import os, subprocess, sys, time
from pathlib import Path
from types import SimpleNamespace as Thing
from unittest.mock import MagicMock

ttnn = sys.modules["ttnn"] = MagicMock()
device = ttnn.open_device.return_value
device.arch().name = "WORMHOLE_B0"
device.compute_with_storage_grid_size.return_value = Thing(x=8, y=7)
device.worker_core_from_logical_core = lambda core: Thing(x=core.x + 18, y=core.y + 18)
ttnn.CoreCoord = lambda x, y: Thing(x=x, y=y)
ttnn.get_allocator_base_address.return_value = 1024
ttnn.get_memory_view.return_value = Thing(total_bytes_per_bank=1 << 20, num_banks=12)
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    def install(code=""):
        (tmp_path / "ttnn.py").write_text(STAND_IN + code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setenv("ANYTILE_TTNN_PYTHON", sys.executable)

    return install


def vendor(spec="tenstorrent", **options):
    return at.device(spec, runtime="vendor", **options)


def launch(device):
    from anytile.tenstorrent import metal

    program = metal.Program()
    program.reader("void kernel_main() {}", (0, 0))
    device.run(program)


def test_no_ttnn(monkeypatch):
    for name in ("ANYTILE_TTNN_PYTHON", "WOLFPINE_PYTHON"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setitem(sys.modules, "ttnn", None)
    monkeypatch.setattr(sys, "version_info", (3, 12))
    with pytest.raises(
        at.DeviceUnavailable, match="ttnn is not installed in this Python; .*pip install ttnn"
    ):
        vendor()
    monkeypatch.setattr(sys, "version_info", (3, 13))
    with pytest.raises(
        at.DeviceUnavailable, match="3.10 and 3.12 only, and this Python is 3.13; .*3.12 -m venv"
    ):
        vendor()


def test_the_chosen_python_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("ANYTILE_TTNN_PYTHON", str(tmp_path / "python"))
    with pytest.raises(at.DeviceUnavailable, match="python, is not a program; .*ANYTILE_TTNN_PYTHON="):
        vendor()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise ModuleNotFoundError(\"No module named 'ttnn'\")", "pip install ttnn"),
        (
            "ttnn.open_device.side_effect = RuntimeError('sfpi not found at a or b')",
            "SFPI.*/opt/tenstorrent/sfpi",
        ),
        (
            "ttnn.open_device.side_effect = RuntimeError('No chips detected')",
            "TT_METAL_SIMULATOR.*\n  No chips",
        ),
        ("device.arch().name = 'BLACKHOLE'", "device 0 is a blackhole; open tenstorrent:blackhole"),
    ],
    ids=["no ttnn", "no compiler", "no card", "another chip"],
)
def test_opening_fails(stand_in, code, message):
    stand_in(code)
    with pytest.raises(at.DeviceUnavailable, match=message):
        vendor()


def test_the_device_has_the_grid_and_the_memory_of_the_card(stand_in):
    stand_in()
    with vendor() as device:
        assert (device.grid, device.noc_coords((7, 6))) == ((8, 7), (25, 24))
        with pytest.raises(at.ResourceError, match="in each of 12 banks"):
            device.kernel("exp")(np.zeros(2**22, bfloat16))


@pytest.mark.parametrize(
    ("failure", "error", "message"),
    [
        (
            "raise RuntimeError('ncrisc build failed\\nk.cpp:2:1: error: no')",
            at.CompileError,
            ":\nk.cpp:2:1: error: no$",
        ),
        (
            "raise RuntimeError('buffers grow beyond max L1 size')",
            at.ResourceError,
            "does not fit: buffers grow",
        ),
        ("print('misaligned', flush=True); os._exit(1)", at.KernelFault, "crashed .*\n  misaligned"),
        ("time.sleep(600)", at.KernelFault, "did not end within 2 s, compiling included"),
    ],
    ids=["compiler", "memory", "crash", "hang"],
)
def test_the_device_outlives_a_failed_launch(stand_in, tmp_path, failure, error, message):
    stand_in(f"""
def launch(*args):
    launches = Path({str(tmp_path / "launches")!r})
    launches.open("a").write("x")
    if launches.read_text() == "x":
        {failure}
ttnn.generic_op = launch
""")
    with vendor(timeout=2) as device:
        with pytest.raises(error, match=message):
            launch(device)
        launch(device)
    assert (tmp_path / "launches").read_text() == "xx"


def test_a_chip_with_fewer_dram_banks(stand_in):
    stand_in("ttnn.get_memory_view.return_value.num_banks = 7")
    with vendor() as device:
        assert sum(tile.kind is at.TileKind.MEMORY for tile in device.tiles) == 7


def test_a_launch_keeps_what_the_host_wrote_meanwhile(stand_in, monkeypatch):
    from anytile.tenstorrent._vendor.process import HostProcess

    def receive(host, seconds):
        buffer.write(np.array([1, 1], np.uint8))
        return {0: bytes([0, 9])}

    stand_in()
    with vendor() as device:
        buffer = device.buffer(np.zeros(2, np.uint8), page_size=2)
        monkeypatch.setattr(HostProcess, "send", lambda host, request: None)
        monkeypatch.setattr(HostProcess, "receive", receive)
        launch(device)
        assert list(buffer.numpy()) == [1, 9]


def test_a_simulator_that_ttnn_started_ends_with_the_device(stand_in, tmp_path):
    stand_in(f"""
simulator = subprocess.Popen(["sleep", "60"], start_new_session=True)
Path({str(tmp_path / "pid")!r}).write_text(str(simulator.pid))
""")
    with vendor():
        simulator = Path("/proc", (tmp_path / "pid").read_text())
        assert simulator.exists()
    assert not simulator.exists()
