"""The pytest plugin, on a user's tests and a device of their own."""

import json
import subprocess
import sys

import pytest

import anytile

pytest_plugins = ["pytester"]

TESTS = """
import os
import anytile

def test_kernel(anytile_device, anytile_cycles):
    assert anytile_device.seed != 2, "a race"
    anytile_cycles(anytile.Report(cycles=int(os.environ["CYCLES"])))
    anytile_cycles(anytile.Report(cycles=7))
"""


class Device:
    def __init__(self, spec, *, runtime, check, schedule_seed=None):
        assert check == "all"
        self.seed = schedule_seed

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass


@pytest.fixture
def run(pytester, monkeypatch):
    def run(*options, cycles=100):
        monkeypatch.setenv("CYCLES", str(cycles))
        return pytester.runpytest_inprocess("-p", "no:hypothesispytest", "-v", *options)

    monkeypatch.setattr(anytile, "device", Device)
    pytester.makeini("[pytest]")
    pytester.makepyfile(test_mine=TESTS)
    return run


def test_cycles_may_fall_but_not_grow(run, pytester):
    run().stdout.fnmatch_lines(["*has no cycles for test_mine.py::test_kernel[[]cpu]*"])
    run("--anytile-update-cycles").assert_outcomes(passed=1)
    run("--anytile-update-cycles", "--anytile-device=npu", cycles=50).assert_outcomes(passed=1)
    cycles = json.loads((pytester.path / "anytile-cycles.json").read_text())
    assert list(cycles.values()) == [100, 7, 50, 7]
    result = run("--anytile-device=cpu", "--anytile-device=npu", cycles=99)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*cycles grew from 50 to 99*"])


def test_each_schedule_is_a_test(run):
    result = run("--anytile-device=npu", "--anytile-schedules=3", "--anytile-update-cycles")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*test_kernel[[]npu-schedule2] FAILED*"])


def test_a_real_device(pytester):
    pytester.makepyfile("def test_it(anytile_device): assert anytile_device.spec.checks_all")
    result = pytester.runpytest_inprocess(
        "--anytile-device=cpu", "--anytile-device=gpu", "--anytile-schedules=1"
    )
    result.assert_outcomes(passed=1, skipped=1, errors=2)


def test_it_costs_other_projects_nothing(pytester):
    pytester.makepyfile("""
        import sys
        def test_it():
            assert "pytest_anytile" in sys.modules and not {"anytile", "numpy"} & sys.modules.keys()
            import anytile
            assert "Rewriting" not in type(anytile.__loader__).__name__
    """)
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout


def test_the_fixture_must_be_an_argument(pytester):
    pytester.makepyfile("def test_it(request): request.getfixturevalue('anytile_device')")
    result = pytester.runpytest_inprocess("-p", "no:hypothesispytest")
    result.stdout.fnmatch_lines(["*name it as an argument"])
