"""Small broken programs, and what the simulator says about each."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import metal

CORE = (0, 0)
TILES = 4

# Each entry is a reader's mistake and its message. The faulty line is marked.
MOVEMENT = {
    "push_before_the_barrier": (
        """cb_reserve_back(0, 1);
        noc_async_read_page(0, dram, get_write_ptr(0));
        cb_push_back(0, 1);  // here""",
        r"pushes a page of cb0 before its read barrier: the read from reader.cpp:\d+ may not have arrived; "
        r"call noc_async_read_barrier\(\) first",
    ),
    "load_before_the_barrier": (
        """noc_async_read_page(0, dram, get_write_ptr(0));
        *word(get_write_ptr(1)) = *word(get_write_ptr(0));  // here""",
        "loads through a pointer from cb0 before its read barrier",
    ),
    "forward_before_the_barrier": (
        """noc_async_read_page(0, dram, get_write_ptr(0));
        noc_async_write_page(1, dram, get_write_ptr(0));  // here""",
        "writes from cb0 before its read barrier",
    ),
    "barrier_on_the_other_noc": (
        """cb_reserve_back(0, 1);
        noc_async_read_page(0, dram, get_write_ptr(0));
        noc_async_read_barrier(1);
        cb_push_back(0, 1);  // here""",
        "before its read barrier",
    ),
    "pop_before_the_write_has_left": (
        """cb_reserve_back(0, 1); *word(get_write_ptr(0)) = 1; cb_push_back(0, 1); cb_wait_front(0, 1);
        noc_async_write_page(0, dram, get_read_ptr(0));
        cb_pop_front(0, 1);  // here""",
        r"pops a page of cb0 before the write from reader.cpp:\d+ has left it, so it is reused too soon; "
        r"call noc_async_writes_flushed\(\) or noc_async_write_barrier\(\) first",
    ),
    "read_over_a_write": (
        """*word(get_write_ptr(0)) = 1; noc_async_write_page(0, dram, get_write_ptr(0));
        noc_async_read_page(1, dram, get_write_ptr(0));  // here""",
        "reads into cb0 before the write from",
    ),
    "semaphore_cleared_as_it_is_multicast": (
        """noc_semaphore_set(word(get_semaphore(0)), 1);
        const uint64_t others = get_noc_multicast_addr(19, 18, 20, 18, get_semaphore(0));
        noc_semaphore_set_multicast(get_semaphore(0), others, 2);
        noc_semaphore_set(word(get_semaphore(0)), 0);  // here""",
        "sets semaphore 0 before the write from",
    ),
    "misaligned_read": (
        "noc_async_read(dram.get_noc_addr(0, 16), get_write_ptr(0), 64);  // here",
        "issues a misaligned DRAM read: source 0x[0-9a-f]+ and destination 0x19d60 must leave the same "
        "remainder by the alignment of 32 bytes, but leave 16 and 0",
    ),
    "misaligned_write": (
        "noc_async_write(get_write_ptr(0) + 8, dram.get_noc_addr(0), 64);  // here",
        "issues a misaligned write",
    ),
    "page_past_the_end": (
        "noc_async_read_page(4, dram, get_write_ptr(0));  // here",
        "reads from DRAM out of range: page 4 of the buffer at 0x[0-9a-f]+, which has 4 of 2048 bytes",
    ),
    "page_in_the_next_buffer": (
        "noc_async_write_page(12, dram, get_write_ptr(0));  // here",
        "writes to DRAM out of range: page 12 of the buffer",
    ),
    "no_buffer_at_the_address": (
        "noc_async_read(get_noc_addr_from_bank_id<true>(0, 64), get_write_ptr(0), 64);  // here",
        "reads from DRAM out of range: no buffer is at address 0x40",
    ),
    "read_past_a_circular_buffer": (
        "noc_async_read_page(0, dram, get_write_ptr(0) + 3 * 2048 - 32);  // here",
        r"reads into L1 out of range: 2048 bytes from byte 6112 of cb0 on core \(0, 0\), which has 6144",
    ),
    "store_into_the_next_buffer": (
        "for (uint32_t base = get_write_ptr(0), i = 0; i < 1600; ++i) word(base)[i] = 0;  // here",
        "stores through a pointer to L1 out of range: byte 0 of cb1, whose address it never asked for",
    ),
    "store_past_the_last_buffer": (
        "word(get_write_ptr(1))[1536] = 0;  // here",
        r"stores through a pointer to L1 out of range: at byte 6144 of cb1 on core \(0, 0\), which has 6144",
    ),
    "memset_past_a_buffer": (
        """void* page = reinterpret_cast<void*>(get_write_ptr(0));
        memset(page, 0, 8192);  // here""",
        "stores through a pointer to L1 out of range: 8192 bytes from byte 0 of cb0",
    ),
    "logical_coordinates": (
        "noc_semaphore_inc(get_noc_addr(1, 0, get_semaphore(0)), 1);  // here",
        r"NoC coordinates \(1, 0\), which are out of range: no worker or DRAM bank is there; kernels take "
        r"device.noc_coords\(core\)",
    ),
    "multicast_that_counts_the_sender": (
        """const uint64_t row = get_noc_multicast_addr(18, 18, 20, 18, get_write_ptr(0));
        noc_async_write_multicast(get_write_ptr(0), row, 64, 3);  // here""",
        "multicasts with num_dests = 3, but the rectangle reaches 2 cores, not counting the sender",
    ),
    "multicast_corners_on_noc_1": (
        """const uint64_t row = get_noc_multicast_addr(19, 18, 20, 18, get_write_ptr(0));
        noc_async_write_multicast(get_write_ptr(0), row, 64, 2, false, 1);  // here""",
        "on NoC 1, where the high corner comes first; swap them",
    ),
    "unicast_during_a_linked_multicast": (
        """const uint64_t row = get_noc_multicast_addr(19, 18, 20, 18, get_write_ptr(0));
        noc_async_write_multicast(get_write_ptr(0), row, 64, 2, true);
        noc_async_read_page(0, dram, get_write_ptr(1));  // here""",
        r"uses NoC 0 for one destination while the linked multicast from reader.cpp:\d+ holds its path",
    ),
    "oversized_packet": (
        "noc_async_read_one_packet(dram.get_noc_addr(0), get_write_ptr(0), 8224);  // here",
        "moves 8224 bytes as one packet, which holds at most 8192",
    ),
    "transaction_id_out_of_range": (
        "noc_async_read_barrier_with_trid(16);  // here",
        "uses transaction id 16, which is out of range: they run from 0 to 15",
    ),
    "barrier_for_a_posted_write": (
        """*word(get_write_ptr(0)) = 1;
        noc_async_write_one_packet<true, true>(get_write_ptr(0), dram.get_noc_addr(0), 64);
        noc_async_write_barrier();
        *word(get_write_ptr(0)) = 0;  // here""",
        r"reused too soon; call noc_async_posted_writes_flushed\(\) first",
    ),
    "push_without_a_reserve": (
        """cb_reserve_back(0, 3); cb_push_back(0, 3);
        cb_push_back(0, 1);  // here""",
        r"pushes 1 page of cb0 without a reserve: it has reserved 0; call cb_reserve_back\(0, 1\) first",
    ),
    "pop_without_a_wait": (
        """cb_reserve_back(0, 1); cb_push_back(0, 1); cb_wait_front(0, 1);
        cb_pop_front(0, 2);  // here""",
        r"pops 2 pages of cb0 without a wait: it has waited for 1; call cb_wait_front\(0, 2\) first",
    ),
    "push_that_straddles_the_end": (
        """cb_reserve_back(0, 2); cb_push_back(0, 2); cb_wait_front(0, 2); cb_pop_front(0, 2);
        cb_reserve_back(0, 2);
        cb_push_back(0, 2);  // here""",
        "pushes 2 pages of cb0 from page 2, which straddles the end of its 3",
    ),
    "undeclared_circular_buffer": (
        "cb_reserve_back(5, 1);  // here",
        r"uses cb5, which this core does not have; add it with program.circular_buffer\(\(0, 0\), 5, ...\)",
    ),
    "missing_argument": (
        "get_arg_val<uint32_t>(3);  // here",
        "reads run-time argument 3, but was given 1; add it to args=",
    ),
    "failed_assertion": (
        "ASSERT(get_tile_size(0) == 4096);  // here",
        r"ASSERT\(get_tile_size\(0\) == 4096\) failed",
    ),
}
OTHER_MOVEMENT = {
    "nothing": "",
    "produce": "for (int i = 0; i < 2; ++i) { cb_reserve_back(0, 1); cb_push_back(0, 1); }",
    "consume": "cb_wait_front(0, 1); cb_pop_front(0, 1);",
    "consume_three": "cb_wait_front(0, 3);  // here",
    "produce_in_turn": """
        for (uint32_t cb : {0, 1}) {
          for (int i = 0; i < 4; ++i) { cb_reserve_back(cb, 2); cb_push_back(cb, 2); }
        }""",
    "consume_together": """
        for (int i = 0; i < 8; ++i) {
          cb_wait_front(1, 1); cb_wait_front(0, 1); cb_pop_front(0, 1); cb_pop_front(1, 1);
        }""",
    "produce_21": "for (int i = 0; i < 21; ++i) { cb_reserve_back(0, 1); cb_push_back(0, 1); }",
    "consume_by_7": "for (int i = 0; i < 3; ++i) { cb_wait_front(0, 7); cb_pop_front(0, 7); }",
    "poll_dram": """do {
          noc_async_read_page(0, dram, get_write_ptr(0)); noc_async_read_barrier();
        } while (*word(get_write_ptr(0)) != 0);""",
    "produce_900": "cb_reserve_back(0, 900); *word(get_write_ptr(0)) = 1; cb_push_back(0, 900);",
    "consume_900": "cb_wait_front(0, 900); cb_pop_front(0, 900);",
    "await_semaphore": "noc_semaphore_wait(word(get_semaphore(0)), 1);  // here",
    "poll_semaphore": "for (auto* flag = word(get_semaphore(0)); *flag == 0;) {}",
    "leave_an_increment": "noc_semaphore_inc(get_noc_addr(get_semaphore(0)), 1);",
    "write_poison": """word(get_write_ptr(0))[511] = ~0u;
        noc_async_write_page(0, dram, get_write_ptr(0)); noc_async_write_barrier();""",
    "wild_store": "*reinterpret_cast<volatile int*>(uintptr_t{get_arg_val<uint32_t>(0)} << 20) = 1;  // here",
    "endless_loop": "for (volatile int i = 0; i == 0;) {}",
}
MOVEMENT_HELPERS = """
    #include "api/dataflow/dataflow_api.h"
    volatile uint32_t* word(uint32_t address) { return reinterpret_cast<volatile uint32_t*>(address); }"""

START = "compute_kernel_hw_startup(0, 0, 16); cb_wait_front(0, 1); cb_reserve_back(16, 1);"
COPIED = f"{START} copy_init(0); tile_regs_acquire(); copy_tile(0, 0, 0);"
COMMITTED = f"{COPIED} tile_regs_commit(); tile_regs_wait();"
COMPUTE = {
    "dst_out_of_range": (
        f"{COPIED}\ncopy_tile(0, 0, 8);  // here",
        "uses Dst tile 8, which is out of range: Dst holds 8 tiles "
        "with fp32_dst=False and dst_full_sync=False",
    ),
    "dst_not_acquired": (
        f"{START} copy_init(0);\ncopy_tile(0, 0, 0);  // here",
        "uses Dst out of its protocol; call tile_regs_acquire first",
    ),
    "pack_before_the_wait": (
        f"{COPIED}\npack_tile(0, 16);  // here",
        "packs out of Dst's protocol; call tile_regs_commit and tile_regs_wait first",
    ),
    "acquire_twice": (
        f"{COPIED}\ntile_regs_acquire();  // here",
        "with no tile_regs_commit since the last one",
    ),
    "never_released": (f"{COMMITTED}  // here", "ends out of Dst's protocol, without tile_regs_release"),
    "dst_changed_after_packing": (
        f"{START} copy_init(0); acquire_dst(); copy_tile(0, 0, 0); pack_tile(0, 16);"
        "\ncopy_tile(0, 0, 0);  // here",
        "changes Dst tile 0 out of Dst's protocol, after packing it",
    ),
    "no_startup": (
        "copy_init(0); tile_regs_acquire();\ncopy_tile(0, 0, 0);  // here",
        "calls copy_tile without its init: call compute_kernel_hw_startup once, first",
    ),
    "no_init": (
        f"{START} tile_regs_acquire();\nadd_tiles(0, 0, 0, 0, 0);  // here",
        "calls add_tiles without its init; call add_init first",
    ),
    "another_init": (
        f"{START} add_init(0, 0); tile_regs_acquire();\nmul_tiles_bcast_cols(0, 0, 0, 0, 0);  // here",
        "calls mul_tiles_bcast_cols without its init: the last was add_init; call mul_bcast_cols_init first",
    ),
    "no_sfpu_init": (
        f"{COPIED}\nexp_tile(0);  // here",
        "calls exp_tile without its init; call exp_tile_init first",
    ),
    "overwritten_sfpu_init": (
        f"{COPIED} exp_tile_init(); recip_tile_init();\nexp_tile(0);  // here",
        "calls exp_tile without its init: the SFPU holds the constants of recip_tile_init",
    ),
    "no_reduce_uninit": (
        f"{START} reduce_init<PoolType::SUM, REDUCE_ROW>(0, 0, 16); copy_init(0);"
        "acquire_dst(); copy_tile(0, 0, 0);\npack_tile(0, 16);  // here",
        "packs while reduce_init<SUM, REDUCE_ROW> still masks the packer's output; call reduce_uninit first",
    ),
    "stale_packer_format": (
        f"{COMMITTED} cb_reserve_back(17, 1);\npack_tile(0, 17);  // here",
        r"packs into cb17, whose data format is float32, while the packer is set up for bfloat16; "
        r"call pack_reconfig_data_format\(17\) first",
    ),
    "stale_unpacker_format": (
        f"{COPIED}\ncopy_tile(17, 0, 1);  // here",
        r"while SrcA is set up for bfloat16; call reconfig_data_format_srca\(17\) first",
    ),
    "tile_not_waited_for": (
        f"{COPIED}\ncopy_tile(0, 1, 1);  // here",
        r"reads page 1 of cb0, but has waited for 1; call cb_wait_front\(0, 2\) first",
    ),
    "pack_past_the_reserve": (
        f"{COMMITTED} pack_tile(0, 16); pack_tile(0, 16);\npack_tile(0, 16);  // here",
        r"packs into page 2 of cb16, but has reserved 2; call cb_reserve_back\(16, 3\) first",
    ),
}


@pytest.fixture(scope="module")
def movers(cases):
    return cases(
        {name: text for name, (text, _) in MOVEMENT.items()} | OTHER_MOVEMENT,
        before=MOVEMENT_HELPERS,
        around="const InterleavedAddrGen<true> dram{get_arg_val<uint32_t>(0), 2048};\nCASES",
    )


@pytest.fixture(scope="module")
def move(wormhole, movers):
    def run(reader, writer=None, *, cores=CORE, pages=(3, 3), device=wormhole):
        data, _neighbour = (device.buffer(np.ones(TILES * 1024, bfloat16)) for _ in range(2))
        program = metal.Program()
        for index, depth in enumerate(pages):
            program.circular_buffer(cores, index, pages=depth, dtype=bfloat16)
        program.semaphore(cores)
        program.reader(movers.source, cores, args=[data.address], common_args=movers.pick(reader))
        if writer:
            program.writer(movers.source, cores, args=[data.address], common_args=movers.pick(writer))
        device.run(program)
        return data.numpy()

    return run


@pytest.mark.parametrize("name", MOVEMENT)
def test_a_readers_mistake_is_named_with_its_core_and_line(move, movers, name):
    with pytest.raises(at.KernelFault, match=MOVEMENT[name][1]) as caught:
        move(name, cores=[CORE, (1, 0), (2, 0)])
    assert str(caught.value).startswith("reader at (0, 0): ")
    assert str(caught.value).endswith(f"reader.cpp:{movers.marked_line(name)}")


@pytest.mark.parametrize("name", COMPUTE)
def test_a_compute_kernels_mistake_is_named_with_its_core_and_line(wormhole, cases, stream, name):
    kernel = cases({name: text for name, (text, _) in COMPUTE.items()})
    with pytest.raises(at.KernelFault, match=COMPUTE[name][1]) as caught:
        stream(
            wormhole,
            kernel.source,
            np.ones((32, 64), bfloat16),
            extra=[(17, 1, np.float32)],
            common_args=kernel.pick(name),
        )
    assert str(caught.value).startswith("compute at (0, 0): ")
    assert str(caught.value).endswith(f"compute.cpp:{kernel.marked_line(name)}")


def test_two_producers(move):
    with pytest.raises(
        at.KernelFault, match="writer at .* gives cb0 two producers: reader is already its producer"
    ):
        move("produce", "produce")


def test_two_consumers(move):
    with pytest.raises(
        at.KernelFault, match="writer at .* gives cb0 two consumers: reader is already its consumer"
    ):
        move("consume", "consume")


def test_an_unbalanced_buffer_gives_the_counts(move, movers):
    with pytest.raises(at.DeadlockError) as caught:
        move("produce", "consume_three")
    assert caught.value.depths is None
    assert re.search(r"writer at \(0, 0\) waits for 3 pages .*cb0", str(caught.value))
    assert f"writer.cpp:{movers.marked_line('consume_three')}" in str(caught.value)
    assert re.search(r"cb0.*reader.* 2\b", str(caught.value).partition("compare the counts")[2])


def test_a_shallow_buffer_gives_the_depth_that_fixes_it(wormhole, move):
    cores = [(x, y) for x in range(8) for y in range(8)]
    with pytest.raises(at.DeadlockError, match="cb0 = 8. They fit in memory") as caught:
        move("produce_in_turn", "consume_together", cores=cores, pages=(2, 2))
    assert caught.value.depths == {"cb0": 8}
    assert str(caught.value).count("64 actors are stuck in this way") == 2
    move("produce_in_turn", "consume_together", pages=(8, 2))
    with pytest.raises(at.DeadlockError):
        move("produce_in_turn", "consume_together", pages=(6, 2))


def test_a_depth_suits_pops_that_the_stuck_run_never_reached(move):
    with pytest.raises(at.DeadlockError) as caught:
        move("produce_21", "consume_by_7")
    assert caught.value.depths == {"cb0": 7}


def test_a_depth_that_l1_cannot_hold_is_said_not_to_fit(move):
    with pytest.raises(
        at.DeadlockError, match=r"do not fit in memory: .* core \(0, 0\) take 1,849,344 bytes"
    ) as caught:
        move("produce_900", "consume_900")
    assert caught.value.depths == {"cb0": 900}


def test_a_semaphore_that_nobody_sets(move, movers):
    with pytest.raises(at.DeadlockError, match="semaphore 0") as caught:
        move("await_semaphore")
    assert caught.value.depths is None
    assert f"reader.cpp:{movers.marked_line('await_semaphore')}" in str(caught.value)


def test_polling_that_nothing_can_end_is_a_deadlock(move):
    with pytest.raises(at.DeadlockError, match="poll"):
        move("poll_semaphore")


def test_pages_left_in_a_buffer_are_reported(move):
    with pytest.warns(RuntimeWarning, match="cb0"):
        move("produce", "consume")


def test_ending_with_an_increment_in_flight_is_reported(move):
    with pytest.warns(
        RuntimeWarning, match=r"reader ends while its increment .* call noc_async_atomic_barrier\(\)"
    ):
        move("leave_an_increment")


def test_unwritten_l1_is_poison(move):
    assert (move("write_poison")[:1024].view(np.uint16) == 0xFFFF).all()


def test_a_crash_names_the_kernel_and_spares_the_device(move):
    with pytest.raises(at.KernelFault, match=r"reader at \(0, 0\) crashed with a segmentation fault"):
        move("wild_store")
    assert (move("nothing") == 1).all()


@pytest.mark.parametrize("name", ["endless_loop", "poll_dram"])
def test_an_endless_loop_times_out(move, name):
    with (
        at.device("tenstorrent", timeout=0.3) as device,
        pytest.raises(at.KernelFault, match="reader .* timed out"),
    ):
        move(name, device=device)


def test_circular_buffers_that_overflow_l1(move):
    with pytest.raises(
        at.ResourceError, match=r"take 1,740,800 bytes \(cb0 870,400, cb1 870,400\).* have 1,393,312 left"
    ):
        move("nothing", pages=(425, 425))
