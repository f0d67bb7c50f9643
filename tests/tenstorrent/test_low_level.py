"""What ttnn's kernels do below the compute API: moving pointers, and driving the threads by hand."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import metal

X = np.random.default_rng(2).normal(size=(64, 32)).astype(bfloat16)
WHOLE = np.random.default_rng(3).integers(1, 9, (64, 32)).astype(bfloat16)
BEFORE = """
#include "api/compute/experimental/sdpa_sub_custom.h"
void load() { tile_regs_acquire(); copy_init(0); copy_block(0, 0, 0, 2); tile_regs_commit(); }
void store() { pack_block(0, 16, 2); tile_regs_release(); cb_push_back(16, 2); }
"""
AROUND = """
compute_kernel_hw_startup(0, 16); cb_wait_front(0, 2); cb_wait_front(1, 1); cb_reserve_back(16, 2);
CASES cb_pop_front(0, 2);"""
SNIPPETS = {
    "sfpu_on_the_packer": """
        relu_max_tile_init_pack();
        load();
        PACK(TTI_SEMWAIT(0, semaphore::t6_sem(semaphore::MATH_PACK), p_stall::STALL_ON_ZERO));
        relu_max_tile_pack(1, 0x3f800000u);
        store();""",
    "packer_before_its_wait": "relu_max_tile_init_pack(); load(); relu_max_tile_pack(1, 0u);",
    "wide_pack": """
        load(); tile_regs_wait();
        PACK((llk_pack_init(16, 2)));
        pack_tile(0, 16); tile_regs_release(); cb_push_back(16, 2);""",
    "read_pointer": """
        auto& ring = get_local_cb_interface(0);
        auto start = ring.fifo_rd_ptr;
        tile_regs_acquire(); copy_init(0);
        UNPACK(ring.fifo_rd_ptr += ring.fifo_page_size);
        copy_tile(0, 0, 0);
        UNPACK(ring.fifo_rd_ptr = start);
        copy_tile(0, 0, 1);
        tile_regs_commit(); tile_regs_wait(); store();""",
    "pointer_inside_a_page": "UNPACK(get_local_cb_interface(0).fifo_rd_ptr += 1); load();",
    "maxima_on_a_trigger": """
        tile_regs_acquire(); fill_tile_init(); fill_tile(1, 0);
        PACK(t6_semaphore_post(semaphore::FPU_SFPU));
        reduce_block_max_row_init<2, true>(16);
        reduce_block_max_row<2, true>(0, 1, 0, 0);
        reduce_block_max_row_uninit<true>(0);
        tile_regs_commit(); tile_regs_wait(); store();""",
    "rows_reduced": """
        tile_regs_acquire();
        tilizeA_B_reduce_init(0, 1, 2);
        unpack_tilizeA_B_block(0, 1, 2, 0);
        for (uint32_t dst : {0, 1}) reduce_tile_math(dst);
        tile_regs_commit(); tile_regs_wait(); store();""",
    "in_place": """
        cb_reserve_back(2, 2); load(); tile_regs_wait(); pack_block(0, 2, 2); tile_regs_release();
        cb_push_back(2, 2); cb_wait_front(2, 2);
        load(); tile_regs_wait(); pack_tile<true>(1, 2, 0); tile_regs_release();
        cb_reserve_back(3, 1); cb_push_back(3, 1); cb_wait_front(3, 1);
        tile_regs_acquire(); copy_block(2, 0, 0, 2); tile_regs_commit(); tile_regs_wait(); store();""",
    "mean_in_two_parts": """
        tile_regs_acquire(); fill_tile_init(); fill_tile(1, 0);
        sub_bcast_cols_compensated_init(0, 0); sub_bcast_cols_compensated(0, 0, 1, 0, 1);
        tile_regs_commit(); tile_regs_wait(); store();""",
    "normalize": """
        tile_regs_acquire(); copy_init(0); copy_block(0, 0, 0, 2);
        sfpu_bcast_col_init(); sfpu_normalize_bcast_col(0, 1, 1);
        tile_regs_commit(); tile_regs_wait(); store();""",
    "never_posted": "UNPACK(t6_semaphore_wait_on_zero(semaphore::PACK_DONE));",
    "random": "rand_tile_init(1);",
    "exp_of_a_whole_tile_unclamped": """
        exp_packthread_tile_init<true, 0x3f800000, InputClamping::None>();
        load(); tile_regs_wait();
        exp_packthread_tile<true, false, InputClamping::None, 32>(0, VectorMode::None);
        store();""",
}


@pytest.fixture(scope="module")
def run(wormhole, cases, stream):
    kernel = cases(SNIPPETS, before=BEFORE, around=AROUND)
    options = {"defines": {"REDUCE_OP": "PoolType::MAX", "REDUCE_DIM": "ReduceDim::REDUCE_COL"}}
    ones = np.ones((32, 32), bfloat16)
    options["extra"] = [(2, 2, bfloat16), (3, 1, bfloat16)]
    return lambda name, x=X: stream(
        wormhole, kernel.source, x, ones, common_args=kernel.pick(name), **options
    )


def test_the_pack_thread_runs_the_sfpu(run):
    np.testing.assert_array_equal(run("sfpu_on_the_packer"), np.vstack([X[:32], X[32:].clip(0, 1)]))


def test_one_call_packs_several_tiles(run):
    np.testing.assert_array_equal(run("wide_pack"), X)


def test_a_kernel_moves_a_pointer_and_a_copy_of_it_stays(run):
    np.testing.assert_array_equal(run("read_pointer"), np.roll(X, 32, axis=0))


def test_a_kernel_updates_its_own_full_buffer_in_place(run):
    np.testing.assert_array_equal(run("in_place"), np.tile(X[32:], (2, 1)))


def test_a_mean_in_two_parts_is_taken_away(run):
    np.testing.assert_array_equal(
        run("mean_in_two_parts", WHOLE)[:32], WHOLE[32:] - WHOLE[:32, :1] + WHOLE[:32, 16:17]
    )


def test_a_tile_is_normalized_by_a_column(run):
    column = WHOLE[32:, :1]
    np.testing.assert_array_equal(run("normalize", WHOLE)[:32], (WHOLE[:32] - column) * column)


def test_the_maxima_of_a_row_of_tiles(run):
    np.testing.assert_array_equal(run("maxima_on_a_trigger")[:32, 0], np.hstack([X[:32], X[32:]]).max(1))


def test_rows_are_reduced_without_being_tilized_first(run):
    faces = X.reshape(2, 2, 16, 2, 16).swapaxes(2, 3)  # as they lie in L1, where they are taken for rows
    np.testing.assert_array_equal(run("rows_reduced")[::32].ravel(), faces.reshape(32, 64).max(0))


def test_the_unclamped_exp_is_negative_far_below_zero(run):
    x = -abs(X)
    x[-33] = -200
    result = run("exp_of_a_whole_tile_unclamped", x).astype(float)
    np.testing.assert_allclose(result[:31], np.exp(x[:31].astype(float)), rtol=0.05)
    assert (result[31] < 0).all()


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("packer_before_its_wait", at.KernelFault, "call tile_regs_wait first"),
        ("pointer_inside_a_page", at.KernelFault, "moved the read pointer of cb0 to byte 16"),
        ("random", at.KernelFault, "rand_tile_init, which the simulator does not have"),
        ("never_posted", at.DeadlockError, "thread semaphore 4"),
    ],
)
def test_mistakes_are_named(run, name, error, words):
    with pytest.raises(error, match=words):
        run(name)


ADD_AFTER_THE_PUSH = """
void kernel_main() {
  compute_kernel_hw_startup(0, 0); cb_reserve_back(0, 1);
  acquire_dst(); pack_tile(0, 0); release_dst(); cb_push_back(0, 1);
  pack_reconfig_l1_acc(1); acquire_dst(); pack_tile<true>(0, 0, 0); release_dst();
  cb_reserve_back(1, 1); cb_push_back(1, 1);
  if (get_arg_val<uint32_t>(0)) cb_wait_front(0, 1);
}"""


def test_only_its_consumer_may_add_to_a_pushed_page(wormhole):
    def program(waits):
        made = metal.Program()
        for index in (0, 1):
            made.circular_buffer((0, 0), index, pages=1, dtype=bfloat16)
        made.compute(ADD_AFTER_THE_PUSH, (0, 0), args=[waits])
        source = "void kernel_main() { cb_wait_front(1, 1); if (get_arg_val<int>(0)) cb_wait_front(0, 1); }"
        made.writer(source, (0, 0), args=[not waits])
        return made

    wormhole.run(program(waits=True))
    with pytest.raises(at.KernelFault, match="takes pages of cb0, which compute adds to after its push"):
        wormhole.run(program(waits=False))


PACK_A_ROW = """
void kernel_main() {
  compute_kernel_hw_startup(0, 0);
  acquire_dst(); fill_tile_init(); fill_tile(0, 1);
  pack_tile<true>(0, 0, get_arg_val<uint32_t>(0)); release_dst();
}"""


def test_a_pack_may_overrun_an_l1_buffer_by_half_a_row_and_no_more(wormhole):
    def pack(page_size, page):
        program, buffer = metal.Program(), wormhole.empty(1024, bfloat16, memory="l1")
        program.circular_buffer(
            (0, 0), 0, pages=2, dtype=bfloat16, tile=(1, 32), page_size=page_size, on=buffer
        )
        program.compute(PACK_A_ROW, (0, 0), args=[page])
        wormhole.run(program)

    with pytest.warns(RuntimeWarning, match="packs half a row past the end of cb0"):
        pack(32, 1)
    for page_size, page in [(32, 2), (48, 1), (64, 2)]:
        with pytest.raises(at.KernelFault, match="straddles the end"):
            pack(page_size, page)


def test_hints_to_unroll_may_use_a_templates_argument(wormhole, stream):
    kernel = """
        template <int tiles> void copy_all() {
        #pragma GCC unroll(tiles)
          for (int tile = 0; tile < tiles; ++tile) copy_tile(0, tile, tile);
        }
        void kernel_main() {
          compute_kernel_hw_startup(0, 16); copy_init(0); cb_wait_front(0, 2); cb_reserve_back(16, 2);
          acquire_dst(); copy_all<2>(); pack_block(0, 16, 2); release_dst(); cb_push_back(16, 2);
        }"""
    np.testing.assert_array_equal(stream(wormhole, kernel, X), X)


def test_a_buffers_pointer_may_be_cast(wormhole, stream):
    kernel = """
        void kernel_main() {
          compute_kernel_hw_startup(0, 16); copy_init(0); cb_wait_front(0, 2); cb_reserve_back(16, 2);
          ASSERT(reinterpret_cast<char*>(get_local_cb_interface(0).fifo_rd_ptr) != nullptr);
          acquire_dst(); copy_block(0, 0, 0, 2); pack_block(0, 16, 2); release_dst(); cb_push_back(16, 2);
        }"""
    np.testing.assert_array_equal(stream(wormhole, kernel, X), X)


CONVERT = """
#include "api/compute/common.h"
#include "api/compute/eltwise_unary/typecast.h"
#include "api/compute/tile_move_copy.h"
void kernel_main() {
  compute_kernel_hw_startup(0, 16); cb_wait_front(0, 1); cb_reserve_back(16, 1);
  tile_regs_acquire(); copy_init(0); copy_tile(0, 0, 0);
#ifdef TO
  typecast_tile_init<uint32_t(DataFormat::FROM), uint32_t(DataFormat::TO)>();
  typecast_tile<uint32_t(DataFormat::FROM), uint32_t(DataFormat::TO)>(0);
#endif
  tile_regs_commit(); tile_regs_wait(); pack_tile(0, 16); tile_regs_release(); cb_push_back(16, 1);
}"""
WORDS = np.arange(1024, dtype=np.uint32).reshape(32, 32)
HALVES = WORDS.astype(np.uint16)


def test_the_packer_takes_uint16_from_the_high_half_of_a_word(wormhole, stream):
    result = stream(wormhole, CONVERT, WORDS << 16 | 7, like=HALVES, fp32_dst=True, unpack_to_dst=[0])
    np.testing.assert_array_equal(result, HALVES)


def test_a_typecast_to_uint16_puts_it_there(wormhole, stream):
    options = {"fp32_dst": True, "unpack_to_dst": [0], "defines": {"FROM": "UInt32", "TO": "UInt16"}}
    np.testing.assert_array_equal(stream(wormhole, CONVERT, WORDS, like=HALVES, **options), HALVES)


def test_uint16_copied_through_a_wide_dst_is_lost_with_a_warning(wormhole, stream):
    with pytest.warns(RuntimeWarning, match="takes the high half"):
        assert not stream(wormhole, CONVERT, HALVES, fp32_dst=True).any()


def test_a_typecast_to_a_block_format_leaves_the_rounding_to_the_packer(wormhole, stream):
    result = stream(wormhole, CONVERT, X[:32], defines={"FROM": "Float16_b", "TO": "Bfp8_b"})
    np.testing.assert_array_equal(result, X[:32])
