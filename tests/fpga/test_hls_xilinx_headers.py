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
from anytile.fpga._codegen.blocks.interface import Interface
from anytile.fpga._simulator.hls import generated
from anytile.testing import assert_ulp, reference

pytestmark = pytest.mark.vendor


@pytest.fixture(scope="module")
def dev():
    with at.device("fpga:u250") as device:
        yield device


def c_simulation(kernel, *inputs):
    """As in Vitis: processes run one after another, and streams are never full."""
    schedule = kernel.schedule(*inputs)
    (launch,), function = schedule.launches, schedule.function
    binding, interface = launch.binding, Interface(**launch.for_driver()["interface"])
    headers = metadata.distribution("hls4ml").locate_file("hls4ml/templates/vivado/ap_types")
    bench = f'#include "{function.name}_kernel.cpp"\n'
    bench += 'extern "C" void run(void** at) { ' + generated.call(interface, "at[{}]") + "; }\n"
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
    numbers = [*map(scalar, binding.host_nodes), *binding.geometry.indices.values()]
    values = {
        name: np.array(number, np.float32 if interface.types[name] == "float" else np.int64)
        for name, number in zip(interface.scalars, numbers, strict=True)
    }
    results = [
        on_card(np.zeros(node.shape, node.dtype))
        for node in map(function.nodes.__getitem__, function.results)
    ]
    for each, access in zip(binding.signature.arrays, binding.arrays, strict=True):
        number = access.place.number
        values[each.name] = results[number] if each.is_written else on_card(inputs[number])
    arguments = [values[name] for name in interface.types]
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
