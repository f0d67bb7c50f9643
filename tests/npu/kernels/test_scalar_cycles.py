"""Better code must take fewer modelled cycles. All of the kernels are in one file, to share its build."""

import numpy as np
import pytest

BODIES = {
    "scalar": "SCALAR_FILTER",
    "padded": "aie::store_v(y, aie::zeros<int32, 16>()); SCALAR_FILTER",
    "vector": "VECTOR_FILTER",
    "pipelined": "AIE_PREPARE_FOR_PIPELINING VECTOR_FILTER",
    "scaling": "for (int i = 0; i < 64; ++i) y[i] = 3 * x[i];",
    "dividing": "for (int i = 0; i < 64; ++i) y[i] = x[i] / x[1];",
    "remembering": "static int calls; ++calls; for (int i = 0; i < 64; ++i) y[i] = calls;",
}
SCALAR_FILTER = """for (int i = 0; i < 64; ++i) {
  int sum = 0;
  for (int t = 0; t < 32; ++t) sum += x[i] * t;
  y[i] = sum;
}"""
VECTOR_FILTER = """for (int i = 0; i < 64; i += 16) {
  auto sum = aie::zeros<acc64, 16>();
  for (int t = 0; t < 32; ++t) sum = aie::mac(sum, aie::load_v<16>(x + i), t);
  aie::store_v(y + i, sum.to_vector<int32>(0));
}"""
X = np.arange(64, dtype=np.int32)


@pytest.fixture
def kernel(npu, mlir):
    functions = (
        f'extern "C" void {name}(const int32* x, int32* y) {{ {body} }}' for name, body in BODIES.items()
    )
    text = "\n".join(["#include <aie_kernel_utils.h>", *functions])
    text = text.replace("SCALAR_FILTER", SCALAR_FILTER).replace("VECTOR_FILTER", VECTOR_FILTER)
    return lambda name: npu.kernel(mlir.calling(name, "64xi32"), link=[mlir.write("filters.cc", text)])


def busy(report):
    return report.actors["core (0, 2)"].busy


def test_a_filter_gains_from_vectors_and_again_from_a_pipeline(kernel):
    cycles = {}
    for name in "padded", "scalar", "vector", "pipelined":
        np.testing.assert_array_equal((made := kernel(name))(X), X * sum(range(32)))
        cycles[name] = busy(made.profile(X))
    assert cycles["padded"] >= cycles["scalar"] > 8 * cycles["vector"] > 32 * cycles["pipelined"]


def test_a_scalar_product_takes_ten_cycles_and_a_division_32_more(kernel):
    scaling, dividing = (kernel(name).profile(X) for name in ("scaling", "dividing"))
    assert 10 * 64 <= busy(scaling) < 11 * 64
    assert busy(dividing) - busy(scaling) == pytest.approx(32 * 64, rel=0.05)
    assert "Scalar floats" in " ".join(scaling.notes)


def test_a_profiled_launch_has_the_state_of_plain_ones_but_not_their_cycles(kernel):
    made = kernel("remembering")
    made(X)
    second = made.profile(X)
    made(X), made(X)
    assert busy(made.profile(X)) == busy(second)
    assert (made(X).numpy() == 6).all()


def test_the_report_names_a_file_that_could_not_be_counted(npu, mlir):
    text = '#if 1\nextern "C" void f(int* x, int* y) {\n#else\nvoid g() {\n#endif\n*y = *x; }'
    report = npu.kernel(mlir.calling("f", "1xi32"), link=[mlir.write("arms.cc", text)]).profile(X[:1])
    assert "arms.cc could not be counted" in " ".join(report.notes)
