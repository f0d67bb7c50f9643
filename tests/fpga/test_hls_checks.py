"""What the simulator catches in a user's design, by default and with check="all"."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import anytile as at
from anytile._cli import main

DESIGN = Path(__file__).with_name("designs") / "mistakes.cpp"
X = np.arange(1, 9, dtype=np.int32)

pytestmark = pytest.mark.filterwarnings("ignore:.*(only a stream orders|-W[a-z])")


def site(comment):
    (number,) = (n for n, line in enumerate(DESIGN.read_text().splitlines(), 1) if line.endswith(comment))
    return f"mistakes.cpp:{number}"


@pytest.fixture(scope="module")
def run():
    with at.device("fpga:u250") as plain, at.device("fpga:u250", check="all") as checking:
        kernels = [device.kernel(DESIGN, top="top") for device in (plain, checking)]
        yield lambda mistake, check: kernels[check](X, mistake, out=np.zeros(9, np.int32))


@pytest.mark.parametrize("check", [False, True])
def test_a_right_design_passes(run, check):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(outside|heap)")
        assert run(0, check).tolist() == [*(np.cumsum(X) + X - 1), 0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (1, f"{site('past the input')}: load reads outside in: at byte 32 of its 32"),
        (4, rf"{site('past the window')}: store indexes outside an array: at 2 of a 'int ?\[2\]'"),
        (6, f"{site('the heap')}: the design allocates from the heap"),
    ],
)
def test_what_hardware_survives_is_a_warning_by_default(run, mistake, message):
    with pytest.warns(RuntimeWarning, match=message):
        run(mistake, False)


@pytest.mark.parametrize(
    ("mistake", "check", "message"),
    [
        (5, False, f"store: falls off the end.*\n  at {site('no return')}"),
        (1, True, f"load: reads outside in: at byte 32 of its 32\n  at {site('past the input')}"),
        (2, True, f"depends on total, which nothing had written when store read it at {site('/ unwritten')}"),
        (4, True, f"store: indexes outside an array.*\n  at {site('past the window')}"),
        (7, True, f"(?s)races: it writes byte 28 of out.*{site('the race')}"),
        (8, True, f"clear: reads outside table: at byte 8 of its 8\n  at {site('outside a local')}"),
        (9, True, "clear: reads outside table: at byte -4 of its 8"),
    ],
)
def test_faults(run, mistake, check, message):
    with pytest.raises(at.KernelFault, match=message):
        run(mistake, check)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs Clang")
def test_clang_makes_the_same_checks(monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    with at.device("fpga:u250") as dev, pytest.warns(RuntimeWarning, match="indexes outside an array"):
        dev.kernel(DESIGN, top="top")(X, 4, out=np.zeros(9, np.int32))
    with at.device("fpga:u250", check="all") as dev, pytest.raises(at.KernelFault, match="depends on total"):
        dev.kernel(DESIGN, top="top")(X, 2, out=np.zeros(9, np.int32))


def test_depth_is_no_remedy_for_a_missing_read(run):
    with pytest.raises(
        at.DeadlockError, match="copies: load produced 8 words.*\n.*a read is missing in store"
    ) as hang:
        run(3, False)
    assert hang.value.depths is None


def test_the_command_checks_a_testbenchs_arrays(tmp_path):
    (testbench := tmp_path / "test.cpp").write_text("""void top(const int*, int*, int);
        int main(int count, char** words) {
          int in[8] = {1, 2}, out[7 + count], errors;  // its own unwritten variable is no fault
          top(in, out, *words[1] - '0');
          return errors;
        }""")
    command = ["hls", str(DESIGN), str(testbench), "--top=top", "--check"]
    for words, status, message in [
        ("-- 0", 0, ""),
        ("-- 1", 1, "reads outside in: at byte 32 of its 32"),
        ("-- 2", 1, "depends on total"),
        ("-- 7", 1, "byte 28 of out"),
        ("--depths -- 3", 1, "a read is missing in store"),
    ]:
        ran = CliRunner().invoke(main, [*command, *words.split()])
        assert (ran.exit_code, message in ran.stderr) == (status, True), ran.output


def test_an_array_keeps_its_declared_type(tmp_path):
    (design := tmp_path / "twins.cpp").write_text("""void top(int* out) {
          int first[2] = {1, 2};
          decltype(first) second = {3, 4};
          *out = *(first + 1) + second[1];
        }
        int main() { int sum; top(&sum); return sum; }""")
    assert CliRunner().invoke(main, ["hls", str(design), "--top=top", "--check"]).exit_code == 6
