"""What only the CPU takes, and what needs checking on one device alone."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.tools.tensor_descriptor import TensorDescriptor

import anytile as at
import anytile.triton
from benchmarks import _triton_kernels as usual


def exactly(found, wanted):
    assert_close(found, wanted, rtol=0, atol=0, equal_nan=True)


@triton.jit
def move_rows(x, sources, targets, out, width, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    target = tl.load(targets + row)
    values = tl.load(x + tl.load(sources + row) * width + lanes, lanes < width)
    tl.store(out + target * width + lanes, values, (lanes < width) & (target >= 0))


def test_addresses_from_data_need_no_new_plan_and_are_checked(cpu):
    x, out = torch.randn(9, 5), torch.zeros(4, 5)
    for sources in ([8, 0, 3], [1, 1, 2]):
        move_rows[(3,)](x, torch.tensor(sources), torch.tensor([2, -1, 0]), out, 5, BLOCK=8)
        exactly(out, torch.stack([x[sources[2]], torch.zeros(5), x[sources[0]], torch.zeros(5)]))
    assert [len(plans) for plans in cpu._plans.values()] == [1]
    with pytest.raises(at.KernelFault, match=r"(?s)outside x, which spans 45.*tl.load\(x"):
        move_rows[(3,)](x, torch.tensor([0, 1 << 40, 0]), torch.tensor([0, 1, 2]), out, 5, BLOCK=8)
    with pytest.raises(at.KernelFault, match=r"(?s)outside out, which spans 20.*tl.store"):
        move_rows[(3,)](x, torch.tensor([0, 1, 0]), torch.tensor([0, 4, 2]), out, 5, BLOCK=8)


@triton.jit
def bucket(x, counts, ranks, peak, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + index)
    tl.store(ranks + index, tl.atomic_add(counts + tl.abs(values).to(tl.int32), 1))
    tl.atomic_max(peak, tl.max(values))


def test_atomics(cpu):
    x, counts = -torch.rand(64) * 4, torch.zeros(4, dtype=torch.int32)
    ranks, peak = torch.empty(64, dtype=torch.int32), torch.tensor([-torch.inf])
    bucket[(4,)](x, counts, ranks, peak, BLOCK=16)
    for number, count in enumerate(counts):
        assert sorted(ranks[x.abs().int() == number].tolist()) == [*range(count)]
    assert peak == x.max()


@triton.jit
def double_under_a_lock(locks, totals):
    own = tl.program_id(0) % 3
    while tl.atomic_cas(locks + own, 0, 1) == 1:
        pass
    tl.store(totals + own, 2 * tl.load(totals + own))
    tl.atomic_xchg(locks + own, 0)


def test_programs_take_a_lock_in_turn_and_a_held_one_is_explained(cpu):
    locks, totals = torch.zeros(3, dtype=torch.int32), torch.ones(3)
    double_under_a_lock[(8,)](locks, totals)
    assert (totals.tolist(), locks.tolist()) == ([8, 8, 4], [0, 0, 0])
    with pytest.raises(at.KernelFault, match=r"(?s)would wait here for ever.*while tl.atomic_cas"):
        double_under_a_lock[(8,)](locks + 1, totals)


def test_a_device_without_atomics_refuses_by_name_and_line(npu):
    x, integers = torch.ones(16), torch.zeros(16, dtype=torch.int32)
    with pytest.raises(at.CompileError, match=r"(?s)the result of atomic_add.*on cpu.*tl.atomic_add"):
        bucket[(1,)](x, integers, integers.clone(), x.clone(), BLOCK=16)


@triton.jit
def recast(floats, bits, to_bits, to_floats, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(to_bits + lanes, tl.load(floats + lanes).to(bits.dtype.element_ty, bitcast=True))
    tl.store(to_floats + lanes, tl.load(bits.to(floats.dtype) + lanes))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_bits_of_floats(cpu, dtype):
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    if dtype == torch.float32:
        bits = bits.int() << 16 | torch.randint(2**16, bits.shape, dtype=torch.int32) * (bits & 127 > 0)
    floats = bits.view(dtype).clone()
    to_bits, to_floats = torch.empty_like(bits), torch.empty_like(floats)
    recast[(64,)](floats, bits, to_bits, to_floats, BLOCK=1024)
    for found in (to_bits, to_floats.view(bits.dtype)):
        assert (found == bits)[~floats.isnan()].all() and found.view(dtype)[floats.isnan()].isnan().all()


@triton.jit
def on_integers(a, b, out):
    lanes = tl.arange(0, 64)
    x, y = tl.load(a + lanes), tl.load(b + lanes)
    results = x // y, x % y, x >> (y & 31), x < y, tl.maximum(x, y), x.to(tl.float32) > 2.0**31
    for n in tl.static_range(6):
        tl.store(out + n * 64 + lanes, results[n])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_integers_divide_and_compare_as_in_c(cpu, dtype):
    edges = np.array([1, 2, 7, -7, -3, 2**31 - 1, 1 - 2**31, -(2**30)]).astype(dtype)
    a, b = (each.ravel() for each in np.meshgrid(edges, edges))
    out = np.empty((6, 64), dtype)
    on_integers[(1,)](*map(torch.from_numpy, (a, b, out)))
    want = (
        (a - np.fmod(a, b)) // b,
        np.fmod(a, b),
        a >> (b & 31),
        a < b,
        np.maximum(a, b),
        a.astype("f") > 2**31,
    )
    np.testing.assert_array_equal(out, want)


@triton.jit
def row_maxima(x, out):
    tl.store(out + tl.program_id(0), tl.max(tl.load(x + tl.program_id(0) * 2 + tl.arange(0, 2))))


def test_a_maximum_passes_over_nan(cpu):
    nan, out = torch.nan, torch.empty(4)
    row_maxima[(4,)](torch.tensor([[1, nan], [nan, nan], [-torch.inf, nan], [2, 3]]), out)
    exactly(out, torch.tensor([1, nan, -torch.inf, 3]))


@triton.jit
def copy_indexed(x, out, count, period, scale, step, limit, BLOCK: tl.constexpr):
    for block in range(tl.program_id(0), tl.cdiv(count, BLOCK), tl.num_programs(0)):
        index = block * BLOCK + tl.arange(0, BLOCK)
        inside = index < count
        values = tl.load(
            x + index // period * scale + index % period * step, inside & (index % 7 < limit), -1
        )
        tl.store(out + count - 1 - index, values, inside & (index % period != limit))


@pytest.mark.parametrize("seed", range(8))
def test_drawn_addresses_and_masks(cpu, seed):
    count, period, scale, step, limit, programs = map(
        int, np.random.default_rng(seed).integers(2, [200, 20, 9, 4, 12, 9])
    )
    x, out, index = torch.arange(2000.0), torch.zeros(count), torch.arange(count)
    copy_indexed[(programs,)](x, out, count, period, scale, step, limit, BLOCK=16)
    values = torch.where(index % 7 < limit, x[index // period * scale + index % period * step], -1)
    exactly(out.flip(0), torch.where(index % period != limit, values, 0))


def test_tensors_that_overlap_are_one_memory(cpu):
    x = torch.arange(12.0)
    usual.add[(1,)](x[:8], x[4:], x[2:10], 8, BLOCK=8)
    assert x.tolist() == [0, 1, *range(4, 20, 2), 10, 11]


def test_a_view_ends_where_its_last_element_does(cpu):
    x = torch.ones(4, 8)
    usual.softmax[(4,)](x[:, :2], x[:, 4:6], 8, 2, BLOCK=2)
    assert x[3].tolist() == [1, 1, 1, 1, 0.5, 0.5, 1, 1]
    with pytest.raises(at.KernelFault, match="element 26 of x, which spans 26"):
        usual.softmax[(4,)](x[:, :2], x, 8, 3, BLOCK=4)


@triton.jit(debug=True)
def talk(x):
    value = tl.load(x + tl.program_id(0) * 2 + tl.arange(0, 2))
    tl.device_assert(value < 9, 'a "large" one')
    if tl.sum(value) > 3:
        tl.device_print("value", value)


def test_prints_and_assertions(cpu, capsys):
    talk[(2,)](torch.arange(4, dtype=torch.int32))
    assert capsys.readouterr().out == "pid (1, 0, 0) idx (0) value: 2\npid (1, 0, 0) idx (1) value: 3\n"
    with pytest.raises(at.KernelFault, match=r'(?s)device_assert failed: a "large" one.*tl.device_assert'):
        talk[(2,)](torch.arange(6, 10, dtype=torch.int32))


def test_the_autotuner_ranks_by_modelled_cycles(npu):
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (4096, 64)], key=["length"])(
        usual.add
    )
    x, out = torch.ones(2, 4096 + 64)
    tuned[lambda sizes: (triton.cdiv(len(x), sizes["BLOCK"]),)](x, x, out, len(x))
    (report,) = npu.reports
    costs = {config.kwargs["BLOCK"]: cost for config, (cost, *_) in tuned.configs_timings.items()}
    assert report.cycles == costs[64] < costs[4096] and (out == 2).all()


def test_an_export_runs_by_itself(cpu, tmp_path):
    x = torch.randn(3, 5)
    usual.softmax[(3,)](x, torch.empty_like(x), 5, 5, BLOCK=8)
    cpu.export(tmp_path)
    np.save(tmp_path / "x.npy", x.flatten())
    subprocess.run(["make"], cwd=tmp_path, check=True)
    subprocess.run([sys.executable, "run.py", "x.npy", "x.npy", "-o", "y.npy"], cwd=tmp_path, check=True)
    assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), x.softmax(1).flatten())


def test_the_command_runs_a_script_whatever_its_path(tmp_path):
    script = tmp_path / 'mon "modèle" 1.py'
    lines = [
        "import sys, torch, triton, triton.language as tl",
        "@triton.jit",
        "def fill(x):",
        "    tl.store(x + tl.arange(0, 4), 1.0)",
        "fill[(1,)](x := torch.zeros(int(sys.argv[1])))",
        "print(x.sum().item())",
    ]
    script.write_text("\r\n".join(lines), "utf-8-sig")
    good, bad = (
        subprocess.run(
            [sys.executable, "-m", "anytile", "triton", "--profile", script, size],
            capture_output=True,
            text=True,
        )
        for size in "53"
    )
    assert good.stdout.startswith("4.0\nfill on cpu"), good.stderr
    assert bad.returncode and f"{script}:4: tl.store" in bad.stderr


def test_triton_is_as_it_was_outside_use(monkeypatch):
    before = triton.runtime.driver._active
    with anytile.triton.use("cpu"):
        assert triton.runtime.driver.active.get_current_target().backend == "anytile"
    assert triton.runtime.driver._active is before
    monkeypatch.setattr(triton, "__version__", "3.1.0")
    with (
        pytest.raises(at.DeviceUnavailable, match=r"Triton 3\.\d+ to 3\.\d+, not 3\.1\.0"),
        anytile.triton.use("cpu"),
    ):
        pass


@triton.jit
def split_in_two(x, high, low):
    lanes = tl.arange(0, 4)
    values = tl.load(x + lanes)
    tl.store(high + lanes, values)
    tl.store(low + lanes, values - tl.load(high + lanes))


def test_a_load_sees_what_the_store_rounded(cpu):
    x, high, low = torch.randn(4), torch.empty(4, dtype=torch.bfloat16), torch.empty(4)
    split_in_two[(1,)](x, high, low)
    exactly(low, x - x.bfloat16())


def test_a_write_that_another_type_would_miss_is_refused(cpu):
    x = torch.ones(4)
    with pytest.raises(at.CompileError, match=r"(?s)write to high, which shares memory.*tl.store\(high"):
        split_in_two[(1,)](x, x.view(torch.bfloat16), torch.empty(4))
    assert (x == 1).all()


@triton.jit
def queue_up(turn, out):
    while tl.load(turn, volatile=True) != tl.program_id(0):
        pass
    place = tl.load(turn + 1)
    tl.store(out + place, tl.program_id(0) + 1)
    tl.store(turn + 1, place + 2)
    tl.store(turn, tl.program_id(0) + 1)


def test_programs_wait_for_earlier_ones(cpu):
    turn, out = torch.zeros(2, dtype=torch.int32), torch.zeros(4, dtype=torch.int32)
    queue_up[(2,)](turn, out)
    assert out.tolist() == [1, 0, 2, 0]


@triton.jit
def count_under_a_lock(lock, rounds, out):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    for _ in range(tl.load(rounds)):
        tl.store(out, tl.load(out) + 1)
    tl.store(rounds, 2)
    tl.atomic_xchg(lock, 0)


def test_the_host_reads_nothing_that_an_earlier_function_writes(cpu, monkeypatch):
    monkeypatch.setattr("anytile.triton._plans._NODES_OF_A_PART", 0)
    with pytest.raises(at.CompileError, match="from what it has written"):
        count_under_a_lock[(2,)](torch.zeros(1).int(), torch.ones(1).int(), torch.zeros(1))


@triton.jit
def repeat_if_positive(x, counts, step):
    own = tl.program_id(0)
    if tl.load(x + own) > 0:
        for _ in range(tl.load(counts + own)):
            if step:
                tl.store(x + own, tl.load(x + own) + tl.load(step))


def test_a_loaded_length_under_a_branch_on_data_and_a_test_for_null(cpu):
    x = torch.tensor([1.0, -1, 1])
    for step in (torch.ones(1), torch.ones(0)):
        repeat_if_positive[(3,)](x, torch.tensor([2, 2, 0]), step)
        assert x.tolist() == [3, -1, 1]


class Wrapper:
    """As libraries make, to choose strides freely."""

    def __init__(self, tensor, step):
        self.shape, self.dtype, self.device = tensor.shape, tensor.dtype, tensor.device
        self.data_ptr, self.element_size, self.stride = tensor.data_ptr, tensor.element_size, lambda: (step,)


def test_a_wrapped_tensor_and_amds_options(cpu):
    x, out = torch.ones(2, 8)
    usual.add[(1,)](Wrapper(x, 1), x, Wrapper(out, 1), 8, BLOCK=8, waves_per_eu=2, matrix_instr_nonkdim=16)
    assert (out == 2).all()
    with pytest.raises(ValueError, match="x runs backwards"):
        usual.add[(1,)](Wrapper(x, -1), x, out, 8, BLOCK=8)


@triton.jit
def scramble(out, seed, scale):
    tl.store(out, (seed * 1103515245 + 12345) >> 16)
    if scale == 0:
        tl.store(out + 1, 1 / scale)


def test_scalars_wrap_round_and_a_zero_keeps_its_sign(cpu):
    out = torch.empty(2)
    for scale, inverse in ((0.0, torch.inf), (-0.0, -torch.inf)):
        scramble[(1,)](out, 12345, scale)
        assert out.tolist() == [(12345 * 1103515245 + 12345 + 2**31) % 2**32 // 2**16 - 2**15, inverse]


def test_a_softmax_of_extremes(cpu):
    x = torch.tensor([[1, torch.nan, 2], [-torch.inf] * 3, [torch.inf, 0, 0], [3e38, -3e38, -torch.inf]])
    usual.softmax[(4,)](x, out := torch.empty(4, 3), 3, 3, BLOCK=4)
    exactly(out, x.softmax(1))


@triton.jit
def corner(x, out, shift):
    out.store([0, 0], x.load([1, 4]) + shift)


def test_descriptors_from_the_host(cpu):
    x, out = torch.randn(2, 8), torch.empty(2, 4)
    corner[(1,)](*(TensorDescriptor.from_tensor(each, [2, 4]) for each in (x, out)), 2.0)
    exactly(out, torch.stack([x[1, 4:], torch.zeros(4)]) + 2)


@triton.jit
def across_and_down(x):
    place = x + tl.arange(0, 2)[:, None] * 2 + tl.arange(0, 2)[None, :]
    values = tl.load(place)
    weights = tl.exp(values - tl.max(values, 1)[:, None])
    tl.store(place, weights / tl.sum(weights, 0)[None, :])


def test_a_sum_along_another_axis_is_no_softmax(cpu):
    across_and_down[(1,)](x := torch.tensor([[1, torch.nan], [1, 0]]))
    exactly(x, torch.tensor([[0.5, torch.nan], [0.5, torch.nan]]))


@triton.jit
def pick(x, places, out):
    lanes = tl.arange(0, 4)
    tl.store(out + lanes, tl.load(x + tl.load(places + lanes), lanes < 3, -1.0))


def test_a_few_uneven_places_near_the_end_need_no_gather(npu):
    pick[(1,)](torch.arange(9.0), torch.tensor([0, 7, 8, 0]), out := torch.empty(4))
    assert out.tolist() == [0, 7, 8, -1]
