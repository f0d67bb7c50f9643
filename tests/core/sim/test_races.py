import functools
import random

import pytest
from dataflow import (
    AWAIT,
    COPY,
    POP,
    PUSH,
    READ,
    REPEAT,
    RESERVE,
    SIGNAL,
    WAIT,
    WRITE,
    Program,
    configure_relay,
    host,
    library,
    send,
    take,
)

import anytile as at
from anytile._sim import Session

SEEDS = [None, 1, 2, 3]


def races(program, worker, seed):
    try:
        program.run(worker, seed=seed, profile=False)
    except at.KernelFault as fault:
        assert "races" in str(fault)
        return True
    return False


@pytest.mark.parametrize("seed", SEEDS)
def test_a_channel_orders_what_comes_before_a_push_or_a_pop_and_no_more(checking, seed):
    write, read = (WRITE, 10, 100), (READ, 109, 1)

    def pair(producer, consumer):
        return Program({"q": 1}, [("p", [*producer, (REPEAT, 3)]), ("c", [*consumer, (REPEAT, 3)])])

    filling, draining = [(RESERVE, "q", 1), write, (PUSH, "q", 1)], [(WAIT, "q", 1), read, (POP, "q", 1)]
    assert not races(pair(filling, draining), checking, seed)
    for early_or_late in ([write, *send("q")], [*send("q"), write]):
        assert races(pair(early_or_late, draining), checking, seed)
    assert races(pair(filling, [*take("q"), read]), checking, seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("awaited", [1, 2])
def test_a_semaphore_orders_only_the_signals_that_were_needed(checking, seed, awaited):
    signaller = [(WRITE, 0, 4), (SIGNAL,), (WRITE, 4, 4), (SIGNAL,)]
    program = Program({}, [("first", signaller), ("second", [(AWAIT, awaited), (READ, 0, 8)])])
    assert races(program, checking, seed) == (awaited == 1)


def test_the_message_names_both_accesses(checking):
    with pytest.raises(at.KernelFault) as caught:
        Program({}, [("one", [(WRITE, 0, 70)]), ("two", [(READ, 69, 8)])]).run(checking)
    assert caught.match(
        r"^two at \(1, 0\): races: it reads byte 69 of memory, which one at \(0, 0\) writes at "
        r"dataflow.cpp:\d+, and nothing orders the two.*\n  at dataflow.cpp:\d+$"
    )


def random_program(rng):
    """Scripts, and whether they race, by brute force over the events that each access follows."""
    scripts, pasts, accesses, depths = [[], [], []], [set(), set(), set()], [], {}
    for number in range(40):
        actor, other = rng.sample(range(3), 2)
        if rng.random() < 0.7:
            depths[name := f"c{number}"] = 1
            scripts[actor] += send(name)
            scripts[other] += take(name)
            pasts[other] |= pasts[actor]
            continue
        kind, start, size = rng.choice([READ, READ, WRITE]), rng.randrange(400), rng.choice([1, 2, 30, 200])
        scripts[actor].append((kind, start, size))
        accesses.append((number, kind, set(range(start, start + size)), set(pasts[actor])))
        pasts[actor].add(number)
    has_race = any(
        number < later and WRITE in (kind, other_kind) and touched & other_touched and number not in past
        for number, kind, touched, _ in accesses
        for later, other_kind, other_touched, past in accesses
    )
    return Program(depths, [(f"actor{n}", script) for n, script in enumerate(scripts)]), has_race


def test_random_programs_race_under_every_schedule_or_none(checking):
    cases = [random_program(random.Random(seed)) for seed in range(80)]
    assert 15 < sum(has_race for _, has_race in cases) < 65
    for program, has_race in cases:
        assert [races(program, checking, seed) for seed in SEEDS] == [has_race] * len(SEEDS)


def test_a_race_is_remembered_through_a_long_run(checking):
    busy = [(RESERVE, "own", 1), (WRITE, 1000, 3), (PUSH, "own", 1), *take("own"), (REPEAT, 200_000)]
    for offset, has_race in ((5, True), (6, False)):
        program = Program({"own": 1}, [("one", [(WRITE, 5, 1)]), ("two", [*busy, (WRITE, offset, 1)])])
        assert races(program, checking, None) == has_race


def test_what_nothing_wrote_is_traced_through_a_copy(checking, capsys):
    script = [(WRITE, 0, 70), (COPY, 0, 1000), (READ, 1000, 70), (READ, 1060, 20)]
    Program({}, [("core", script)]).run(checking)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("10 good, then memory, which nothing had written when core at (0, 0) read it at")


def test_a_launch_follows_the_launches_before_it(checking):
    session = Session("the relay", functools.partial(configure_relay, library()), checking)
    for _ in range(3):
        session.launch(functools.partial(host, library(), [(WRITE, 0, 8), (READ, 0, 8)]), profile=False)
    session.close()
