"""Tenstorrent's own programs under `anytile sdk`: a C++ host, and a real ttnn against wolfpine.

The rows of ttnn need the environment that docs/tenstorrent-vendor.md gives for wolfpine.
"""

import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from anytile import _text
from benchmarks._harness import Case

_EXAMPLES = Path(__file__).parents[1] / "examples/tenstorrent"
_SDK = [sys.executable, "-m", "anytile", "sdk", "tenstorrent", "--"]
_SPEED, _HOST_SECONDS = 50, 1
_PATIENCE = 30  # seconds for wolfpine, which needs many minutes for the matmul

# A call builds and loads its kernels, and they run while the host waits.
_TTNN = """
import sys, time, numpy as np, ttnn
name, calls = sys.argv[1], int(sys.argv[2])
device = ttnn.open_device(device_id=0)
x = np.random.default_rng(0).integers(-64, 64, (512, 512)) / 32
a = ttnn.Tensor(x.ravel().tolist(), x.shape, ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
for _ in range(calls):
    start = time.perf_counter()
    result = ttnn.matmul(a, a) if name == "matmul" else ttnn.softmax(a, -1)
    print("@loaded", flush=True)
    loaded = time.perf_counter()
    ttnn.synchronize_device(device)
    print("@seconds", time.perf_counter() - start, time.perf_counter() - loaded, flush=True)
wanted = x @ x if name == "matmul" else np.exp(x) / np.exp(x).sum(-1, keepdims=True)
assert abs(np.array(result.cpu().to_list()) - wanted).max() < 0.1 * abs(wanted).max()
ttnn.close_device(device)
"""


def _host_seconds(folder: str) -> float:
    subprocess.run(
        [
            *_SDK,
            "c++",
            "-std=c++20",
            "-O1",
            _EXAMPLES / "vecadd_host.cpp",
            "-ltt_metal",
            "-o",
            f"{folder}/host",
        ],
        check=True,
    )

    def once() -> float:
        start = time.perf_counter()
        subprocess.run([*_SDK, f"{folder}/host"], cwd=_EXAMPLES, check=True, capture_output=True)
        return time.perf_counter() - start

    once()
    return statistics.median(once() for _ in range(3))


def _ours(python: str, name: str, folder: str) -> float:
    """The best whole call."""
    output = subprocess.check_output(
        [*_SDK, python, "-c", _TTNN, name, "6"], cwd=folder, text=True, stderr=subprocess.DEVNULL
    )
    return min(float(line.split()[1]) for line in output.splitlines() if line.startswith("@seconds"))


def _wolfpines(python: str, name: str, folder: str) -> float | None:
    """Only the wait for one call, so without the builds. None if that outlasts our patience."""
    command = [python, "-c", _TTNN, name, "1"]
    quiet = os.environ | {"TT_LOGGER_LEVEL": "error"}
    with subprocess.Popen(
        command, cwd=folder, env=quiet, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        deadline = None
        while select.select([process.stdout], [], [], deadline and max(deadline - time.monotonic(), 0))[0]:
            line = process.stdout.readline()
            if not line:
                raise SystemExit(f"ttnn's {name} does not run on wolfpine")
            if line.startswith(b"@loaded"):
                deadline = time.monotonic() + _PATIENCE
            if line.startswith(b"@seconds"):
                process.communicate()
                return float(line.split()[2])
        for children in Path(f"/proc/{process.pid}/task").glob("*/children"):  # wolfpine would outlive ttnn
            for child in children.read_text().split():
                os.kill(int(child), signal.SIGKILL)
        process.kill()
    return None


def cases() -> list[Case]:
    """These run in other processes, so this prints a table of its own and has no cases."""
    rows = [["work", "seconds", "wolfpine", "speed", "target", ""]]
    with tempfile.TemporaryDirectory() as folder:
        seconds = _host_seconds(folder)
        verdict = "met" if seconds < _HOST_SECONDS else "MISSED"
        rows.append(["a C++ host, cached", f"{seconds:.3g}", "", "", f"{_HOST_SECONDS} s", verdict])
        if not (python := os.environ.get("WOLFPINE_PYTHON")):
            print("WOLFPINE_PYTHON is not set, so ttnn is not timed")
        for name in ("matmul", "softmax") if python else ():
            assert python
            ours, theirs = _ours(python, name, folder), _wolfpines(python, name, folder)
            over, speed = "" if theirs else "over ", (theirs or _PATIENCE) / ours
            figures = f"{ours:.3g}", f"{over}{theirs or _PATIENCE:.3g}", f"{over}{speed:.0f}x", f"{_SPEED}x"
            rows.append([f"ttnn {name} 512", *figures, "met" if speed >= _SPEED else "MISSED"])
    print(_text.table(rows), flush=True)
    if any(row[-1] == "MISSED" for row in rows):
        raise SystemExit(1)
    return []
