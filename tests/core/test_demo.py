import logging
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import anytile as at
from anytile._cli import main

ERASE_LINE = "\r\x1b[K"


@pytest.fixture(autouse=True)
def only_the_cpu(monkeypatch):
    cpu = [info for info in at.devices() if info.spec.startswith("cpu")]
    monkeypatch.setattr(at, "devices", lambda: cpu)


def test_a_terminal_shows_the_wait_until_the_result_replaces_it(monkeypatch, capsys):
    def slow_device(spec, open_device=at.device):
        logging.getLogger("anytile").warning("anytile: waiting for a compiler ...")
        return open_device(spec)

    monkeypatch.setattr(at, "device", slow_device)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    main(["demo"], standalone_mode=False)
    printed = capsys.readouterr()
    _, wait, *_, last = printed.err.split(ERASE_LINE)
    assert (wait.split(maxsplit=1)[1], last) == ("waiting for a compiler ...", "")
    assert printed.out.split()[1] == "ok"


def test_a_wrong_result_fails(monkeypatch):
    with at.device("cpu") as device:
        kind = type(device)
    monkeypatch.setattr(kind, "kernel", lambda self, name, make=kind.kernel: make(self, np.negative))
    result = CliRunner().invoke(main, ["demo"])
    assert (result.exit_code, result.stdout.split()[1]) == (1, "FAILED")
