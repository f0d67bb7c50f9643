"""Lanes, back-pressure, FIFOs and counted cycles."""

import json
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.testing import assert_ulp, reference


def whole_numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-30, 31, shape).astype(bfloat16)


def diamond(a, b, bias, scale):
    """`a` goes around two stages, and the first result leaves before `b` is read."""
    c = at.stage(a * (scale + 1))
    d = at.stage(c + bias)
    return c, d + a + b, scale


def below_peak(x):
    return x - x.max(-1, keepdims=True)


def centre(x):
    """`x` goes around two reductions."""
    total = (x - x.max(-1, keepdims=True)).sum(-1, keepdims=True)
    return x + total * 0.5, total


@pytest.mark.parametrize("length", [1, 16, 17, 18, 1025])
def test_a_last_partial_word_under_back_pressure(stalling, length):
    a, b = whole_numbers(2, length)
    assert_ulp(stalling.kernel("vecadd", lanes=17)(a, b), a + b)


@pytest.mark.parametrize("lanes", [1, 17])
def test_each_lane_gives_a_result_a_clock(ecp5, lanes):
    add = ecp5.kernel("vecadd", lanes=lanes)
    short, long = (add.profile(*whole_numbers(2, words * lanes)) for words in (1, 1001))
    assert long.cycles - short.cycles == 1000
    assert not long.modelled
    assert (long.actors["stage0"].busy, long.actors["stage0"].stalled) == (1001, short.cycles - 1)


def test_pauses_cost_cycles_and_are_the_same_each_time(ecp5, stalling):
    a, b = whole_numbers(2, 3000)
    add = stalling.kernel("vecadd")
    assert add.profile(a, b) == add.profile(a, b)
    assert add.profile(a, b).cycles > 1.3 * ecp5.kernel("vecadd").profile(a, b).cycles


@pytest.mark.parametrize("shape", [(2, 2), (40, 3), (3, 333)], ids=str)
def test_stages_under_back_pressure(stalling, shape):
    inputs = *whole_numbers(2, *shape), whole_numbers(shape[-1], seed=1), 2.0
    c, d, scale = stalling.kernel(diamond, lanes=2)(*inputs)
    assert_ulp((c, d), reference(diamond, *inputs)[:2])
    assert_ulp(scale, 2.0)


def test_a_fork_that_rejoins_keeps_the_full_rate(ecp5, tmp_path):
    inputs = *whole_numbers(2, 5, 400), whole_numbers(400), 2.0
    report = ecp5.kernel(lambda *args: diamond(*args)[:2], lanes=2).profile(*inputs)
    assert [actor.busy for actor in report.actors.values()] == [1000] * 3
    assert report.cycles < 1000 + 95  # four adders and a multiplier, three roundings and five FIFOs
    around = report.channels["in0_to_stage2"]
    assert around.depth - 4 <= around.high_water <= around.depth
    assert (around.items, around.nbytes) == (1000, 4000)
    report.save_trace(tmp_path / "trace.json")
    assert "stage2" in json.dumps(json.loads((tmp_path / "trace.json").read_text()))


def test_a_spread_circuit_keeps_the_full_rate_and_loses_no_word(ecp5, stalling):
    def weighted(x, y):
        total = sum(at.stage(term) for term in (x, -x * 2, abs(x), -y, abs(y)))
        return total, total.sum(-1)

    kernel, (x, y) = ecp5.kernel(weighted), whole_numbers(2, 600)
    assert any("has_spare" in text and "clears" in text for text in kernel.sources(x, y).values())
    assert kernel.profile(x, y).cycles - kernel.profile(x[:120], y[:120]).cycles == 480
    for shape in (300, 2), (6, 100):
        inputs = x.reshape(shape), y.reshape(shape)
        assert_ulp(stalling.kernel(weighted)(*inputs), reference(weighted, *inputs))


def test_an_early_result_may_overwrite_a_late_input(ecp5):
    a, b = whole_numbers(2, 3, 200)
    bias, both = whole_numbers(200), ecp5.buffer(b)
    out = both, np.empty_like(a), np.empty((), bfloat16)
    ecp5.kernel(diamond, lanes=2)(a, both, bias, 2.0, out=out)
    assert_ulp(out[:2], reference(diamond, a, b, bias, 2.0)[:2])


@pytest.mark.parametrize("shape", [(50, 2), (30, 7), (9, 31), (3, 4096)], ids=str)
def test_reductions_under_back_pressure(stalling, shape):
    x = whole_numbers(*shape)
    assert_ulp(stalling.kernel(centre, lanes=3)(x), reference(centre, x))


def test_a_row_that_spans_the_banks_of_a_fifo(stalling):
    """Row after row, its words start at other places in the banks."""
    x = whole_numbers(3, 4001)
    assert_ulp(stalling.kernel(below_peak)(x), reference(below_peak, x))


def test_stalls_never_change_the_order_of_a_sum(ecp5, stalling):
    def summarise(x):
        return x.sum(-1)

    x = np.random.default_rng(0).standard_normal((20, 500), np.float32)
    assert_ulp(stalling.kernel(summarise)(x), ecp5.kernel(summarise)(x))


@pytest.mark.parametrize(("m", "k", "n"), [(2, 1, 2), (3, 9, 5), (2, 14, 301)])
def test_matmul_under_back_pressure(stalling, m, k, n):
    a, b = whole_numbers(m, k), whole_numbers(k, n)
    assert_ulp(stalling.kernel(np.matmul, lanes=2)(a, b), reference(np.matmul, a, b))


def test_matmul_does_four_terms_a_lane_a_clock(ecp5):
    report = ecp5.kernel(np.matmul, lanes=2).profile(whole_numbers(4, 32), whole_numbers(32, 256))
    assert report.actors["matmul0"].busy == 4 * 32 * 256 // 8
    assert report.cycles < report.actors["matmul0"].busy + 80  # the latency of one word


def test_a_row_that_outgrows_the_block_ram_is_refused(ecp5):
    with pytest.raises(
        at.ResourceError, match="ecp5-25k holds rows of up to 19,114 elements .* 48 bits .* not 40,000"
    ):
        ecp5.kernel(centre)(whole_numbers(1, 40_000))


def test_a_new_length_or_a_new_device_runs_no_tool(ecp5, monkeypatch):
    ecp5.kernel("exp")(whole_numbers(5))
    monkeypatch.setattr(subprocess, "run", lambda command, **options: pytest.fail(f"ran {command}"))
    with at.device("fpga:ecp5-45k") as other:
        assert_ulp(other.kernel("exp")(np.zeros(77, bfloat16)), np.ones(77))


def test_the_verilog_is_what_runs(ecp5):
    def negate_b(name, text):
        return text.replace(".b(stage0_in1_data)", ".b(stage0_in1_data ^ 16'h8000)")

    a, b = whole_numbers(2, 100)
    assert_ulp(ecp5.kernel("vecadd", postprocess=negate_b)(a, b), a - b)


def test_an_operators_table_is_what_runs(ecp5):
    def twos(name, text):
        return f"{0x4000:015b}\n" * 4096 if name.endswith(".mem") else text

    assert_ulp(ecp5.kernel("exp", postprocess=twos)(np.array([0, 5], bfloat16)), [1, 2])


def test_a_waveform_shows_the_words(ecp5, tmp_path):
    path = tmp_path / "é run.vcd"
    ecp5.kernel("exp", waveform=path)(np.array([1, 2], bfloat16))
    header, changes = path.read_text().split("$enddefinitions")
    code = next(line.split()[3] for line in header.splitlines() if " out0_tdata " in line)
    for value in np.exp([1, 2]).astype(bfloat16).view("u2"):
        assert f"b{value:016b} {code}\n" in changes
    with pytest.raises(FileNotFoundError, match="missing"):
        ecp5.kernel("exp", waveform=tmp_path / "missing" / "run.vcd")(np.ones(1, bfloat16))


def test_a_waveform_replaces_only_a_waveform(ecp5, tmp_path):
    path = tmp_path / "run.vcd"
    kernel = ecp5.kernel("exp", waveform=path)
    kernel(np.ones(1, bfloat16))
    short = path.read_text()
    kernel(np.ones(50, bfloat16))
    assert len(path.read_text()) > len(short)
    path.write_text("notes")
    with pytest.raises(FileExistsError, match="run.vcd, which is no waveform of anytile's"):
        kernel(np.ones(1, bfloat16))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["notes"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lanes": 0}, ValueError, "lanes must be at least 1, not 0"),
        ({"lanes": 2.0}, TypeError, "lanes must be a whole number, not 2.0"),
        ({"lanes": 257}, at.ResourceError, "lanes may be at most 256, not 257"),
        ({"depths": [4]}, TypeError, "depths must map FIFO names to depths"),
        ({"depths": {"nowhere": 4}}, ValueError, "depths= names 'nowhere', which is no FIFO; it has none"),
        ({"waveform": True}, TypeError, "waveform must be the path of a VCD file"),
        ({"width": 2}, TypeError, "no option width=; its options are lanes, depths, waveform"),
    ],
)
def test_bad_options_are_refused(ecp5, options, error, message):
    with pytest.raises(error, match=message):
        ecp5.kernel("exp", **options)(whole_numbers(4))


def test_too_many_operators_are_refused(ecp5):
    with pytest.raises(at.ResourceError, match=r"may have 4,096 operators, not \d+ in each of 256 lanes"):
        ecp5.kernel(lambda x: sum(x * n for n in range(2, 12)), lanes=256).sources(whole_numbers(4))


def test_each_launch_has_a_waveform_of_its_own(ecp5, tmp_path):
    x = np.ones(3, bfloat16)
    ecp5.kernel(lambda x: (-x, -x[1:]), waveform=tmp_path / "run.vcd")(x)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run-launch1.vcd", "run-launch2.vcd"]
