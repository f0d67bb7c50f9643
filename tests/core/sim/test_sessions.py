import functools
import multiprocessing
import os
from pathlib import Path

import pytest
from dataflow import BREAK_RULE, MISBEHAVE, SEGFAULT, configure_relay, host, library, send, take

import anytile as at
from anytile._sim import Session, Worker

ROUND_TRIP = [*send(0), *take(1)]


@pytest.fixture
def session():
    session = Session("the relay", functools.partial(configure_relay, library()), Worker(30))
    yield session
    session.close()


def launch(session, script):
    return session.launch(functools.partial(host, library(), script), profile=True)


def test_cores_go_on_from_where_they_were_and_each_report_is_its_own(session, capsys):
    first, second = (launch(session, ROUND_TRIP * 2) for _ in range(2))
    assert capsys.readouterr().out.split("\n") == ["item 1", "item 2", "item 3", "item 4", ""]
    assert (first.cycles, first.channels["in"].items, first.link.nbytes) == (20, 2, 160)
    assert first == second


def test_what_one_launch_leaves_in_a_fifo_the_next_can_take(session):
    with pytest.warns(RuntimeWarning, match="1 item left in"):
        launch(session, send(0))
    assert launch(session, take(1)).channels["out"].items == 1


@pytest.mark.parametrize("mistake", [take(1), [(MISBEHAVE, BREAK_RULE, 1)], [(MISBEHAVE, SEGFAULT, 0)]])
def test_a_hang_or_a_fault_loses_the_state_and_says_so(session, capsys, mistake):
    launch(session, ROUND_TRIP)
    with pytest.raises(at.AnytileError, match="earlier launches left in the relay is lost"):
        launch(session, mistake)
    launch(session, ROUND_TRIP)
    assert capsys.readouterr().out == "item 1\nitem 1\n"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_state_stays_with_the_parent_of_a_fork(session, capsys):
    def in_child():
        with pytest.raises(at.KernelFault, match="stayed in the parent"):
            launch(session, ROUND_TRIP)
        launch(session, ROUND_TRIP)

    launch(session, ROUND_TRIP)
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    launch(session, ROUND_TRIP)
    assert child.exitcode == 0 and capsys.readouterr().out == "item 1\nitem 2\n"


def test_launches_leak_nothing(session):
    def after(launches):
        for _ in range(launches):
            launch(session, ROUND_TRIP)
        folder = Path(f"/proc/{session._worker.call(os.getpid)}")
        return len((folder / "maps").read_bytes().splitlines()), int(
            (folder / "statm").read_text().split()[1]
        )

    before = after(200)
    mappings, pages = (new - old for old, new in zip(before, after(2000), strict=True))
    assert mappings < 20 and pages < 256
