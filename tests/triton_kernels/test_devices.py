"""Kernels that every device runs."""

import math

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.testing import assert_close
from triton.language.extra import libdevice

import anytile as at
from benchmarks import _triton_kernels as usual


def test_a_ragged_map_writes_nothing_past_its_mask(run):
    x, y, out = torch.randn(1000), torch.randn(1000), torch.full([1100], 7.0)
    usual.add[(8,)](x, y, out, 1000, BLOCK=128)
    assert_close(out, torch.cat([x + y, torch.full([100], 7.0)]), rtol=0, atol=0)
    assert run.reports[0].title == f"add on {run.device.name}"


def test_buffers_stay_on_the_device(run):
    x = np.arange(4096, dtype=np.float32).reshape(2, 2048)
    held = run.device.buffer(x)
    usual.add[(2,)](held[0], held[1], held[1], 2048, BLOCK=1024)
    assert (held.numpy() == [x[0], x[0] + x[1]]).all()
    assert run.reports[0].host_bytes < 4096


def test_a_padded_row_takes_one_launch(run):
    x, out = torch.randn(40, 200), torch.empty(40, 200)
    usual.softmax[(40,)](x, out, 200, 200, BLOCK=1 << 16)
    assert_close(out, x.softmax(1))
    assert run.reports[0].launches == 1


def test_a_norm_in_float16(run):
    x, gain, bias, out = (torch.randn(*shape).half() for shape in ([9, 100], [100], [100], [9, 100]))
    usual.layer_norm[(9,)](x, gain, bias, out, 100, 1e-5, BLOCK=128)
    assert_close(out, functional.layer_norm(x.float(), [100], gain.float(), bias.float()).half())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int8])
def test_a_loop_of_dots_is_one_product(run, dtype):
    a, b = (torch.randint(-9, 9, shape).to(dtype) for shape in ([128, 96], [96, 64]))
    out = torch.empty(128, 64, dtype=torch.int32 if dtype == torch.int8 else torch.float32)
    usual.matmul[(8,)](a, b, out, 128, 64, 96, SIDE=32, DEPTH=32, BAND=2)
    assert_close(out.float(), a.float() @ b.float(), rtol=0, atol=0)
    assert dtype != torch.bfloat16 or run.reports[0].launches == 1


def test_a_ragged_product(run):
    a, b, out = (
        torch.randint(-9, 9, [70, 50]).bfloat16(),
        torch.randint(-9, 9, [50, 40]).bfloat16(),
        torch.empty(70, 40),
    )
    usual.matmul[(6,)](a, b, out, 70, 40, 50, SIDE=32, DEPTH=16, BAND=2)
    assert_close(out, a.float() @ b.float(), rtol=0, atol=0)


@triton.jit
def attend(q, k, v, out, length, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    block, head = tl.program_id(0), tl.program_id(1) * length * WIDTH
    queries = tl.make_tensor_descriptor(q + head, [length, WIDTH], [WIDTH, 1], [BLOCK, WIDTH])
    keys = tl.make_tensor_descriptor(k + head, [length, WIDTH], [WIDTH, 1], [BLOCK, WIDTH])
    values = tl.make_tensor_descriptor(v + head, [length, WIDTH], [WIDTH, 1], [BLOCK, WIDTH])
    results = tl.make_tensor_descriptor(out + head, [length, WIDTH], [WIDTH, 1], [BLOCK, WIDTH])
    own, lanes = queries.load([block * BLOCK, 0]), tl.arange(0, BLOCK)
    peak, total = tl.full([BLOCK], -float("inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    sums = tl.zeros([BLOCK, WIDTH], tl.float32)
    for start in range(0, (block + 1) * BLOCK, BLOCK):
        scores = tl.dot(own, keys.load([start, 0]).T) * WIDTH**-0.5
        scores = tl.where(block * BLOCK + lanes[:, None] >= start + lanes[None, :], scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        sums = tl.dot(weights.to(own.dtype), values.load([start, 0]), sums * fade[:, None])
        peak, total = higher, total * fade + tl.sum(weights, 1)
    results.store([block * BLOCK, 0], (sums / total[:, None]).to(own.dtype))


def test_causal_attention_with_descriptors(run):
    q, k, v, out = torch.randn(4, 2, 64, 32).bfloat16()
    attend[(2, 2)](q, k, v, out, 64, WIDTH=32, BLOCK=32)
    want = functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    assert_close(out.float(), want, atol=2**-6, rtol=2**-7)


@triton.jit
def sum_pages(pool, table, lengths, out, PAGES: tl.constexpr, PAGE: tl.constexpr):
    sequence, lanes = tl.program_id(0), tl.arange(0, PAGE)
    length = tl.load(lengths + sequence)
    if length == 0:
        return
    total = tl.zeros([PAGE], tl.float32)
    for number in range(tl.cdiv(length, PAGE)):
        page = tl.load(table + sequence * PAGES + number)
        total += tl.load(pool + page * PAGE + lanes, number * PAGE + lanes < length, 0.0)
    tl.store(out + sequence, tl.sum(total))


def test_lengths_and_page_tables_are_read_at_each_launch(run):
    pool, table = torch.arange(96.0).reshape(6, 16), torch.tensor([[4, 1], [-1, -1], [5, -1]])
    lengths = torch.tensor([20, 0, 16], dtype=torch.int32)
    for _ in range(2):
        out = torch.full([3], -1.0)
        sum_pages[(3,)](pool, table, lengths, out, PAGES=2, PAGE=16)
        assert out.tolist() == [pool[table[0]].flatten()[:20].sum(), -1, pool[table[2, 0]].sum()]
        table[0, 0], table[2, 0] = 2, 0


@triton.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def recur(scales, shifts, out, places, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    shift = tl.load(shifts + index)
    _, states = tl.associative_scan((tl.load(scales + index), shift), 0, compose)
    tl.store(out + index, states + tl.cumsum(shift, 0, reverse=True))
    tl.store(places + tl.program_id(0), tl.argmax(shift, 0))


def test_reductions_and_scans_with_a_combiner(run):
    scales, shifts, out = torch.randint(-1, 3, [3, 3, 4]).float()
    places, state, states = torch.empty(3, dtype=torch.int32), 0, []
    recur[(3,)](scales, shifts, out, places, BLOCK=4)
    for scale, shift in zip(scales.T, shifts.T, strict=True):
        states.append(state := state * scale + shift)
    assert_close(out, torch.stack(states, 1) + shifts.flip(1).cumsum(1).flip(1), rtol=0, atol=0)
    assert places.tolist() == shifts.argmax(1).tolist()


@triton.jit
def noisy(x, out, random, seed, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + index)
    tl.store(random + index, tl.randint(seed, index, n_rounds=2))
    if tl.sum(values) > 0:
        tl.store(out + index, libdevice.tanh(values) + libdevice.round(values))


def philox(seed, counter):
    words, keys = [counter, 0, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(2):
        (a, b), (c, d) = divmod(words[2] * 0xCD9E8D57, 2**32), divmod(words[0] * 0xD2511F53, 2**32)
        words = [a ^ words[1] ^ keys[0], b, c ^ words[3] ^ keys[1], d]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words[0]


def test_random_numbers_libdevice_and_a_branch_on_data(run):
    x, out = torch.tensor([[2.5, -0.5] * 8, [-1.5, 0.25] * 8]), torch.zeros(2, 16)
    random, seed = torch.empty(32, dtype=torch.int32), 0x1234_F0E1_D2C3
    noisy[(2,)](x, out, random, seed, BLOCK=16)
    assert [each % 2**32 for each in random.tolist()] == [philox(seed, n) for n in range(32)]
    assert_close(out, torch.tensor([[math.tanh(2.5) + 3, math.tanh(-0.5) - 1] * 8, [0.0] * 16]))


@triton.jit
def column_totals(x, totals, length, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.atomic_add(
        totals + lanes, tl.load(x + tl.program_id(0) * length + lanes, lanes < length), lanes < length
    )


def test_an_atomic_sum_is_a_reduction(run):
    x, totals = torch.randint(9, [50, 20]).float(), torch.ones(20)
    column_totals[(50,)](x, totals, 20, BLOCK=32)
    assert_close(totals, x.sum(0) + 1, rtol=0, atol=0)


def test_an_access_outside_its_tensor_is_a_fault(run):
    x, out = torch.ones(100), torch.zeros(128)
    with pytest.raises(at.KernelFault, match=r"(?s)program \(1, 0, 0\) reaches element 100 of x.*tl.load\(x"):
        usual.add[(2,)](x, out, out, 128, BLOCK=64)
    assert not out.any()


@triton.jit
def scale_rows(x, gain, totals, rows, width, BLOCK: tl.constexpr):
    lanes, step = tl.arange(0, BLOCK), tl.num_programs(0)
    row, inside = x + tl.program_id(0) * width + lanes, lanes < width
    total = tl.zeros([BLOCK], tl.float32)
    for _ in range(tl.program_id(0), rows, step):
        values = tl.load(row, inside, 0.0)
        tl.store(row, values * tl.load(gain + lanes, inside), inside)
        total += values
        row += step * width
    tl.store(totals + tl.program_id(0) * width + lanes, total, inside)


def test_a_long_loop_is_an_axis(run):
    x, gain, totals = torch.randint(9, [5000, 6]).float(), torch.arange(6.0), torch.empty(2, 6)
    scaled = x.clone()
    scale_rows[(2,)](scaled, gain, totals, 5000, 6, BLOCK=8)
    assert_close(scaled, x * gain, rtol=0, atol=0)
    assert_close(totals, x.reshape(-1, 2, 6).sum(0), rtol=0, atol=0)
