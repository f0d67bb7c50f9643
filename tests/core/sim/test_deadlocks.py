import random

import pytest
from dataflow import AWAIT, POLL, PRINT, REPEAT, RESERVE, SIGNAL, SOURCE, STORE, WAIT, Program, send, take

import anytile as at
from anytile._backend.memory import shared_memory
from anytile._sim.depths import search


def diagnose(program, worker, **options):
    with pytest.raises(at.DeadlockError) as caught:
        program.run(worker, **options)
    return caught.value


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.splitlines(), 1) if text in line)


FORK_AND_JOIN = [
    ("fork", [*send("direct"), *send("slow"), (REPEAT, 10)]),
    ("batch", [*take("slow", 5), *send("late", 5), (REPEAT, 2)]),
    ("join", [*take("late"), *take("direct"), (REPEAT, 10)]),
]


def test_a_cycle_of_waits_and_its_remedy(worker):
    error = diagnose(Program({"direct": 2, "slow": 5, "late": 5}, FORK_AND_JOIN), worker)
    assert error.depths == {"direct": 5}
    assert str(error).splitlines() == [
        "deadlock: no actor can go on.",
        "These wait for each other, in a cycle:",
        "  fork at (0, 0) waits for room for 1 item in direct, which has 0 of 2 free;"
        " that is up to join at (2, 0)",
        f"    at dataflow.cpp:{line_of('->reserve(')}",
        "  join at (2, 0) waits for 1 item in late, which holds 0 of 5; that is up to batch at (1, 0)",
        f"    at dataflow.cpp:{line_of('->wait(b)')}",
        "  batch at (1, 0) waits for 5 items in slow, which holds 2 of 5; that is up to fork at (0, 0)",
        f"    at dataflow.cpp:{line_of('->wait(b)')}",
        "A copy of the run finished with these depths: direct = 5. They fit in memory.",
    ]


def test_depths_that_do_not_fit_are_said_not_to(worker):
    program = Program({"direct": 2, "slow": 5, "late": 5}, FORK_AND_JOIN)
    error = diagnose(program, worker, misfit=lambda depths: f"{depths['direct']} is too many")
    assert str(error).endswith("They do not fit in memory: 5 is too many")


def test_unbalanced_counts_are_shown_when_no_depth_helps(worker):
    error = diagnose(Program({"q": 4}, [("reader", send("q", 2)), ("compute", take("q", 3))]), worker)
    assert error.depths is None
    assert (
        "waits for 3 items in q, which holds 2 of 4; that is up to reader at (0, 0), which has finished"
        in str(error)
    )
    assert "q: reader at (0, 0) produced 2 items, and compute at (1, 0) consumed 0" in str(error)


def test_depth_is_no_remedy_for_a_missing_pop(worker):
    reader, writer = [*send("a"), *send("b"), (REPEAT, 8)], [(WAIT, "b", 1), *take("a"), (REPEAT, 8)]
    error = diagnose(Program({"a": 2, "b": 2}, [("reader", reader), ("writer", writer)]), worker)
    assert error.depths is None
    assert str(error).splitlines()[-2:] == [
        "  b: reader at (0, 0) produced 8 items, and writer at (1, 0) consumed 0",
        f"    a pop is missing in writer at (1, 0), after the wait at dataflow.cpp:{line_of('->wait(b)')}",
    ]


def test_what_is_left_in_another_channel_does_not_cost_the_advice(worker):
    program = Program({"q": 1, "table": 1}, [("loop", [*send("table"), *send("q", 3), *take("q", 3)])])
    assert diagnose(program, worker).depths == {"q": 3}


def test_a_missing_push_is_named(worker):
    error = diagnose(Program({"q": 2}, [("reader", [(RESERVE, "q", 1)]), ("writer", take("q"))]), worker)
    assert str(error).endswith(
        f"no push has followed the room that was reserved at dataflow.cpp:{line_of('->reserve(')}"
    )


def test_actors_stuck_in_the_same_way_are_one_entry(worker):
    error = diagnose(Program({}, [("core", [(AWAIT, 1)])] * 64), worker)
    assert str(error).count("waits for flag to reach 1, and it is 0") == 1
    assert "64 actors are stuck in this way, from this one to core at (63, 0)" in str(error)


def test_polling_that_nothing_can_end(worker):
    program = Program({"q": 1}, [("poller", [(POLL,)]), ("other", [*take("q"), (SIGNAL,)])])
    assert "poller at (0, 0) polls memory that nothing changes" in str(
        diagnose(program, worker, search=False)
    )


def test_the_search_is_silent_and_changes_no_memory(worker, capsys):
    memory = shared_memory(4)
    memory.bytes[:] = 0
    script = [(PRINT,), (STORE, 0, 1), *send("q", 7), (STORE, 0, 10), *take("q", 7)]
    assert diagnose(Program({"q": 1}, [("loop", script)], memory), worker).depths == {"q": 7}
    assert (capsys.readouterr().out, memory.bytes[0]) == ("loop 1 ff\n", 1)


def random_graph(rng):
    """Actors in a line, joined forwards by channels that each end moves in bursts of its own size."""
    scripts = [([], []) for _ in range(rng.randint(3, 6))]
    depths = {}
    for number in range(rng.randint(3, 8)):
        name, (source, sink) = f"c{number}", sorted(rng.sample(range(len(scripts)), 2))
        depths[name] = rng.randint(1, 3)
        for steps, move in ((scripts[source][1], send), (scripts[sink][0], take)):
            burst = rng.choice([1, 2, 3, 4, 6])
            for _ in range(12 // burst):
                steps.insert(rng.randint(0, len(steps)), move(name, burst))
    flat = [[step for pair in (*reads, *writes) for step in pair] for reads, writes in scripts]
    return Program(depths, [(f"actor{n}", script) for n, script in enumerate(flat)])


@pytest.mark.parametrize("seed", range(25))
def test_depths_work_and_are_minimal_on_random_graphs(worker, seed):
    program = random_graph(random.Random(seed))
    depths = diagnose(program, worker).depths
    assert all(depth > program.depths[name] for name, depth in depths.items())
    mended = program.with_depths(depths)
    mended.run(worker, seed=seed)
    for name, depth in depths.items():
        diagnose(mended.with_depths({name: depth - 1}), worker, search=False)


def test_the_search_keeps_to_legal_values():
    choices = {"a": range(4, 100, 4), "b": [2, 3, 50], "c": [7]}
    assert search(choices, lambda depths: depths["a"] >= 9 and depths["b"] >= 4) == {"a": 12, "b": 50, "c": 7}
    assert search(choices, lambda depths: depths["c"] > 7) is None
