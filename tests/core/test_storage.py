"""Buffers stay on a card, and in a device's own layout, until something changes them."""

import multiprocessing

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile._backend.memory import Memory
from anytile._backend.storage import CardMemory
from anytile.backend import HostBuffer, Target
from anytile.testing import assert_ulp
from anytile.testing._interpreter import InterpretedDevice

TARGET = Target(block=(8, 8), dot_block=(8, 8, 8), word=4)
X = np.arange(64, dtype=np.float32).reshape(8, 8)


class Card(InterpretedDevice):
    """Its kernels see only memory of its own."""

    def __init__(self):
        super().__init__(TARGET)
        self.copies = []
        self.card = CardMemory(Driver(self.copies))

    def load(self, sources, signature, options):
        interpret = super().load(sources, signature, options)

        def on_card(pointer):
            memory = Memory.of(self.card.handle(pointer.buffer.storage))
            return pointer._replace(buffer=HostBuffer(self, (), np.uint8, memory))

        def launch(arguments):
            interpret(arguments._replace(arrays=[*map(on_card, arguments.arrays)]))
            for pointer, array in zip(arguments.arrays, signature.arrays, strict=True):
                if array.is_written:
                    self.card.wrote(pointer.buffer.storage)

        return launch

    def release(self):
        self.card.fetch_all()


class Driver:
    def __init__(self, copies):
        self.copies = copies

    def allocate(self, nbytes):
        return np.full(nbytes, 0xFF, np.uint8)

    def write(self, handle, data):
        self.copies.append("up")
        handle[:] = data

    def read(self, handle, into):
        self.copies.append("down")
        into[:] = handle


@pytest.fixture
def dev():
    with Card() as device:
        yield device


def test_only_what_changed_is_copied(dev):
    add, a, b = dev.kernel(np.add), dev.buffer(X), dev.buffer(X)
    total = add(add(a, b), b)
    assert dev.copies == ["up", "up"] and add.profile(total, a).host_bytes == 0
    assert_ulp(total.numpy(), 3 * X)
    assert (total == 3 * X).all()
    b.write(-X)
    assert_ulp(add(total, b).numpy(), 2 * X)
    assert dev.copies == ["up", "up", "down", "up", "down"]


def test_a_write_to_a_view_keeps_what_only_the_card_had(dev):
    add = dev.kernel(np.add)
    total = add(X, X)
    total[0].write(X[0])
    add(X[1], X[2], out=total[1])
    assert_ulp(total.numpy(), np.vstack([X[0], X[1] + X[2], 2 * X[2:]]))


def test_an_array_that_shares_a_buffer_stays_in_step_with_the_card(dev):
    add, a = dev.kernel(np.add), dev.buffer(X)
    shared = np.from_dlpack(a)[2:]
    add(a, a, out=a)
    assert_ulp(shared, 2 * X[2:])
    np.asarray(a)[:2] = 0
    del shared
    assert_ulp(add(a, a).numpy(), np.vstack([0 * X[:2], 4 * X[2:]]))
    assert add.profile(a, a).host_bytes == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_result_survives_a_fork_and_the_device(dev):
    add = dev.kernel(np.add)
    total = add(X, X)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_ulp(add(total, X), 3 * X))
    child.start()
    child.join(60)
    last = add(total, total)
    dev.close()
    assert child.exitcode == 0
    assert_ulp(last, 4 * X)


def test_what_a_fault_loses_is_an_error_to_read(dev):
    add, a = dev.kernel(np.add), dev.buffer(X)
    total = add(a, a)
    dev.card.forget()
    for use in (total.numpy, lambda: add(total, a), lambda: total[0].write(X[0])):
        with pytest.raises(at.KernelFault, match="only on the card .* are lost"):
            use()
    total.write(X)
    assert_ulp(add(total, a), 2 * X)


def test_a_packed_copy_is_kept_until_its_buffer_changes():
    dev, ones = InterpretedDevice(TARGET), np.ones((4, 7), bfloat16)
    product, a, b = dev.kernel(lambda a, b: a @ b.T), dev.buffer(ones), dev.buffer(ones)
    assert [product.profile(a, b).host_bytes for _ in range(2)] == [2 * ones.nbytes, 0]
    b[0].write(2 * ones[0])
    result, report = product.run_profiled([a, b])
    assert report.host_bytes == ones.nbytes
    assert_ulp(result, np.tile([14, 7, 7, 7], (4, 1)))


def test_a_view_is_packed_once(dev):
    double, buffer = dev.kernel(lambda x: x * 2), dev.buffer(X.astype(bfloat16))
    for view in (buffer.T, buffer[:, :7], buffer[:, 1:]):
        double(view)
        dev.copies.clear()
        assert_ulp(double(view), 2 * view.numpy())
        assert "up" not in dev.copies
    buffer[2].write(np.zeros(8, bfloat16))
    assert_ulp(double(view), 2 * view.numpy())
