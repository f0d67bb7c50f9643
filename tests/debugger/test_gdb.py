"""`anytile debug`, with a real gdb."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.vendor

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
CENTRE = ["anytile", "hls", *sorted(map(str, EXAMPLES.glob("fpga/hls/*.cpp"))), "--top", "centre"]


def line_of(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return f"{path}:{number}"


def debug(commands, *command):
    words = [word for each in commands for word in ("-ex", each)]
    return subprocess.run(
        ["anytile", "debug", *words, "--", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_in_order(output, *texts):
    rest = " ".join(output.split())
    for text in texts:
        _, found, rest = rest.partition(text)
        assert found, f"no {text!r} in:\n{output}"


def test_npu():
    source = HERE / "scale.cc"
    commands = [f"break {line_of(source, 'the breakpoint')}", "run", "info locals", "print *in@3", "actors"]
    commands += ["shell sleep 1.5", "delete", "continue", "print gain", "continue", "print left", "continue"]
    ran = debug(commands, sys.executable, HERE / "npu_script.py")
    assert_in_order(
        ran.stdout,
        *("factor = 3", "values = {0, 0.5, 1, 1.5,", "products = {0, 1.5, 3, 4.5,", "small = {1, 1, 0, 0,"),
        *("$1 = {0, 0.5, 1}", "* core (0, 2) is running", "waits for a drain of result to finish"),
        "results: 1.5 2 3 4",
        *("SIGSEGV", "// the crash", "$2 = 0", "caught: core (0, 2) crashed"),
        *("// the endless loop", "The kernel timed out", "$3 = -1", "caught: core (0, 2) timed out"),
        "again: 1",
    )
    assert ran.returncode == 0


def test_tenstorrent():
    kernel = HERE / "triple.cpp"
    commands = [f"tbreak {line_of(kernel, text)}" for text in ("in the vector unit", "tile_regs_commit")]
    commands += ["print value", "continue", "info locals", "tile cb_in", "tile dst", "tile 5", "step"]
    commands += ["continue", "print tile", "actors", "continue"]
    ran = debug(commands, sys.executable, HERE / "tenstorrent_script.py")
    assert_in_order(
        ran.stdout,
        *("$1 = {0, 0.5, 1, 1.5,", "tiles = 1", "0 0.25 0.5 0.75 1 ", "7.75 0 0.75 1.5 2.25 3 "),
        *("no such tile", "cb_reserve_back(cb_out, tiles);", "deadlock: no actor can go on"),
        *("cb_wait_front(cb, 1);", "$2 = 1", "compute at (0, 0) has finished"),
        *("* writer at (0, 0) waits for 1 page in cb16, which holds 0 of 2", "DeadlockError"),
    )
    assert ran.returncode == 1


def test_hls_under_another_command():
    commands = ["break centre.cpp:22 if column == 3", "run", "info locals", "continue", "print n", "continue"]
    ran = debug(commands, "sh", "-c", '"$@"; exit 7', "sh", *CENTRE)
    assert_in_order(ran.stdout, "total = 3", "in a cycle", "waiting.write(in[n]);", "$1 = 16", "waiting = 63")
    assert (ran.stdout.count("Breakpoint 1, "), ran.returncode) == (1, 7)


def test_a_fault_stops_at_its_place(tmp_path):
    (testbench := tmp_path / "mon banc.cpp").write_text("""void top(const int*, int*, int);
        int main() { int in[8] = {}, out[9]; top(in, out, 5); }""")
    command = "anytile", "hls", HERE.parent / "fpga/designs/mistakes.cpp", testbench, "--top", "top"
    ran = debug(["run", "print x", "up", "print mistake"], *command)
    assert_in_order(ran.stdout, "store: falls off the end", "in sign (x=0)", "$1 = 0", "$2 = 5")


def test_the_launch_configuration_as_an_editor_uses_it():
    printed = subprocess.check_output(["anytile", "debug", "--launch-json", "--", *CENTRE])
    (launch,) = json.loads(printed)["configurations"]
    requests = [each["text"] for each in launch["setupCommands"]]
    requests += [f"-break-insert -f {line_of(Path(CENTRE[2]), 'summed.read()')}", "-exec-run"]
    command = ["gdb", "--interpreter=mi", "--args", launch["program"], *launch["args"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gdb:
        print(*requests, sep="\n", file=gdb.stdin, flush=True)
        stop = next(line for line in gdb.stdout if line.startswith("*stopped"))
        output, _ = gdb.communicate("-stack-list-locals --all-values\n-gdb-exit\n")
    assert re.search(rf'reason="breakpoint-hit".*fullname="{re.escape(CENTRE[2])}",line="22"', stop)
    assert '{name="total",value="0"}' in output
