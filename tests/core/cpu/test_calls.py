"""A kind of call is checked in Python the first time, and in C++ from then on. The two must agree."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile._backend.kernel import BaseKernel
from anytile.testing import assert_ulp, reference


def ramp(*shape, dtype=bfloat16):
    return (np.arange(np.prod(shape, dtype=int)) % 61).astype(dtype).reshape(shape)


def two_results(x, bias, scale):
    return x * scale + bias, x - bias


@pytest.fixture
def add(cpu):
    """vecadd, once it has seen 64 elements."""
    kernel = cpu.kernel("vecadd")
    kernel(ramp(64), ramp(64))
    return kernel


@pytest.fixture
def forbid_general_path(monkeypatch):
    return lambda: monkeypatch.delattr(BaseKernel, "_run")


def test_repeated_calls_take_the_shortcut(cpu, forbid_general_path):
    kernel, x, bias = cpu.kernel(two_results), ramp(5, 7), ramp(7)
    for scale in (1.0, 1, np.float32(1), False):
        kernel(x, bias, scale)
    forbid_general_path()
    for scale in (0.1, 3, np.float32(2.5), True, 1e300):
        want = reference(two_results, x, bias, scale)
        assert_ulp(kernel(cpu.buffer(x), bias, scale), want)
        out = np.empty_like(x), cpu.empty(x.shape, bfloat16)
        assert kernel(x, cpu.buffer(bias), scale, out=out) is out
        assert_ulp(out, want)


def test_several_launches_take_the_shortcut_and_keep_their_checks(cpu, forbid_general_path):
    table = ramp(9, 8, dtype=np.float32)

    def looked_up(rows, weight, scale):
        return (np.take(table, rows, axis=0) @ weight * scale) @ weight.T

    kernel, weight = cpu.kernel(looked_up), ramp(8, 3, dtype=np.float32)
    assert kernel.profile(np.array([0, 1]), weight, 1.0).launches > 2
    forbid_general_path()
    rows = np.array([8, -2])
    np.testing.assert_array_equal(kernel(rows, weight, 0.5).numpy(), looked_up(rows, weight, 0.5))
    with pytest.raises(IndexError, match="test_calls.py"):
        kernel(np.array([9, 0]), weight, 0.5)


def test_an_input_that_is_read_after_its_change_keeps_its_old_values_till_then(cpu):
    def step(first, second, weight):
        old = first.copy()
        first += 1
        second[...] = np.where(second > 1, first @ weight, second)
        return (second @ weight) * old

    kernel, weight = cpu.kernel(step), ramp(4, 4, dtype=np.float32)
    ours, theirs = ramp(2, 2, 4, dtype=np.float32), ramp(2, 2, 4, dtype=np.float32)
    for _ in range(2):
        np.testing.assert_array_equal(kernel(*ours, weight).numpy(), step(*theirs, weight))
        np.testing.assert_array_equal(ours, theirs)


def test_changes_in_place_take_the_shortcut_unless_inputs_share_memory(cpu, monkeypatch):
    def append(cache, total, row):
        cache[2] = row
        total += row

    kernel, cache, total = cpu.kernel(append), np.zeros((4, 3), np.float32), np.zeros(3, np.float32)
    kernel(cache, total, ramp(3, dtype=np.float32))
    with pytest.raises(ValueError, match="shares memory"):
        kernel(cache, cache[0], total)
    with pytest.raises(ValueError, match="read-only"):
        kernel(cache, np.frombuffer(bytes(12), np.float32), total)
    monkeypatch.delattr(BaseKernel, "_run")
    assert kernel(cache, total, np.ones(3, np.float32)) is None
    assert (cache.sum(1).tolist(), total.tolist()) == ([0, 0, 3, 0], [1, 2, 3])


@pytest.mark.parametrize("shape", [(), (0,), (3, 5), (1 << 20,)])
def test_an_allocated_result_is_an_ordinary_buffer(cpu, shape):
    kernel, x = cpu.kernel("vecadd"), ramp(*shape, dtype=np.float32)
    kernel(x, x)
    result = kernel(x, x)
    assert (result.shape, result.dtype, result.nbytes, result.device) == (shape, x.dtype, x.nbytes, cpu)
    assert_ulp(kernel(result, np.asfortranarray(x).reshape(shape)), 3 * x)
    result.write(x)
    view = np.from_dlpack(result)
    del result
    gc.collect()
    kernel(x, x)
    assert_ulp(view, x)
    assert view.size == 0 or view.ctypes.data % 64 == 0


def test_contiguous_arrays_and_biases_are_never_copied(cpu):
    x, bias, out = ramp(1 << 18, 3), ramp(3), (ramp(1 << 18, 3), ramp(1 << 18, 3))
    cpu.kernel(two_results)(x[:2], bias, 2.0)
    kernel = cpu.kernel(two_results)
    tracemalloc.start()
    for _ in range(2):
        kernel(x, bias, 2.0, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert_ulp(out, reference(two_results, x, bias, 2.0))


def test_mistakes_are_still_refused(add, cpu):
    x, frozen = ramp(64), ramp(64)
    frozen.flags.writeable = False
    with at.device("cpu") as other:
        mistakes = [
            ((x, other.buffer(x)), None, "another device"),
            ((x, x), other.buffer(x), "another device"),
            ((x, x), frozen, "read-only"),
            ((x, x), ramp(63), "the result's shape"),
            ((x, x), ramp(8, 8), "the result's shape"),
            ((x, x), ramp(64, dtype=np.float32), "must be bfloat16"),
            ((x, x), (ramp(64), ramp(64)), "one array a result"),
            ((x, x), 1.0, "must be a Buffer or a writable array"),
            ((x, ramp(64, dtype=np.float16)), None, "one element type"),
            ((x,), None, "takes 2 inputs"),
        ]
        for inputs, out, message in mistakes:
            with pytest.raises((TypeError, ValueError), match=message):
                add(*inputs, out=out)


def test_a_closed_device_is_still_refused():
    with at.device("cpu") as device:
        add, x = device.kernel("vecadd"), ramp(64)
        add(x, x)
    with pytest.raises(ValueError, match="is closed"):
        add(x, x)


def test_strides_and_overlaps_are_still_copied(add):
    x = ramp(128)
    assert_ulp(add(x[::2], x[:64][::-1]), reference("vecadd", x[::2], x[:64][::-1]))
    want = reference("vecadd", x[:64], x[:64])
    assert_ulp(add(x[:64], x[:64], out=x[1:65]), want)


def test_results_that_overlap_a_bias_a_matrix_or_each_other(cpu):
    kernel, x = cpu.kernel(two_results), ramp(300, 600)
    want = kernel(x, x[0], 2.0)
    with pytest.raises(ValueError, match="share memory"):
        kernel(x, x[0], 2.0, out=(x, x))
    assert_ulp(kernel(x, x[0], 2.0, out=(x, np.empty_like(x))), want)

    multiply, a = cpu.kernel(np.matmul), ramp(600, 600)
    want = multiply(a, a)
    assert_ulp(multiply(a, a, out=a), want)


def test_an_array_of_one_element_is_read_at_each_call(cpu):
    kernel, x = cpu.kernel(np.multiply), ramp(64)
    for factor in (2, 4):
        assert_ulp(kernel(x, np.full(1, factor, bfloat16)), x * factor)


def test_hundreds_of_shapes(add):
    for length in [*range(1, 600), 1]:
        x = ramp(length)
        assert_ulp(add(x, x, out=add(x, x)), x * 2)


def test_tensors(add, forbid_general_path):
    torch = pytest.importorskip("torch")
    x, out = torch.arange(64).bfloat16(), torch.empty(64, dtype=torch.bfloat16)
    strided = torch.arange(128).bfloat16()[::2]
    assert_ulp(add(x, strided), 3 * np.arange(64))
    refused = {
        "requires gradients": x.clone().requires_grad_(),
        "lives on meta": x.to("meta"),
        "to_dense": x.to_sparse(),
    }
    for message, tensor in refused.items():
        with pytest.raises((TypeError, ValueError), match=message):
            add(x, tensor)
    forbid_general_path()
    assert add(x, x, out=out) is out
    assert torch.equal(out, 2 * x)


def test_one_kernel_that_is_compiling_holds_up_no_other(cpu):
    def call_another(name, text):
        if name == "vecadd.cpp":
            assert_ulp(pool.submit(cpu.kernel("vecadd"), x, x).result(timeout=120), 2 * x)
        return text

    x = ramp(64)
    with ThreadPoolExecutor(1) as pool:
        assert_ulp(cpu.kernel("vecadd", postprocess=call_another)(x, x), 2 * x)


def test_a_buffer_of_a_second_cpu_device_says_how_it_differs(add):
    with pytest.raises(ValueError, match="input 2 is a buffer of another device, cpu, opened separately"):
        add(ramp(64), at.device("cpu").buffer(ramp(64)))


def test_a_native_kernel_uses_contiguous_views_where_they_lie(cpu, add):
    x = ramp(4, 64)
    buffer = cpu.buffer(x)
    assert add.run_profiled([buffer[0], buffer[1]], out=buffer[2])[1].host_bytes == 0
    x[2] = x[0] + x[1]
    add(buffer[:2], buffer[2:], out=buffer[1:3])
    x[1:3] = x[:2] + x[2:]
    assert_ulp(buffer, x)


def test_any_byte_but_zero_is_true(cpu):
    x, mask = ramp(3, 4), np.uint8([[255], [0], [2]]).view(bool)
    assert_ulp(cpu.kernel(lambda self, mask: self * mask)(self=x, mask=mask), np.where(mask, x, 0))
