"""`anytile hls`, on a design that has every kind of channel."""

import json
import re
from math import comb
from pathlib import Path

import pytest
from click.testing import CliRunner

from anytile._cli import main

DESIGN = Path(__file__).with_name("designs") / "regions.cpp"


def hls(*words):
    return CliRunner().invoke(main, ["hls", *map(str, words)])


def run(*words):
    return hls(DESIGN, "--top", "top", "-D", "SKIP_DEPTH=(2 * 2)", "-DINTERVAL=5", *words)


def site(code):
    (number,) = (n for n, line in enumerate(DESIGN.read_text().splitlines(), 1) if code in line)
    return f"{DESIGN}:{number}"


@pytest.mark.parametrize(
    ("case", "results"),
    [
        ("feedback", [111, 111]),
        ("ping_pong", [sum(n * n for n in range(12))] * 2),
        ("nested", [66, 66]),
        ("systolic", [comb(13, 3) + comb(15, 5)] * 2),
        ("tasks", [-(0 + 1 + 4), -(7 + 11 + 17)]),
        ("blocks", [2 * 10 * 10] * 2),
        ("spread", [66, 66]),
        ("patient", [300_000] * 2),
    ],
)
def test_channels(case, results):
    ran = run("--", case, 2)
    assert (ran.exit_code, list(map(int, ran.stdout.split()))) == (0, results), ran.output
    assert "Warning" not in ran.stderr


def test_a_reader_waits_for_its_writer_however_they_reach_the_variable():
    ran = hls(DESIGN.with_name("sharing.cpp"), "--top", "top", "--depths")
    assert ran.exit_code == 0, ran.output
    assert [line for line in ran.stderr.splitlines() if not line.startswith("anytile:")] == ["36"] * 31
    assert {"pointer.words", "first.words"} < json.loads(
        ran.stdout
    ).keys()  # a typedef's and a member's names


def test_a_design_is_built_once_however_often_it_is_called():
    ran = run("--profile", "--", "nested", 10_000)
    assert ran.exit_code == 0, ran.output
    assert re.search(r"^links\[3\] +3 +\d +120,000 ", ran.stdout, re.MULTILINE)
    assert len(re.findall(r"^relay( #\d)? +600,000 ", ran.stdout, re.MULTILINE)) == 9


def test_a_hang_is_explained_with_the_users_names_and_lines():
    ran = run("--", "bypass")
    assert ran.exit_code == 1
    assert "These wait for each other, in a cycle:" in ran.stderr
    assert "fork waits for room for 1 word in skip, which has 0 of 4 free" in ran.stderr
    assert f"at {site('// the fork')}" in ran.stderr
    assert "finished with these depths: skip = 12." in ran.stderr


def test_depths_are_the_least_that_finish():
    ran = run("--depths", "--", "bypass")
    assert (ran.exit_code, json.loads(ran.stdout)) == (0, {"skip": 12, "source": 1, "summed": 1})
    assert ran.stderr.endswith("132\n")


@pytest.mark.parametrize("options", [[], ["--depths"]])
def test_a_testbench_that_gives_too_little(options):
    ran = run(*options, "--", "starved")
    assert ran.exit_code == 1
    assert "main waits for 1 word in in" in ran.stderr and "main produced 100 words" in ran.stderr


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("crash", f"segmentation fault, through a null or invalid pointer\n  at {site('// the crash')}"),
        (
            "forgotten",
            f"never_sent, which holds 0 of 2; that is up to count, which has finished\n"
            f"    at {site('// the poll')}",
        ),
        ("two_readers", "reads contested, and so does add_up"),
        ("two_locks", "locks a second block of two_locks.frames while it holds one"),
        ("exit", ""),
    ],
)
def test_failures(case, message):
    ran = run("--", case)
    assert ran.exit_code == 1 and message in ran.stderr


def test_a_structured_binding_waits_for_its_value(tmp_path):
    (path := tmp_path / "a.cpp").write_text("""struct Pair { int low, high; };
        void fill(Pair& pair) { pair = {3, 4}; }
        Pair swapped(Pair pair) { return {pair.high, pair.low}; }
        void top(int& result) {
          #pragma HLS dataflow
          Pair pair = {};
          fill(pair);
          auto [low, high] = swapped(pair);
          result = 10 * low + high;
        }
        int main() { int result; top(result); return result; }""")
    assert hls(path, "--top", "top", "--std", "c++17").exit_code == 43


def test_files_as_people_save_them_and_as_they_are_now(tmp_path, monkeypatch):
    folder = tmp_path / "mon dépôt"
    (folder / "include").mkdir(parents=True)
    monkeypatch.chdir(folder)
    Path("top.cpp").write_bytes(
        b'\xef\xbb\xbf#include "status.h"\r\n// \xe9\r\nint top() { return STATUS; }\r\n'
    )
    Path("test.cpp").write_text("int top();\nint main() { return top(); }")
    for header, status in [("include/status.h", 5), ("status.h", 6)]:
        Path(header).write_text(f"#define STATUS {status}")
        assert hls("top.cpp", "test.cpp", header, "--top", "top", "-I", "include").exit_code == status


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("last(a, x); last(b, x);", "second process that writes x, after last at line 7"),
        ("last(a, result); last(b, result);", "second process that writes result"),
        (
            '_Pragma("HLS stream variable=aa depth=4")',
            "variable `aa`, but there is none here; did you mean `a`?",
        ),
        (
            '_Pragma("HLS stream variable=a dept=4")',
            "option `dept`, but there is none here; did you mean `depth`?",
        ),
    ],
)
def test_what_has_no_one_meaning_is_refused_at_its_line(tmp_path, monkeypatch, statement, message):
    monkeypatch.chdir(tmp_path)
    Path("a.cpp").write_text(f"""#include <hls_stream.h>
        void last(hls::stream<int>& in, int& x) {{ x = in.read(); }}
        void top(int& result) {{
          #pragma HLS dataflow
          hls::stream<int> a, b; int x;
          b.write(2); a.write(1);
          {statement}
        }}
        int main() {{
          #pragma HLS stream variable=not_synthesized
          int result;
          top(result);
        }}""")
    ran = hls("a.cpp", "--top", "top")
    assert ran.exit_code == 1 and message in ran.stderr and "a.cpp:7" in ran.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("void other() {} int main() {}", "no function top is defined in a.cpp; .* one of other$"),
        ("void top() {}", "none of the files has a main function"),
        ("#include <ap_float.h>", "Vitis's ap_float is not simulated"),
        ("#include <missing.h>", "a.cpp:1:.*missing.h"),
        ("void top() {\n#pragma HLS dataflow\n  unknown();\n}\nint main() {}", "a.cpp:3:.*unknown"),
        ("#pragma HLS dataflow\nvoid top() {}\nint main() {}", "a.cpp:1: cannot tell which block"),
    ],
)
def test_wrong_sources(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    Path("a.cpp").write_text(source)
    ran = hls("a.cpp", "--top", "top")
    assert ran.exit_code == 1 and re.search(message, ran.stderr)
