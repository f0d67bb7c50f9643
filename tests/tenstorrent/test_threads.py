"""Compute kernels whose source tells the unpack, math and pack threads apart."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at

pytestmark = pytest.mark.filterwarnings("error")

TAKE, GIVE = "cb_wait_front(0, 1); tile_regs_acquire();", "tile_regs_commit(); cb_pop_front(0, 1);"
PACK = "cb_reserve_back(16, 1); tile_regs_wait(); pack_tile(0, 16); tile_regs_release(); cb_push_back(16, 1);"
NEGATE = "copy_tile(0, 0, 0); negative_tile(0);"
SNIPPETS = {
    "macros": f"UNPACK(cb_wait_front(0, 1)); tile_regs_acquire(); {NEGATE} {GIVE} PACK({PACK})",
    "branches": f"""
        #if defined(TRISC_UNPACK)
        cb_wait_front(0, 1); copy_tile(0, 0, 0); cb_pop_front(0, 1);
        #elif COMPILE_FOR_TRISC == 1
        tile_regs_acquire(); {NEGATE} tile_regs_commit();
        #else
        {PACK}
        #endif""",
    "older_dst_calls": f"""cb_wait_front(0, 1); cb_reserve_back(16, 1); acquire_dst(); {NEGATE}
        pack_tile(0, 16); release_dst(); cb_pop_front(0, 1); cb_push_back(16, 1);""",
    "branch_on_a_value": f"{TAKE} if (read_tile_value(0, 0, 1) != 0) {{ {NEGATE} {GIVE} {PACK} }}",
    "sfpu_on_the_packer": f"{TAKE} copy_tile(0, 0, 0); PACK(negative_tile(0)); {GIVE} {PACK}",
    "push_on_the_unpacker": f"{TAKE} {NEGATE} {GIVE} {PACK.replace('cb_push_back(16, 1)', 'UNPACK(push())')}",
    "copy_on_math_alone": f"{TAKE} MATH(copy_tile(0, 0, 0)); {GIVE} {PACK}",
    "wait_on_math": f"MATH(cb_wait_front(0, 1)); tile_regs_acquire(); {NEGATE} {GIVE} {PACK}",
}
# The inits take the `call_line` that Metalium's do.
AROUND = """compute_kernel_hw_startup(0, 16);
mul_init(0, 0, 0, __builtin_LINE()); copy_init(0, 0, 0, 7); negative_tile_init();
for (uint32_t left = get_arg_val<uint32_t>(0); left > 0; --left) { CASES }"""
BEFORE = """
    #include "api/compute/situ_glu.h"
    #ifndef DST_SYNC_MODE
    #error
    #endif
    void push() { cb_push_back(16, 1); }"""
X = (np.arange(6 * 1024).reshape(-1, 32) % 100 + 1).astype(bfloat16)


@pytest.fixture(scope="module")
def run(wormhole, cases, stream):
    kernel = cases(SNIPPETS, before=BEFORE, around=AROUND)
    return lambda name, device=wormhole, **options: stream(
        device, kernel.source, X, rounds=6, common_args=kernel.pick(name), **options
    )


@pytest.mark.parametrize("name", ["macros", "branches", "older_dst_calls", "branch_on_a_value"])
def test_each_thread_runs_its_own_build(run, name):
    np.testing.assert_array_equal(run(name), -X)
    with at.device("tenstorrent", schedule_seed=1) as shuffled:
        np.testing.assert_array_equal(run(name, shuffled, depth=3), -X)


def test_a_call_on_another_thread_does_nothing(run):
    np.testing.assert_array_equal(run("sfpu_on_the_packer"), X)
    with pytest.raises(
        at.DeadlockError, match=r"(?s)writer at \(0, 0\) waits for 1 page in cb16.*TRISC_PACK"
    ):
        run("push_on_the_unpacker", depth=6)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("copy_on_math_alone", r"reaches the kernel's end, while compute \(math\) reaches a copy to Dst"),
        ("wait_on_math", r"compute \(unpack\) at \(0, 0\): reads page 0 of cb0, but has waited for 0"),
    ],
)
def test_a_call_that_a_thread_misses(run, name, message):
    with pytest.raises(at.KernelFault, match=message):
        run(name)


def test_a_guard_in_a_header_counts(wormhole, stream, tmp_path):
    (tmp_path / "guarded.h").write_text(
        "void push() {\n#ifndef TRISC_PACK\ncb_push_back(16, 1);\n#endif\n}\n"
    )
    source = '#include "guarded.h"\nvoid kernel_main() { cb_reserve_back(16, 1); push(); }'
    with pytest.raises(at.DeadlockError, match="thread guards"):
        stream(wormhole, source, X[:32], include_dirs=[tmp_path])
