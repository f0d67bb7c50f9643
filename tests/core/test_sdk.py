import contextlib
import os
import sys
import types
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from click.testing import CliRunner

from anytile import _registry
from anytile._cli import main
from anytile.backend import Vendor


@pytest.fixture(autouse=True)
def acme(monkeypatch):
    module = types.ModuleType("acme_sdk")
    module.folders, module.calls = [Path("/opt/é acme"), Path("/opt/b")], []

    @contextlib.contextmanager
    def environment(spec, *, profile):
        module.calls.append((spec.name, spec.timeout, spec.options, profile))
        yield {"ACME_CARD": spec.model, "ACME_PATH": module.folders}
        module.calls.append("left")

    module.environment = environment
    module.VENDOR = Vendor("", dict.fromkeys(["one", "two"], ("sim", "card")), sdk="acme_sdk:environment")
    monkeypatch.setitem(sys.modules, "acme_sdk", module)
    monkeypatch.setitem(_registry._entry_points(), "acme", EntryPoint("acme", "acme_sdk:VENDOR", ""))
    return module


def sdk(*arguments):
    return CliRunner().invoke(main, ["sdk", *arguments], catch_exceptions=False)


@pytest.mark.parametrize(("before", "after"), [("", ""), ("/usr", ":/usr")])
def test_only_the_command_gets_the_variables(monkeypatch, capfd, before, after):
    monkeypatch.setenv("ACME_PATH", before)
    assert sdk("ACME:two", "--", "sh", "-c", 'echo "$ACME_CARD $ACME_PATH $0"', "--profile").exit_code == 0
    assert capfd.readouterr().out == f"two /opt/é acme:/opt/b{after} --profile\n"
    assert "ACME_CARD" not in os.environ


def test_the_vendor_gets_the_options_and_cleans_up(acme):
    sdk("acme", "--profile", "--device-option", "timeout=2", "--device-option", "seed=3", "--", "false")
    assert acme.calls == [("acme:one", 2.0, {"seed": 3}, True), "left"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["sh", "-c", "exit 7"], 7, ""),
        (["sh", "-c", "kill -KILL $$"], 137, "sh: Killed"),
        (["no-such-command"], 127, "cannot run no-such-command"),
        ([os.devnull], 126, "Permission denied"),
    ],
)
def test_the_status_is_passed_on(command, status, message):
    result = sdk("acme", "--", *command)
    assert result.exit_code == status
    assert message in result.stderr


def test_a_request_to_end_reaches_the_command():
    script = "trap 'exit 9' TERM; sleep 0.3; kill -TERM $PPID; for i in 1 2 3 4 5 6 7 8 9; do sleep 0.3; done"
    assert sdk("acme", "--", "sh", "-c", script).exit_code == 9


def test_refusals(acme):
    assert "cpu has no SDK" in sdk("cpu", "--", "true").stderr
    assert "always has runtime=sim" in sdk("acme", "--device-option", "runtime=card", "--", "true").stderr
    acme.folders = [Path("/a:b")]
    assert "ACME_PATH cannot list /a:b" in sdk("acme", "--", "true").stderr


def test_check_reaches_a_device_that_the_command_opens():
    script = "import anytile; exit(40 + anytile.device('cpu').spec.checks_all)"
    assert sdk("acme", "--check", "--", sys.executable, "-c", script).exit_code == 41
    assert not _registry.resolve("acme")[1].checks_all
