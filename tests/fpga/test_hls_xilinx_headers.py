"""The same sources, as C++14 against Xilinx's own headers, which stay where the hls4ml wheel put them."""

from importlib import metadata

import cffi
import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile._backend.call import Call
from anytile._jit import compile_library, load_library
from anytile.fpga._codegen.circuit import Span
from anytile.fpga._codegen.dataflow.network import sizes
from anytile.fpga._simulator.hls import simulator
from anytile.testing import assert_ulp, reference

pytestmark = pytest.mark.vendor


@pytest.fixture(scope="module")
def dev():
    with at.device("fpga:u250") as device:
        yield device


def c_simulation(kernel, *inputs):
    """As in Vitis: processes run one after another, and streams are never full."""
    schedule = kernel.schedule(*inputs)
    wiring, function = schedule.launches[0].wiring, schedule.function
    circuit, extent = wiring.circuit, wiring.extent
    headers = metadata.distribution("hls4ml").locate_file("hls4ml/templates/vivado/ap_types")
    bench = f'#include "{circuit.name}_kernel.cpp"\n'
    bench += 'extern "C" void run(void** at) { ' + simulator.call(circuit, extent, "at[{}]") + "; }\n"
    strict = [
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Wno-unknown-pragmas",
        "-Wno-uninitialized",
    ]  # the last for Xilinx's
    flags = ["-std=c++14", "-O0", "-isystem", str(headers), *strict]
    path = compile_library(
        kernel.sources(*inputs) | {"bench.cpp": bench}, name="bench", units=["bench.cpp"], flags=flags
    )

    def on_card(array):
        whole_beats = np.zeros(array.size + 96, array.dtype)
        start = -whole_beats.ctypes.data % 64 // array.itemsize
        whole_beats[start : start + array.size] = array.ravel()
        return whole_beats[start : start + array.size].reshape(array.shape)

    scalar = Call(kernel.device, function, inputs, []).scalar
    fed = [scalar(feed) if isinstance(feed, int) else inputs[feed.place.number] for feed in wiring.feeds]
    results = [on_card(np.zeros(function.nodes[result].shape, circuit.dtype)) for result in function.results]
    arguments = [
        *(
            np.array(x, np.float32) if s is Span.SCALAR else on_card(x)
            for x, s in zip(fed, circuit.input_spans, strict=True)
        ),
        *results,
        *(np.array(count, np.uint64) for count in sizes(circuit, extent).values()),
    ]
    pointers = [cffi.FFI().cast("void*", array.ctypes.data) for array in arguments]
    load_library(path, "void run(void**);").run(pointers)
    return tuple(results) if len(results) > 1 else results[0]


def normal(*shape, dtype=bfloat16):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def test_exp_on_every_input(dev):
    x = np.arange(2**16, dtype=np.uint16).view(bfloat16)
    assert_ulp(c_simulation(dev.kernel("exp"), x), reference(np.exp, x))


def test_rows_stages_biases_and_scalars_give_the_simulators_bits(dev):
    def block(x, weight, bias, scale):
        normalised = at.stage(ops.layer_norm(x, weight, bias))
        return ops.gelu(normalised) * scale, x.min(-1)

    inputs = normal(9, 45, dtype=np.float32), *normal(2, 45, dtype=np.float32), 0.3
    kernel = dev.kernel(block, lanes=5)
    assert_ulp(c_simulation(kernel, *inputs), tuple(result.numpy() for result in kernel(*inputs)))


@pytest.mark.parametrize("transposed", [False, True])
def test_matmul_gives_the_simulators_bits(dev, transposed):
    kernel = dev.kernel(lambda a, b, bias: a @ (b.mT if transposed else b) + bias)
    inputs = normal(2, 7, 45), normal(2, 45, 45), normal(45)
    assert_ulp(c_simulation(kernel, *inputs), kernel(*inputs).numpy())


def test_c_simulation_hides_a_deadlock_that_the_simulator_finds(dev):
    kernel, x = dev.kernel(ops.softmax, depths={"in0_to_stage0": 2}), normal(3, 640)
    assert_ulp(c_simulation(kernel, x), reference(ops.softmax, x), 1)
    with pytest.raises(at.DeadlockError):
        kernel(x)
