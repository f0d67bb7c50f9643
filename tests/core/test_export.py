import subprocess
import sys

import numpy as np
from click.testing import CliRunner
from ml_dtypes import bfloat16

from anytile._cli import main
from anytile.testing import assert_ulp

MODEL = """
def model(x, weight, scale):
    y = x @ weight.T
    return y - y.max(-1, keepdims=True) * scale, y[:, 1:] > x.shape[0]
"""
DECODER = """
import numpy as np

table = np.arange(15, dtype=np.float32).reshape(5, 3)

def step(tokens, cache, position):
    cache[position] = table[tokens].sum(0)
    return cache[: position + 1].sum(0)
"""
WITHOUT_ANYTILE = """
import runpy, sys
sys.modules["anytile"] = None
del sys.argv[0]
runpy.run_path("run.py", run_name="__main__")
"""


def test_an_export_runs_every_launch_by_itself(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    folder, rng = tmp_path / "mon modèle", np.random.default_rng(0)
    shapes = "--shape", "5x7", "--shape", "9x7", "--shape", "scalar"
    exported = CliRunner().invoke(main, ["export", f"{tmp_path}/model.py:model", *shapes, "-o", str(folder)])
    assert exported.exit_code == 0, exported.output
    x, weight = rng.integers(-3, 4, (5, 7)), rng.integers(-3, 4, (9, 7))
    np.save(folder / "x.npy", x.astype(bfloat16))
    np.save(folder / "w.npy", weight.astype(bfloat16))

    def run(*inputs):
        command = [sys.executable, "-c", WITHOUT_ANYTILE, "run.py", *inputs, "-o", "y.npy", "-o", "mask.npy"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr

    assert "run make first" in run("x.npy", "w.npy", "0.5")
    subprocess.run(["make", "-s", "CXXFLAGS=-O0"], cwd=folder, check=True)
    assert "x.npy holds bfloat16[5, 7], and this was exported for bfloat16[9, 7]" in run(
        "x.npy", "x.npy", "1"
    )
    assert "program.json is not a whole .npy file" in run("program.json", "w.npy", "1")
    assert not run("x.npy", "w.npy", "-5e-1")
    y = x @ weight.T
    assert_ulp(np.load(folder / "y.npy").view(bfloat16), y + y.max(-1, keepdims=True) / 2)
    assert_ulp(np.load(folder / "mask.npy"), y[:, 1:] > 5)
    assert "y.npy exists; pass --force" in run("x.npy", "w.npy", "2")

    # The results fit NumPy's buffer, so a short write would show only when that is flushed.
    before = (folder / "y.npy").read_bytes()
    limited = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)){WITHOUT_ANYTILE}"
    arguments = "run.py", "x.npy", "w.npy", "2", "--force", "-o", "y.npy", "-o", "mask.npy"
    failed = subprocess.run(
        [sys.executable, "-B", "-c", limited, *arguments], cwd=folder, capture_output=True
    )
    assert b"too large" in failed.stderr and (folder / "y.npy").read_bytes() == before


def test_an_export_with_a_constant_an_index_and_a_cache(tmp_path):
    (tmp_path / "model.py").write_text(DECODER)
    shapes = "--shape", "2:int64", "--shape", "4x3:f32", "--shape", "scalar=2"
    folder = tmp_path / "step"
    exported = CliRunner().invoke(main, ["export", f"{tmp_path}/model.py:step", *shapes, "-o", str(folder)])
    assert exported.exit_code == 0, exported.output
    subprocess.run(["make", "-s", "CXXFLAGS=-O0"], cwd=folder, check=True)
    np.save(folder / "cache.npy", np.ones((4, 3), np.float32))

    def run(tokens, position):
        np.save(folder / "tokens.npy", np.array(tokens))
        arguments = "run.py", "tokens.npy", "cache.npy", position, "-o", "y.npy", "-o", "new.npy"
        command = [sys.executable, "-c", WITHOUT_ANYTILE, *arguments]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr

    assert "out of range for an axis of 5" in run([1, 5], "2")
    assert "exported for 2" in run([1, -1], "3")
    assert "exported for an integer" in run([1, -1], "2.5")
    assert not run([1, -1], "2")
    assert np.load(folder / "y.npy").tolist() == [17, 19, 21]
    assert np.load(folder / "new.npy").tolist() == [[1, 1, 1], [1, 1, 1], [15, 17, 19], [1, 1, 1]]
