import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.npu import iron
from anytile.npu.iron import ObjectFifo, Program, Runtime, ScratchpadParameter, Worker
from anytile.npu.iron._dialects.aiex import npu_dma_memcpy_nd, npu_load_pdi
from anytile.npu.iron.device import NPU1

X = np.arange(16, dtype=np.int32)


@pytest.fixture
def shifted(array):
    """Adds a parameter to the four elements that begin at another."""

    def program(added, start, by_copy=False):
        x, y = ObjectFifo(array(4), name="x"), ObjectFifo(array(4), name="y")

        def core(x, y):
            source, result = x.acquire(1), y.acquire(1)
            for i in range(4):
                result[i] = source[i] + added.read()
            x.release(1)
            y.release(1)

        def sequence(source, result, into):
            npu_load_pdi("main")
            iron.sync_parameters()
            if by_copy:
                npu_dma_memcpy_nd("x", 1, source, offsets=[0, 0, 0, 1], sizes=[4], offset_parameter=start)
            else:
                into.fill(source, offset=1, sizes=[4], offset_parameter=start)
            y.cons().drain(result, wait=True)

        return Program(
            NPU1(), Runtime(sequence, [array(16), array(4), x.prod()]), [Worker(core, [x.cons(), y.prod()])]
        )

    return program


@pytest.mark.parametrize("by_copy", [False, True])
def test_parameters_are_the_last_inputs(npu, shifted, tmp_path, by_copy):
    kernel = npu.kernel(shifted(*(ScratchpadParameter(name, np.int32) for name in "ab"), by_copy))
    assert kernel(X, 100, 8).numpy().tolist() == [109, 110, 111, 112]
    (path := tmp_path / "aie.mlir").write_text(kernel.sources(X, 0, 0)["aie.mlir"])
    assert "offset_parameter = @b" in path.read_text()
    assert npu.kernel(path)(X, -1, 0).numpy()[0] == 1 << 30  # a core gets 30 bits
    with pytest.raises(at.KernelFault, match="the bytes 52 to 68 of argument 1"):
        kernel(X, 0, 12)


def test_a_core_reads_a_bfloat16(npu, one_core, array):
    scale = ScratchpadParameter("scale", bfloat16)

    def body(x, y):
        y[0], y[1] = x[0] * scale.read(), x[1]

    kernel = npu.kernel(one_core(body, source=array(2, dtype=bfloat16)))
    assert kernel(np.array([3, 1], bfloat16), int(bfloat16(-2).view(np.uint16))).numpy().tolist() == [-6, 1]


def test_an_offset_is_not_read_by_a_core(npu, shifted):
    both = ScratchpadParameter("both", np.int32)
    with pytest.raises(at.CompileError, match="both is an offset, so it must be an i32 that no core reads"):
        npu.kernel(shifted(both, both))


def test_compile_time_values_reach_helpers(one_core):
    @iron.compileconfig
    def design(x: iron.In, y: iron.Out, *, step: iron.CompileTime[int]):
        def body(x, y):
            y[0] = x[0] + iron.get_compile_arg("step") + iron.get_compile_arg("more", 0)

        return one_core(body).resolve_program()

    run, y = iron.CallableDesign(design.specialize(step=5)), iron.zeros(8, dtype=np.int32)
    for more in (0, 10):
        with iron.compile_context(more=more):
            run(iron.arange(8, dtype=np.int32), y)
        assert y.numpy()[0] == 5 + more
