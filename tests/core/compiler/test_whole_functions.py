"""Constants, assignment, indices, and the launches and memory of a function of many steps."""

import copy
import itertools
import pickle

import cloudpickle
import numpy as np
import pytest
from array_api import OTHERS, STANDARD, inputs
from numpy import zeros

import anytile as at
from anytile import ops
from anytile._passes.group import Role
from anytile.backend import Target
from anytile.backend.dtypes import BFLOAT16
from anytile.testing import assert_ulp, reference
from anytile.testing._interpreter import InterpretedDevice

DEVICE = InterpretedDevice(Target((2, 4), (2, 4, 4), gathers=True))
IN_WORDS = InterpretedDevice(Target((2, 4), (2, 4, 4), word=4), splits=True)
X = np.arange(30, dtype=np.float32).reshape(5, 6)


@pytest.mark.parametrize("name", sorted((STANDARD | OTHERS).keys() - {"argsort", "sort", "ops.top_k"}))
def test_each_function(name):
    use = (STANDARD | OTHERS)[name]
    assert_ulp(DEVICE.kernel(use)(*inputs()), reference(use, *inputs()), 1)


def shifted(x, y):
    x[1:] = x[:-1]


def recurrence(x, y):
    for row in range(1, len(x)):
        x[row] += x[row - 1] * y[0]
    return x[-1]


def old_values_outlive_a_write(x, y):
    old = x.copy()
    x[:, 1] = 0
    return old @ y.T + x[:, :5]


def swapped(x, y):
    x[0], y[1] = y[1].copy(), x[0].copy()


def masked(x, y):
    x[x > y[2]] = -1
    y.T[::-2] *= 2


def through_views(x, y):
    corner = x[1:][:, 2:].T
    corner[0] = 7
    x += 1
    return corner * 2


def into_its_own_arrays(x, y):
    total, framed = np.zeros(6), zeros((7, 6), np.float32)
    for row in x:
        total += row
    framed[1:-1] = y + total
    return np.array([framed, -framed])


def element_by_element(x, y):
    peaks, places = np.zeros(5, float), np.zeros(5, int)
    for n, row in enumerate(x):
        places[n] = row.argmax()
        peaks[n] = row.max()
    return (peaks + places).astype(np.float32)


def masked_along_an_axis(x, y):
    x[1:, y[0] + y[1] * y[0] > 1] = 9
    x[..., y[0] == 0] = 8
    y[x[:, 0] > 1, ::2] = 7


def into_out(x, y):
    np.clip(x, 1, 2, out=x)
    np.max(a=x * y, axis=0, out=y[0])


def in_two_versions(x, y):
    first = np.cumsum(x, 0)
    second, third = first.copy(), first.copy()
    second[0], third[1] = 1, 2
    return first @ second.T + third @ second.T


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize(
    "function",
    [
        shifted,
        recurrence,
        old_values_outlive_a_write,
        swapped,
        masked,
        through_views,
        into_its_own_arrays,
        element_by_element,
        masked_along_an_axis,
        into_out,
        in_two_versions,
    ],
)
def test_assignment(function, dtype):
    arrays = [(X % 4).astype(dtype), (X[::-1] % 3).astype(dtype)]
    want = function(*(changed := copy.deepcopy(arrays)))
    for make in np.copy, IN_WORDS.buffer, lambda x: IN_WORDS.buffer(x.T).T:
        got = IN_WORDS.kernel(function)(*(given := [*map(make, arrays)]))
        assert_ulp(tuple(given), tuple(changed))
        if want is not None:
            assert_ulp(got, want)


def test_assignment_to_a_widened_copy_rounds_nothing():
    def function(x, y):
        wide = x.astype(np.float32)
        wide[0] = y[0]
        return wide

    assert_ulp(DEVICE.kernel(function)(X.astype(BFLOAT16), X / 7), function(X.astype(BFLOAT16), X / 7))


def test_a_cache_is_updated_in_place(cpu):
    def decode(x, cache, position):
        for layer in cache:
            layer[:, position] = x
            x = layer[:, : position + 1].sum(1) - x / 2
        return x

    for dev in DEVICE, cpu:
        kernel, want = dev.kernel(decode), np.zeros((3, 2, 50, 4), BFLOAT16)
        cache, x = dev.buffer(want), dev.buffer(np.full((2, 4), 8, BFLOAT16))
        for position in range(3):
            assert_ulp(kernel(x, cache, position), decode(x.numpy(), want, position))
        assert_ulp(cache, want)
        assert kernel.profile(x, cache, 3).host_bytes == 0
        assert max(each.binding.geometry.elements for each in kernel.schedule(x, cache, 3).launches) <= 32


def test_out_may_replace_an_updated_input():
    def function(x):
        x[0] = 0
        return x[::-1] + 1

    x = DEVICE.buffer(X)
    assert_ulp(DEVICE.kernel(function)(x, out=x), function(X.copy()))


def test_a_new_position_is_the_same_source(cpu):
    kernel = cpu.kernel(lambda x, n, flag: x[:n] * (n + 1) if flag else -x)
    assert kernel.sources(X, 2, True) == kernel.sources(X, 3, True)
    for n, flag in (2, True), (3, True), (3, False), (2, True):
        assert_ulp(kernel(X, n, flag), X[:n] * (n + 1) if flag else -X)


@pytest.mark.parametrize(
    ("function", "value"),
    [(lambda x, flag: x if flag else -x, np.False_), (lambda x, n: np.split(x, n)[1], 5)],
)
def test_a_scalar_whose_value_is_needed(function, value):
    assert_ulp(DEVICE.kernel(function)(X, value), function(X, value))


def test_an_array_of_its_own_leaves_its_other_constants_known():
    def function(x):
        ends = np.zeros(3, BFLOAT16)
        ends[1] = x[0, 1]
        return np.pad(ends[np.array([True, True, False])], np.array([1, 2]))

    assert_ulp(IN_WORDS.kernel(function)(X), function(X))


def test_out_has_the_shape_of_a_reduction():
    with pytest.raises(ValueError, match=r"out= must have the shape \(6,\)"):
        DEVICE.kernel(lambda x: x.sum(0, out=x))(X.copy())


def test_a_pattern_takes_traced_indices():
    one_hot = DEVICE.kernel(lambda labels: np.eye(3)[labels])(np.array([2, 0]))
    assert one_hot.numpy().tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_product_that_is_used_transposed_and_reduced():
    def function(x, y):
        product = y @ y / 8
        x[:3, :2] += product[:, :2].max(0)
        return product.T + x

    x, y = X[:4, :4], X[1:, 2:]
    assert_ulp(DEVICE.kernel(function)(x.copy(), y), function(x.copy(), y))


def test_a_captured_array_is_read_by_dev_kernel_and_sent_once(cpu):
    weight = np.arange(6 * 1000, dtype=np.float32).reshape(1000, 6) % 7
    want, kernel = X @ weight.T, cpu.kernel(lambda x: x @ weight.T)
    weight[...] = 0
    assert_ulp(kernel(X), want)
    assert kernel.profile(X[:4]).host_bytes == 0
    assert_ulp(pickle.loads(cloudpickle.dumps(kernel))(X), want)


def test_a_captured_table_takes_traced_indices_and_no_writes():
    table = X.copy()
    assert_ulp(DEVICE.kernel(lambda i: table[i])(np.array([4, -1, 0])), X[[4, 4, 0]])

    def write(x):
        table[0] = x[0]
        return x

    with pytest.raises(at.CompileError, match="captured array"):
        DEVICE.kernel(write)(X)
    assert_ulp(table, X)


@pytest.mark.parametrize("index", [5, -6, 2**62, -(2**63)])
def test_an_index_out_of_range(cpu, index):
    out = np.zeros((2, 6), np.float32)
    with pytest.raises(IndexError, match=r"(?s)out of range for an axis of 5.*test_whole_functions"):
        cpu.kernel(lambda x, i: x[i])(X, np.array([0, index]), out=out)
    assert not out.any()
    for function in (lambda x, i: x[i]), (lambda x, i: x[[0, index]]):
        with pytest.raises(IndexError):
            cpu.kernel(function)(X, index)


@pytest.mark.parametrize(
    "flatten", [lambda x: x.reshape(-1), lambda x: x[:, 0].ravel(), lambda x: np.ascontiguousarray(x.T)]
)
def test_a_reshape_that_may_share_is_refused_once_either_changes(flatten):
    def function(x):
        flat = flatten(x)
        x += 1
        return flat

    with pytest.raises(at.CompileError, match="may or may not share"):
        DEVICE.kernel(function)(X.copy())


def test_a_launch_reads_no_more_than_its_device_can():
    dev, arrays = InterpretedDevice(Target((2, 4), (2, 4, 4))), [X + n for n in range(64)]
    dev.most_reads = 8
    kernel = dev.kernel(lambda *arrays: sum(x[1:] * x[:-1] for x in arrays))
    assert_ulp(kernel(*arrays), sum(x[1:] * x[:-1] for x in arrays))
    assert max(len(each.binding.group.reads) for each in kernel.schedule(*arrays).launches) <= 8


def test_layers_share_their_temporaries_and_their_source(cpu):
    def network(x, w):
        for _ in range(20):
            x = np.tanh(x @ w)
        return x

    launches = cpu.kernel(network).schedule(X, np.eye(6, dtype=np.float32)).launches
    writes = itertools.chain(*(each.binding.group.writes for each in launches))
    assert (
        len(launches) == 20 and len({each.place for each in writes if each.place.role is Role.TEMPORARY}) == 2
    )
    assert len({each.generate()["kernel.cpp"] for each in launches}) <= 2


def test_a_norm_that_is_a_later_residual_is_one_launch(cpu):
    def function(x, w):
        normal = ops.layer_norm(x)
        return normal + ops.relu(normal @ w) @ w

    w = np.eye(6, dtype=BFLOAT16)
    assert len(cpu.kernel(function).schedule(X.astype(BFLOAT16), w).launches) == 3
    assert_ulp(DEVICE.kernel(function)(X.astype(BFLOAT16), w), reference(function, X.astype(BFLOAT16), w), 1)


def test_the_array_namespace():
    def function(x):
        xp = x.__array_namespace__()
        padded = xp.zeros((6, 6), dtype=x.dtype, device=x.device)
        padded[1:, :] = xp.asarray(x)
        return xp.concat([padded, xp.flip(x, axis=0)])

    assert_ulp(DEVICE.kernel(function)(X), function(X))
