"""A loop is an axis only where that gives what its rounds would in turn."""

import pytest
import torch
import triton
import triton.language as tl

import anytile as at
from anytile.triton import _lowering


@triton.jit
def shift(x, reach, step, rounds):
    for number in range(rounds):
        place = x + 1 + number * step + tl.arange(0, 2)
        tl.store(place, tl.load(place + reach) + number)


@pytest.mark.parametrize(("reach", "step"), [(0, 2), (-1, 2), (2, 2), (0, 0)])
def test_rounds_that_meet_in_memory_run_in_turn(cpu, monkeypatch, reach, step):
    monkeypatch.setattr(_lowering, "_FEWEST_ROUNDS_OF_AN_AXIS", 2)
    x, want = torch.arange(10.0), torch.arange(10.0)
    shift[(1,)](x, reach, step, 3)
    for number in range(3):
        start = 1 + number * step
        want[start : start + 2] = want[start + reach : start + reach + 2] + number
    assert x.tolist() == want.tolist()


@triton.jit
def summarise(x, out, rows, width):
    peak, count, place = -float("inf"), 0, 0
    for _ in range(rows):
        for start in range(0, width, 4):
            lanes = start + tl.arange(0, 4)
            values = tl.load(x + place + lanes, lanes < width, 0)
            tl.store(x + place + lanes, -values, lanes < width)
        first = tl.load(x + place)
        peak, count, place = tl.maximum(peak, first), count + (first < -9).to(tl.int32), place + width
    tl.store(out + tl.arange(0, 2), tl.join(peak, (count + place).to(tl.float32)))


def test_nested_loops_with_a_ragged_last_round(cpu):
    x, out = torch.arange(3.0, 3 + 300 * 403).reshape(300, 403), torch.empty(2)
    want = -x
    summarise[(1,)](x, out, 300, 403)
    assert (x == want).all() and out.tolist() == [-3, 299 + x.numel()]


@triton.jit
def add_up(x, out, rounds):
    total = tl.zeros([], x.dtype.element_ty)
    for number in range(rounds):
        total += tl.load(x + number)
    tl.store(out, total)


def test_a_narrow_sum_is_rounded_at_each_round(cpu):
    x, out = torch.tensor([256.0, *[1] * 8]).bfloat16(), torch.empty(1)
    add_up[(1,)](x, out, 9)
    assert out == 256


def test_a_fault_in_the_last_of_many_rounds(cpu):
    with pytest.raises(at.KernelFault, match="reaches element 40,000 of x"):
        add_up[(1,)](torch.ones(40_000), torch.empty(1), 40_001)


@triton.jit
def add_up_some(x, out, lengths):
    rounds = tl.load(lengths + 1) if tl.load(lengths) > 0 else 3
    add_up(x, out, rounds)


@pytest.mark.parametrize(("is_given", "want"), [(1, 5), (0, 3)])
def test_a_length_that_a_branch_on_an_input_chooses(cpu, is_given, want):
    add_up_some[(1,)](torch.ones(8), out := torch.empty(1), torch.tensor([is_given, 5]).int())
    assert out == want


@triton.jit
def smear(x, out):
    lanes = tl.program_id(0) * 16 + tl.arange(0, 4)
    for number in range(8):
        tl.atomic_add(out + lanes + number, tl.load(x + lanes))


def test_rounds_that_overlap_do_not_part_the_programs(npu, monkeypatch):
    monkeypatch.setattr("anytile.triton._plans._MOST_BOXES", 2)
    smear[(3,)](torch.ones(48), out := torch.zeros(3, 16))
    assert out.tolist() == [[1, 2, 3, 4, 4, 4, 4, 4, 3, 2, 1, 0, 0, 0, 0, 0]] * 3


@triton.jit
def iterate(x, ROUNDS: tl.constexpr):
    for half in range(2):
        place = x + half * 32 + tl.arange(0, 32)
        value = tl.load(place)
        for _ in range(ROUNDS):
            value = tl.sin(value)
        tl.store(place, value)


@pytest.mark.parametrize(
    ("rounds", "error", "advice"),
    [(60, at.ResourceError, "fewer than its 60 rounds"), (9000, at.CompileError, r"after \d+ rounds")],
)
def test_a_kernel_that_is_too_large_names_the_loop_to_shorten(rounds, error, advice):
    with at.triton.use("tenstorrent"), pytest.raises(error, match=rf"{advice}.*\n.*range\(ROUNDS\):$"):
        iterate[(1,)](torch.ones(64), rounds)


def test_a_kernel_that_does_not_fit_at_its_launch_names_its_line():
    with at.device("tenstorrent") as device, at.triton.use(device):
        _resident = device.empty(64 * 676 * 1024, "bfloat16", memory="l1")
        with pytest.raises(at.ResourceError, match=r"drop L1 buffers.*\n.*test_loops.py:\d+: def iterate"):
            iterate[(1,)](torch.ones(64), 1)
