"""What IRON takes from a checkout of mlir-aie, and what goes with its convolutions."""

import numpy as np
import pytest

import anytile as at
from anytile.npu import iron
from anytile.npu.iron._utils.ml import DataShaper


@pytest.mark.filterwarnings("error")
def test_a_stock_kernel_is_amds_where_that_is_at_hand(tmp_path, monkeypatch):
    (folder := tmp_path / "aie_kernels/aie2").mkdir(parents=True)
    (folder / "reduce_add.cc").write_text(
        'extern "C" void reduce_add_vector(int*, int* y, int n) { *y = -n; }'
    )
    monkeypatch.setenv("MLIR_AIE_DIR", str(tmp_path))
    x, y = iron.arange(16, dtype=np.int32), iron.zeros(1, dtype=np.int32)

    @iron.jit
    def design(x: iron.In, y: iron.Out):
        kernel = iron.kernels.reduce_add(16)
        inward, outward = (iron.ObjectFifo(kind) for kind in kernel.arg_types()[:2])

        def body(a, b):
            kernel(a.acquire(1), b.acquire(1), 16)
            a.release(1)
            b.release(1)

        def sequence(x, y):
            inward.prod().fill(x)
            outward.cons().drain(y, wait=True)

        runtime = iron.Runtime(sequence, kernel.arg_types()[:2])
        worker = iron.Worker(body, [inward.cons(), outward.prod()])
        return iron.Program(iron.get_current_device(), runtime, [worker]).resolve_program()

    design(x, y)
    assert y[0] == -16
    with pytest.raises(at.CompileError, match=r"conv2dk1_i8 is in AMD's conv2dk1.cc, which is not at hand"):
        iron.kernels.conv2dk1()


def test_a_layout_groups_channels():
    image, shaper = np.arange(16 * 3 * 5).reshape(16, 3, 5), DataShaper()
    grouped = shaper.reorder_mat(image, "YCXC8", "CYX")
    assert np.array_equal(grouped, image.reshape(2, 8, 3, 5).transpose(2, 0, 3, 1).ravel())
    assert np.array_equal(
        shaper.reorder_mat(grouped.reshape(image.shape), "YCXC8", "CYX", True), image.ravel()
    )
    assert shaper.reorder_mat(np.array([[1, 2, 3], [4, 5, 6]]), "CRC2").tolist() == [1, 2, 4, 5, 3, 0, 6, 0]
    with pytest.raises(ValueError, match="broadcasts are not supported"):
        shaper.reorder_mat(image, "YC*2X", "CYX")
