"""What Python and NumPy do with scalars, 0-d arrays and captured objects, a traced function does too."""

import copy
import dataclasses
import enum
import functools
import math
import pickle
import types
from collections import UserDict
from collections.abc import Iterable, Sized

import cloudpickle
import numpy as np
import pytest

import anytile as at
from anytile import ops
from anytile._dtypes import ELEMENT_TYPES
from anytile.backend import Target
from anytile.testing import assert_ulp
from anytile.testing._interpreter import InterpretedDevice

X = np.array([[1, -2, 0.5], [3, 0, 4]], np.float32)
BYTES = np.array([100, -100, 7], np.int8)
STAMPS = np.arange(1_700_000_000 - 2, 1_700_000_000 + 3)
DEVICE = InterpretedDevice(Target(block=(1, 4), dot_block=(1, 4, 2)))


def check(function, *inputs):
    ours, numpys = copy.deepcopy(inputs), copy.deepcopy(inputs)
    got, want = DEVICE.kernel(function)(*ours).numpy(), np.asarray(function(*numpys))
    assert got.dtype == want.dtype or want.dtype == np.float64
    np.testing.assert_allclose(got, want, rtol=1e-6 * (want.dtype.kind == "f"), atol=1e-30)
    np.testing.assert_equal(ours, numpys)


@pytest.mark.parametrize("value", [2, 2.0, np.float32(2), np.array(2, np.float32), X])
@pytest.mark.parametrize(
    "question",
    [
        *(functools.partial(lambda name, s: hasattr(s, name), name) for name in ("__len__", "__iter__")),
        lambda s: hasattr(s, "__getitem__"),
        lambda s: isinstance(s, Iterable),
        lambda s: isinstance(s, Sized),
        lambda s: type(s) in (int, float),
        lambda s: type(s) is np.ndarray and not isinstance(s, type),
        lambda s: type(np.ndim(s)) is int and type(np.size(s)) is int,
        lambda s: callable(s),
        lambda s: isinstance(s * 2, float),
        lambda s: f"{np.ndim(s)}d" == "2d",
    ],
)
def test_telling_scalars_from_arrays(question, value):
    check(lambda x, s: x * 2 if question(s) else x, X, value)


@pytest.mark.parametrize(
    "attempt", [lambda x, s: x * x.shape[2], lambda x, s: x.sum(5), lambda x, s: x + x.T, lambda x, s: s[0]]
)
def test_a_function_may_catch_what_numpy_raises(attempt):
    def function(x, s):
        try:
            return attempt(x, s)
        except (IndexError, TypeError):
            return x
        except ValueError:
            return -x

    check(function, X, 2.0)


@pytest.mark.parametrize("scalar", [100, True, np.True_, np.int16(100)])
@pytest.mark.parametrize(
    "function",
    [
        lambda s: abs(s),
        lambda s: np.abs(s),
        lambda s: np.maximum(s, 0),
        lambda s: np.where(s > 0, s, 0),
        lambda s: np.clip(s, 0, 120),
        lambda s: np.copy(s),
        lambda s: copy.copy(s),
        lambda s: (s > 0) + (s > -1),
        lambda s: (np.tanh(s) > 0) + (np.tanh(s) > -1),
        lambda s: np.add(s, s),
        lambda s: ~(s * 1),
        lambda s: (s > 0) & (s < 5),
    ],
)
def test_pythons_operators_and_numpys_functions_promote_differently(function, scalar):
    check(lambda x, s: x + function(s), BYTES, scalar)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x * np.prod(x.shape), BYTES),
        (lambda x: np.square(x > 0) + np.square(x > 0), BYTES),
        (lambda x: x.astype(np.int32) * np.uint32(5), BYTES),
        (lambda x: x * 1.0 * np.uint64(2**63), BYTES),
        (lambda x: x > 1.7e9, STAMPS),
        (lambda x: x == 1.7e9, STAMPS),
        (lambda x: x != 1.7e9 + 0.5, STAMPS),
        (lambda x: (x < 1.7e9 + 0.5) * 2 + (x <= 1.7e9 - 0.5), STAMPS),
        (lambda x: (x > 1.7e9 + 0.5) * 2 + (x >= 1.7e9 - 0.5), STAMPS),
        (ops.rms_norm, BYTES),
        (ops.softmax, np.array([200, 199, 0], np.uint8)),
    ],
)
def test_integers(function, x):
    check(function, x)


@pytest.mark.parametrize("x", [X, X.T, X[0]])
def test_a_match_on_a_shape(x):
    def function(x):
        match x.shape:
            case (2, columns):
                return x * columns
            case (_, *rest) if rest:
                return x + 1
        return -x

    check(function, x)


def test_a_mask_of_large_integers_needs_none_on_the_device():
    dev = InterpretedDevice(Target(block=(1, 4), dot_block=(1, 4, 2), types=ELEMENT_TYPES))
    assert_ulp(dev.kernel(lambda x: x + np.where(x > 0, 0, -(10**9)))(X), np.where(X > 0, X, -1e9))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_numpys_integer_scalars_wrap_round():
    check(lambda x, s: x * (s * s % 7 + s // (s - s)), X, np.int64(2**40 + 3))


def test_long_arithmetic_on_a_scalar():
    def function(x, seed):
        for _ in range(400):
            seed = (seed * seed + 1) % 1009
        return x * seed

    check(function, X, 5)


def element_is_a_copy_and_a_view_is_not(x):
    element, view = x[0, 0], x[0, 0, ...]
    x += 1
    return element * 10 + view


def zero_axes_are_still_an_array(x):
    first = second = np.zeros_like(x.sum())
    first += 1
    third = fourth = +first
    third += 1
    return second + fourth * 10


def test_arrays_with_no_axes():
    check(element_is_a_copy_and_a_view_is_not, X)
    check(zero_axes_are_still_an_array, X)
    check(lambda x: x.sum(-1).sum(-1).max(0), X[0])


def written_through_no_axes(x):
    view = x[0, 0, ...]
    view += 1
    return x


def written_behind_a_view(x):
    base = x + 1
    row = base[0]
    row += 1
    np.add(x, x, out=base)
    return row


def test_a_view_and_its_array_see_each_others_changes():
    check(written_through_no_axes, X)
    check(written_behind_a_view, X)


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (lambda x: x // x.shape[0], np.ones(300, np.uint8), "uint8 cannot hold"),
        (lambda x: np.full_like(x, 1000), BYTES, "int8 cannot hold"),
        (lambda x: x - np.uint32(5), np.ones(3, np.uint8), "arithmetic in uint32"),
        (lambda x: x if hasattr(x, "__array_interface__") else -x, X, "a conversion"),
    ],
)
def test_a_refusal_has_the_line(function, x, message):
    with pytest.raises(at.CompileError, match=rf"(?s)^[^\n]*{message}.*test_python_protocols.py:\d+"):
        DEVICE.kernel(function)(x)


def test_a_buffer_iterates_as_an_array_does():
    assert 4 in DEVICE.buffer(X) and 5 not in DEVICE.buffer(X)
    with pytest.raises(TypeError, match="no axes"):
        sum(DEVICE.buffer(X[0, 0]))


SETTINGS = {"scale": 2.0}


def scaled_by_settings(x):
    return x * SETTINGS["scale"] * len(x)


def holders():
    """Each function reads a 2 from an object, beside what changes it. `len` keeps it from being recorded."""

    @dataclasses.dataclass(slots=True)
    class Slotted:
        scale: float = 2.0

    class Base:
        def __call__(self, x):
            return x * self.inner.scale * len(x)

    class Layer(Base):
        default = 2.0

        def __init__(self):
            self.inner, self.itself = Slotted(), self

        def __call__(self, x):
            return super().__call__(x) + 0 * self.itself.inner.scale

        @property
        def factor(self):
            return self.default

        def forward(self, x):
            return x * self.factor * len(x)

    table, nested, array, module = {"scale": 2.0}, [[2.0]], np.array([2.0]), types.ModuleType("settings")
    module.scale, space, layer, other, third = (
        2.0,
        types.SimpleNamespace(scale=2.0),
        Layer(),
        Layer(),
        Layer(),
    )

    flags, mapping = {1, 2}, UserDict(scale=2.0)

    def recursive(x, depth=2):
        return recursive(x, depth - 1) if depth else x * table["scale"] * len(x)

    return [
        (lambda x: x * table["scale"] * len(x), lambda: table.update(scale=3.0)),
        (recursive, lambda: table.clear()),
        (np.errstate(all="ignore")(recursive), lambda: table.update(scale=3.0)),
        (lambda x, nested=nested: x * math.prod(nested[0]) * len(x), lambda: nested[0].append(3.0)),
        (lambda x: x * array[0] * len(x), lambda: array.fill(3)),
        (lambda x: x * module.scale * len(x), lambda: setattr(module, "scale", 3.0)),
        (functools.partial(lambda x, by: x * by.scale * len(x), by=space), lambda: vars(space).clear()),
        (lambda x: x * len(flags) * len(x), lambda: flags.add(3)),
        (lambda x: x * mapping["scale"] * len(x), lambda: mapping.update(scale=3.0)),
        (layer, lambda: setattr(layer.inner, "scale", 3.0)),
        (other.forward, lambda: setattr(other, "default", 3.0)),
        (third.forward, lambda: setattr(Layer, "default", 3.0)),
    ]


@pytest.mark.parametrize("case", range(len(holders())))
def test_a_kernel_keeps_what_its_function_could_read(case):
    function, change = holders()[case]
    with at.device("cpu") as dev:
        kernel = dev.kernel(function)
        change()
        assert_ulp(kernel(X), X * 4)
        assert_ulp(kernel(X[0]), X[0] * 6)
        if case != 2:  # NumPy's decorator does not pickle
            assert_ulp(pickle.loads(cloudpickle.dumps(kernel))(X), X * 4)


def test_a_kernel_pickled_by_name_keeps_its_settings(monkeypatch):
    with at.device("cpu") as dev:
        pickled = pickle.dumps(dev.kernel(scaled_by_settings))
    monkeypatch.setitem(SETTINGS, "scale", 3.0)
    assert_ulp(pickle.loads(pickled)(X), X * 4)
    assert SETTINGS == {"scale": 3.0}


class Sign(enum.Enum):
    PLUS = 1
    MINUS = -1


CHOSEN = types.SimpleNamespace(sign=Sign.PLUS, activation=np.exp, finish=abs, order={"a": 1, "b": 2})


def tripled(x):
    return x * tripled.factor


def as_chosen(x):
    return (
        CHOSEN.finish(CHOSEN.activation(x)) * len(x) * CHOSEN.sign.value * next(iter(CHOSEN.order.values()))
    )


def test_a_kernel_keeps_the_functions_and_members_that_were_chosen(monkeypatch):
    with monkeypatch.context() as patch:
        chosen = {"sign": Sign.MINUS, "activation": np.tanh, "finish": tripled, "order": {"b": 2, "a": 1}}
        for name, value in chosen.items():
            patch.setattr(CHOSEN, name, value)
        patch.setattr(tripled, "factor", 3, raising=False)
        kernel = at.device("cpu").kernel(as_chosen)
        stored = pickle.dumps(kernel)
    for each in kernel, pickle.loads(stored):
        np.testing.assert_allclose(each(X).numpy(), -12 * np.tanh(X), rtol=1e-5)


def test_a_kernel_keeps_the_attributes_of_a_dict():
    class Settings(dict):
        pass

    settings = Settings(shift=1)
    settings.scale = 2
    kernel = DEVICE.kernel(lambda x: x * len(x) * settings.scale + settings["shift"] + len(settings))
    settings.scale = settings["shift"] = 5
    assert_ulp(kernel(X), 4 * X + 2)
    assert (settings.scale, settings) == (5, {"shift": 5})
