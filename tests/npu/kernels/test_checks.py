"""What plain C++ means on a core, and the promises and stacks that the simulator checks."""

import warnings

import numpy as np
import pytest

import anytile as at
from anytile.npu import Source

pytestmark = pytest.mark.filterwarnings("ignore:.*sends garbage")  # most of these write one element

# x[0] picks what to do, with the number in x[1]. Cases 0 to 5 are on lines 4 to 9.
PLAIN = r"""#include "aie_kernel_utils.h"
#define WIDE (1 << BITS)
extern "C" void f(int* x, int* y) { const int n = x[1]; int i = 0; y[0] = 0; switch (x[0]) {
case 0: AIE_LOOP_MIN_ITERATION_COUNT(2) AIE_NO_HW_LOOP for (; i < n; ++i) do ++*y; while (*y % 3); break;
case 1: AIE_LOOP_RANGE(2, 1 + 2) /* ( */ while (i++ < n) y[0] += 3; break;
case 2: if (n < 9) AIE_LOOP_RANGE(2, ) AIE_LOOP_MAX_ITERATION_COUNT(3) for (; i++ < n;) *y += 3; else --*y;
break; case 3: /* AIE_LOOP_MIN_ITERATION_COUNT(9) */ for (; i < n; ++i) y[0] += sizeof "1 << n" - 4; break;
case 4: y[0] = (5 + (1 << (n - 1))) >> n; break;
case 5: y[0] = x[2] >> n; break;
#define BITS 2
#if WIDE == 4 && defined(__AIE2__) && !defined(__AIE2P__) && defined(__PEANO__) && defined(__AIECC__)
case 6: y[0] = WIDE + (aie::broadcast<int32, 16>(3) << 1 << n)[0]; break;
#endif
case 7: AIE_LOOP_RANGE(2, 3) do { y[0] += 3; } while (++i < n); break;
case 8: _Pragma("clang loop min_iteration_count(2) unroll(disable)") while (i++ < n) y[0] += 3; break;
case 9: y[0] = (5 + (int32_t(1) << (n - 1))) >> n; break;
} }
"""


@pytest.fixture
def plain(npu, mlir):
    kernel = npu.kernel(mlir.calling("f"), link=Source("plain.cc", text=PLAIN))
    assert kernel.sources(np.zeros(4, np.int32))["plain.cc"] == PLAIN

    def call(case, number):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.filterwarnings("ignore", ".*sends garbage")
            value = kernel(np.int32([case, number, 64, 0])).numpy()[0]
        return value, " ".join(str(each.message) for each in caught)

    return call


def test_a_loop_is_held_to_the_count_that_it_promises(plain):
    for case, rounds, broken in [
        (0, 1, "least 2"),
        (0, 0, "least 2"),
        (1, 4, "most 3"),
        (2, 1, "least 2"),
        (2, 4, "most 3"),
    ]:
        value, said = plain(case, rounds)
        assert value == 3 * rounds
        assert (
            f"plain.cc:{case + 4}: the loop's iteration count is {rounds}, but it promises at {broken}"
            in said
        )
    assert [plain(case, 2) for case in range(4)] == 4 * [(6, "")]
    assert plain(2, 9) == (-1, "")
    for case in (7, 8):
        assert plain(case, 2) == (6, "")
        assert "count is 1, but it promises at least 2" in plain(case, 1)[1]


HIDDEN = r"""#include "aie_kernel_utils.h"
#define TWICE AIE_LOOP_MIN_ITERATION_COUNT(LEAST)
#define PRAGMA(x) _Pragma(#x)
#define REPEAT(least) PRAGMA(clang loop min_iteration_count(least)) \
  for (int i = 0; i < x[1]; ++i)
#define NOTHING
extern "C" void f(int* x, int* y) { int n = x[1]; *y = 0; switch (x[0]) {
case 0: TWICE while (n--) *y += 3; break;
case 1: REPEAT(LEAST) *y += 3; break;
case 2: AIE_LOOP_RANGE(LEAST, 4) NOTHING while (n--) *y += 3; break;
case 3: FROM_A_FLAG while (n--) *y += 3; break;
case 4:
#ifdef __AIE2__
#pragma clang loop min_iteration_count(LEAST) /* which
  runs on */
#else
  AIE_LOOP_MIN_ITERATION_COUNT(9)
#endif
  while (n--) *y += 3;
} }
"""


def test_a_promise_behind_a_macro_or_a_condition(npu, mlir):
    defines = {"LEAST": 2, "FROM_A_FLAG": "AIE_LOOP_RANGE(2, 4)"}
    kernel = npu.kernel(mlir.calling("f"), link=Source("hidden.cc", text=HIDDEN, defines=defines))
    for case, line in enumerate([8, 9, 10, 11, 19]):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", ".*sends garbage")
            assert kernel(np.int32([case, 2, 0, 0])).numpy()[0] == 6
        with pytest.warns(RuntimeWarning, match=f"hidden.cc:{line}: .* is 1, but it promises at least 2"):
            assert kernel(np.int32([case, 1, 0, 0])).numpy()[0] == 3


def test_headers_in_other_folders_are_checked_too(npu, mlir):
    mlir.write("my library/common.h", "#pragma once\nconstexpr int step = 3;")
    header = mlir.write(
        "my library/aie2/sum.h",
        '#include "../common.h"\nvoid sum(int n, int* y) {\n'
        "AIE_LOOP_MIN_ITERATION_COUNT(2) while (n--) *y += step; }",
    )
    text = '#include <aie_kernel_utils.h>\n#include <aie2/sum.h>\n#include "common.h"\n'
    text += 'extern "C" void f(int* x, int* y) { *y = 0; sum(*x, y); }'
    kernel = npu.kernel(mlir.calling("f"), link=Source("f.cc", text=text), include_dirs=[header.parents[1]])
    with pytest.warns(RuntimeWarning, match="my library/aie2/sum.h:3: the loop's iteration count is 1"):
        assert kernel(np.int32([1, 0, 0, 0])).numpy()[0] == 3


def test_a_shift_out_of_range_is_never_silent(plain):
    assert plain(4, 1) == (3, "")
    value, said = plain(4, 0)
    assert value == 5
    assert "shifts 1 left by -1" in said
    assert plain(9, 0) == (value, said)
    assert "plain.cc:9: a shift of 32 bits by 33" in plain(5, 33)[1]
    with pytest.raises(at.KernelFault, match=r"(?s)shifts by -2.*plain\.cc:9"):
        plain(5, -2)


def test_peanos_macros_are_defined(plain):
    assert plain(6, 2) == (4 + 24, "")


ARRAYS = """#include <array>
#define FILL(a) for (int i = 0; i < x[3] * 20; ++i) a[i] = i * x[1]; y[0] += a[x[2]]
__attribute__((noinline)) static void inner(int* x, int* y) { std::array<int, 150> held; FILL(held); }
__attribute__((noinline)) static void other(int* x, int* y) { int apart[150]; FILL(apart); }
extern "C" void nested(int* x, int* y) {
  short outer[300];  // no vector
  y[0] = 0; FILL(outer); inner(x, y); y[1] = outer[x[1]];
}
extern "C" void in_turn(int* x, int* y) {
  static int kept[5000];
  constexpr int table[300] = {0, 1, 0, 2};
  y[0] = table[x[2]]; FILL(kept); inner(x, y); other(x, y);
}
__attribute__((noinline)) static void grows(int* x, int* y) {
  int variable[x[3] * 20];
  FILL(variable);
}
extern "C" void unbounded(int* x, int* y) { y[0] = 0; grows(x, y); }
"""


def test_local_arrays_must_fit_the_stack(npu, mlir):
    def run(symbol, stack=1024):
        design = mlir.calling(symbol)
        core, rest = design.read_text().split("aie.end\n}", 1)
        design.write_text(f"{core}aie.end\n}} {{stack_size = {stack} : i32}}{rest}")
        return npu.kernel(design, link=Source("arrays.cc", text=ARRAYS))(np.int32([0, 1, 2, 3])).numpy()[0]

    listed = r"1,200 bytes of local arrays \(outer at arrays.cc:6, held at arrays.cc:3\).*stack of 1,024"
    with pytest.warns(RuntimeWarning, match=listed):
        assert run("nested") == 4
    with pytest.warns(RuntimeWarning, match=r"variable length at arrays.cc:15, .* stack of 1,024 bytes"):
        assert run("unbounded") == 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*sends garbage")
        assert (run("nested", 2048), run("in_turn")) == (4, 6)


def test_an_array_that_is_just_too_large_in_a_function_that_calls_nothing(npu, mlir):
    text = 'extern "C" void f(int* x, int* y) { volatile int a[260]; a[x[0]] = 7; y[0] = a[x[1]]; }'
    with pytest.warns(RuntimeWarning, match="1,040 bytes of local arrays"):
        assert (
            npu.kernel(mlir.calling("f"), link=Source("f.cc", text=text))(np.zeros(4, np.int32)).numpy()[0]
            == 7
        )
