import json
import random
from xml.etree import ElementTree

import pytest
from dataflow import (
    AWAIT,
    POLL,
    POP,
    PRINT,
    PUSH,
    REPEAT,
    RESERVE,
    SIGNAL,
    TRANSFER,
    WAIT,
    WORK,
    Program,
    send,
    take,
)


def pipeline(depth, produce=10, consume=10, items=100, names=("source", "sink")):
    source = [(RESERVE, "q", 1), (WORK, produce), (PUSH, "q", 1), (REPEAT, items)]
    sink = [(WAIT, "q", 1), (WORK, consume), (POP, "q", 1), (REPEAT, items)]
    return Program({"q": depth}, list(zip(names, (source, sink), strict=True)))


def test_a_single_buffer_serialises_and_a_double_one_overlaps(worker):
    single, double = pipeline(1).run(worker), pipeline(2).run(worker)
    assert (single.cycles, double.cycles) == (2000, 1010)
    assert (double.actors["sink"].busy, double.actors["sink"].stalled) == (1000, 10)
    assert "bottleneck is waiting" in single.bottleneck
    assert "1,010 modelled cycles" in str(double)


def test_the_slowest_actor_is_the_bottleneck(worker):
    report = pipeline(2, consume=40).run(worker)
    assert report.bottleneck == "The bottleneck is sink, which is busy for 100% of the run."
    assert (report.channels["q"].items, report.channels["q"].nbytes) == (100, 1600)


@pytest.mark.parametrize("case", range(20))
def test_the_high_water_mark_is_in_modelled_time_under_any_schedule(worker, case):
    rng = random.Random(case)
    depth, produce, consume, items = (
        rng.randint(1, 12),
        rng.randint(1, 9),
        rng.randint(1, 9),
        rng.randint(1, 30),
    )
    pushes, pops = [0], [0]
    for item in range(1, items + 1):
        pushes.append(max(pushes[-1], pops[max(0, item - depth)]) + produce)
        pops.append(max(pops[-1], pushes[-1]) + consume)
    fullest = max(item - sum(pop <= pushes[item] for pop in pops[1:]) for item in range(1, items + 1))

    program = pipeline(depth, produce, consume, items)
    report = program.run(worker)
    assert (report.cycles, report.channels["q"].high_water) == (pops[-1], fullest)
    assert program.run(worker, seed=case) == report


def test_actors_help_until_bandwidth_runs_out(worker):
    def report(actors):
        script = [(TRANSFER, 1024, 2), (REPEAT, 64 // actors)]
        return Program({}, [(f"dma{n}", script) for n in range(actors)]).run(worker)

    assert [report(actors).cycles for actors in (1, 2, 4)] == [32768, 16384, 8192]
    assert report(16).cycles == 8192
    assert report(16).bottleneck == "The bottleneck is DRAM bandwidth, at 100% of its limit."


@pytest.mark.parametrize("waiting", [(AWAIT, 1), (POLL,)])
def test_a_signal_carries_its_time(worker, waiting):
    report = Program({}, [("waiter", [waiting, (WORK, 5)]), ("late", [(WORK, 70), (SIGNAL,)])]).run(worker)
    assert (report.cycles, report.actors["waiter"].stalled) == (75, 70)


def test_a_waiter_stalls_for_the_signal_that_it_needs_and_no_later_one(worker):
    signals = [(SIGNAL, 100), (SIGNAL, 900)]
    program = Program({}, [("sender", signals), ("waiter", [(WORK, 5), (AWAIT, 1)])])
    assert program.run(worker).actors["waiter"].stalled == 95


def test_the_earlier_transfer_goes_first_whichever_the_host_runs_first(worker):
    late, early = [(WORK, 300), (TRANSFER, 8000, 8)], [(TRANSFER, 8000, 8)]
    report = Program({}, [("late", late), ("early", early)]).run(worker)
    assert (report.actors["early"].stalled, report.cycles) == (1000, 2000)


@pytest.mark.parametrize("case", range(20))
def test_cycles_are_the_same_under_every_schedule(worker, case):
    rng = random.Random(case)

    def steps(*more):
        choices = [(WORK, rng.randint(1, 300)), (TRANSFER, rng.randint(1, 4000), rng.randint(1, 8)), *more]
        return rng.choices(choices, k=rng.randint(1, 6))

    actors = []
    for name in "abcd":
        signal, wait = (SIGNAL, rng.randint(0, 500)), rng.choice([(POLL,), (AWAIT, rng.randint(1, 4))])
        actors += [
            (f"to {name}", [*steps(signal), signal, *send(name), *steps(), (REPEAT, 5)]),
            (f"from {name}", [*steps(wait), *take(name), *steps(signal), (REPEAT, 5)]),
        ]
    program = Program(dict.fromkeys("abcd", 2), actors)
    report = program.run(worker)
    assert all(program.run(worker, seed=seed) == report for seed in range(4))


def test_actors_that_never_block_together_do_not_starve_a_transfer(worker):
    source = [(RESERVE, "q", 1), (WORK, 1), (PUSH, "q", 1), (REPEAT, 20_000)]
    sink = [(WAIT, "q", 1), (POP, "q", 1), (REPEAT, 20_000)]
    dma = [(TRANSFER, 80, 8), (REPEAT, 3000)]
    program = Program({"q": 1}, [("source", source), ("sink", sink), ("dma", dma), ("other", dma)])
    assert {program.run(worker, seed=seed).cycles for seed in (None, 1, 2)} == {60_000}


def test_a_seed_shuffles_the_schedule_repeatably(worker, capsys):
    program = Program(
        dict.fromkeys("abc", 9), [(n, [*send(n), (PRINT,), *take(n), (REPEAT, 3)]) for n in "abc"]
    )

    def order(seed):
        program.run(worker, seed=seed)
        return capsys.readouterr().out

    assert order(None) == order(None) and order(1) == order(1)
    assert len({order(seed) for seed in range(5)}) > 1


def test_data_left_in_a_channel_is_reported(worker):
    with pytest.warns(RuntimeWarning, match="2 items left in q at the end: 3 produced, 1 consumed") as caught:
        report = Program({"q": 4}, [("source", send("q", 3)), ("sink", take("q"))]).run(worker)
    assert str(caught[0].message) in str(report)
    with pytest.warns(RuntimeWarning, match="1 item left in q"):
        Program({"q": 4}, [("source", send("q"))]).run(worker, profile=False)


def test_the_trace_adds_up_to_the_report(worker, tmp_path):
    report = pipeline(1).run(worker)
    report.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    (thread,) = (event["tid"] for event in events if event.get("args") == {"name": "sink"})
    spans = [event for event in events if event["ph"] == "X" and event["tid"] == thread]
    assert sum(span["dur"] for span in spans if span["name"] == "busy") == report.actors["sink"].busy
    assert sum(span["dur"] for span in spans if span["name"] == "stalled: q empty") == 1000


def test_names_stay_text_in_the_picture(worker, tmp_path):
    pipeline(2, names=("<script>&\"'", "bell\a")).run(worker).save_svg(tmp_path / "run.svg")
    picture = ElementTree.parse(tmp_path / "run.svg")
    assert "<script>&\"'" in [element.text for element in picture.iter()]
    assert not [element for element in picture.iter() if element.tag.endswith("script")]
