"""What orders one kernel after another: the pages that each holds, transfers in flight, and polling."""

import platform
import threading

import numpy as np
import pytest

import anytile as at
from anytile.tenstorrent import metal

pytestmark = pytest.mark.filterwarnings("error")

CORE = (0, 0)
HELPERS = """
    #include <cstring>
    #include "api/dataflow/dataflow_api.h"
    #include "ckernel.h"
    volatile uint32_t* word(uint32_t address) { return reinterpret_cast<volatile uint32_t*>(address); }
    uint32_t arg(int index) { return get_arg_val<uint32_t>(index); }
    void produce(uint32_t cb, uint32_t pages) { cb_reserve_back(cb, pages); cb_push_back(cb, pages); }
    void consume(uint32_t cb, uint32_t pages) { cb_wait_front(cb, pages); cb_pop_front(cb, pages); }
    #define PAGES for (uint32_t page = 0; page < arg(1); ++page)
    #define RESERVE cb_reserve_back(0, 1); const uint32_t at = get_write_ptr(0);
    #define WAIT cb_wait_front(0, 1); const uint32_t at = get_read_ptr(0);
    #define READ noc_async_read_page(page, dram, at); noc_async_read_barrier();
    #define LINK *word(get_write_ptr(0)) = 1; produce(0, 1); \\
      WAIT noc_semaphore_wait(word(get_semaphore(0)), 0); \\
      noc_async_write_multicast(at, row(19, 20), 16, 2, true);
    #define UNLINK noc_semaphore_set_multicast(get_semaphore(0), row(19, 20), 2);
    #define WRITE noc_async_write_page(page, dram, at); noc_async_write_barrier();"""
AROUND = """const InterleavedAddrGen<true> dram{arg(0), 4096};
const auto scratch = [] { return word(get_write_ptr(2)); };
const auto report = [&] { noc_async_write_page(0, dram, get_write_ptr(2)); noc_async_write_barrier(); };
const auto row = [](uint32_t from, uint32_t to) {
  return get_noc_multicast_addr(from, 18, to, 18, get_semaphore(0));
};
CASES"""
SNIPPETS = {
    "nothing": "",
    "read": "PAGES { RESERVE READ cb_push_back(0, 1); }",
    "write": "PAGES { WAIT WRITE cb_pop_front(0, 1); }",
    "push_then_read": "PAGES { RESERVE cb_push_back(0, 1);\nREAD }  // here",
    "push_then_store": "PAGES { RESERVE cb_push_back(0, 1);\nword(at)[9] = 1; }  // here",
    "pop_then_write": "PAGES { WAIT cb_pop_front(0, 1);\nWRITE }  // here",
    "pop_then_load": "PAGES { WAIT cb_pop_front(0, 1);\n*scratch() = word(at)[9]; }  // here",
    "write_then_wait": """const uint32_t page = 0, at = get_read_ptr(0);
        WRITE  // here
        consume(0, 1);""",
    "write_two_wait_one": """WAIT noc_async_write(at, dram.get_noc_addr(0), 2 * 4096);  // here
        noc_async_write_barrier(); consume(0, 2);""",
    "write_with_padding": """WAIT noc_async_write(at, dram.get_noc_addr(0), 4096 + 32);
        noc_async_write_barrier(); consume(0, 2);""",
    "load_when_signalled": "consume(1, 1); *scratch() = *word(get_read_ptr(0)); consume(0, 2);",
    "synchronise_push_read": """noc_semaphore_wait(word(get_semaphore(0)), 0);
        PAGES { RESERVE cb_push_back(0, 1); READ }""",
    "scratch_after_a_push": "RESERVE cb_push_back(0, 1); *word(at) = 1; consume(0, 1);",
    "push_unreserved": "cb_push_back(0, 1); cb_push_back(0, 1);",
    "push_two_at_once": "produce(0, 2);",
    "push_two_apart": "produce(0, 1); produce(0, 1);",
    "push_two_then_signal": "produce(0, 1); produce(0, 1); produce(1, 1);",
    "push_two_then_set": "produce(0, 1); produce(0, 1); noc_semaphore_set(word(get_semaphore(0)), 1);",
    "take_two": "consume(0, 2);",
    "wait_one_pop_two": "cb_wait_front(0, 1); cb_pop_front(0, 2);",
    "pop_two_when_signalled": "consume(1, 1); cb_pop_front(0, 2);",
    "pop_two_when_set": "noc_semaphore_wait(word(get_semaphore(0)), 1); cb_pop_front(0, 2);",
    "leave_a_multicast": """noc_semaphore_set_multicast(get_semaphore(0), row(19, 20), 2);
        noc_async_atomic_barrier();""",
    "leave_a_remote_set": "noc_semaphore_set_remote(get_semaphore(0), get_noc_addr(get_semaphore(0)));",
    "leave_an_inline_write": "noc_inline_dw_write(get_noc_addr(get_semaphore(0)), 1);",
    "leave_a_link": """noc_semaphore_set_multicast(get_semaphore(0), row(19, 20), 2, true);
        noc_async_write_barrier();""",
    "pop_after_a_link": "LINK UNLINK cb_pop_front(0, 1); noc_async_write_barrier();",
    "pop_during_a_link": "LINK\ncb_pop_front(0, 1);  // here",
    "pop_after_a_link_and_a_write": """LINK UNLINK noc_async_write_page(0, dram, at);
        cb_pop_front(0, 1);  // here""",
    "steer_the_back": """get_local_cb_interface(0).fifo_wr_ptr = get_write_ptr(0);
        PAGES { RESERVE READ cb_push_back(0, 1); }""",
    "steer_the_front": """get_local_cb_interface(0).fifo_rd_ptr = get_read_ptr(0);
        PAGES { WAIT WRITE cb_pop_front(0, 1); }""",
    "leave_a_transaction_id": "noc_async_write_set_trid(3);",
    "empty_read": "noc_async_read(dram.get_noc_addr(0), get_write_ptr(0), 0);",
    "wrapping_multicast": """noc_semaphore_set_multicast(get_semaphore(0), row(24, 19), 3);
        noc_async_writes_flushed();""",
    "await_two_words": "noc_semaphore_set(scratch() + 1, 1); noc_semaphore_wait(scratch(), 0);",
    "clear_two_words": "noc_semaphore_wait(scratch() + 1, 1); memset((void*)scratch(), 0, 8);",
    "await_a_word": "scratch()[0] = 0; produce(0, 2); noc_semaphore_wait(scratch(), 256);",
    "set_one_byte": "consume(0, 2); reinterpret_cast<volatile uint8_t*>(scratch())[1] = 1;",
    "poll_two_words": "auto* w = scratch(); while (w[0] && w[1]) {}",
    "poll_and_count": "auto* w = scratch(); while (w[0]) w[2] = w[2] + 1;",
    "clear_a_word": "ckernel::store_blocking(scratch(), 0);",
    "long_sum": """auto* w = scratch(); uint32_t sum = 0; w[0] = 1;
        for (uint32_t i = 0; i < 4000000; ++i) sum += ckernel::load_blocking(w);
        w[0] = sum; report();""",
    "give_up_waiting": "for (uint32_t i = 0; i < 200000 && !cb_pages_available_at_front(0, 1); ++i) {}",
    "divide": """auto* w = scratch(); const uint32_t zero = arg(1); const int32_t lowest = INT32_MIN + zero;
        volatile int32_t minus_one = -1, nought = 0;
        w[0] = (zero + 7) / zero; w[1] = arg(0) % zero - arg(0); w[2] = lowest / minus_one;
        w[3] = lowest % minus_one; w[4] = lowest / nought; w[5] = lowest % nought; report();""",
    "await_the_host": """*scratch() = 1; report();
        for (uint32_t turn = 0; turn == 0 || *scratch() == 0; ++turn) {
          noc_async_read_page(1 + turn % 2, dram, get_write_ptr(2)); noc_async_read_barrier();
        }""",
}


@pytest.fixture(scope="module")
def kernel(cases):
    return cases(SNIPPETS, before=HELPERS, around=AROUND)


@pytest.fixture(scope="module")
def run(wormhole, kernel):
    def run(reader, writer=None, *, pages=8, device=wormhole, data=None):
        data = device.buffer(np.zeros(8 * 1024, np.uint32)) if data is None else data
        program = metal.Program()
        for index in range(3):
            program.circular_buffer(CORE, index, pages=2, dtype=np.uint32)
        program.semaphore(CORE)
        for add, name in ((program.reader, reader), (program.writer, writer or "nothing")):
            add(kernel.source, CORE, args=[data.address, pages], common_args=kernel.pick(name))
        device.run(program)
        return data.numpy()

    return run


@pytest.fixture(scope="module", params=[None, 1, 2])
def shuffled(request):
    with at.device("tenstorrent", schedule_seed=request.param) as device:
        yield device


@pytest.mark.parametrize(
    ("reader", "writer", "message"),
    [
        ("push_then_read", "write", "cb_push_back only once the page is complete"),
        ("push_then_store", "write", "cb_push_back only once the page is complete"),
        ("read", "pop_then_write", "cb_pop_front only once the page has been used"),
        ("read", "pop_then_load", "cb_pop_front only once the page has been used"),
        ("steer_the_back", "pop_then_write", "cb_pop_front only once the page has been used"),
        ("push_then_read", "steer_the_front", "cb_push_back only once the page is complete"),
    ],
)
def test_a_page_is_not_used_once_it_is_given_up(run, kernel, shuffled, reader, writer, message):
    with pytest.raises(at.KernelFault, match=f"of cb0, which .*{message}") as caught:
        run(reader, writer, device=shuffled)
    assert str(caught.value).endswith(f".cpp:{kernel.marked_line(reader if 'push' in reader else writer)}")


@pytest.mark.parametrize(("writer", "pages"), [("write_then_wait", 1), ("write_two_wait_one", 2)])
def test_a_page_is_not_used_before_it_is_waited_for(run, kernel, shuffled, writer, pages):
    data = shuffled.buffer(np.zeros(32 * 1024, np.uint32))
    with pytest.raises(
        at.KernelFault, match=r"cb0\b.*(call cb_wait_front first|nothing orders|nothing had written)"
    ) as caught:
        run("read", writer, pages=pages, device=shuffled, data=data)
    assert f"writer.cpp:{kernel.marked_line(writer)}" in str(caught.value)


def test_a_load_may_run_over_into_padding(run, wormhole):
    run("read", "write_with_padding", pages=2, data=wormhole.buffer(np.zeros(32 * 1024, np.uint32)))


def test_a_semaphore_does_not_hide_an_early_push(run, shuffled):
    with pytest.raises(at.KernelFault, match="cb0 .*(nothing orders|nothing had written)"):
        run("synchronise_push_read", "write", pages=1, device=shuffled)


def test_a_popped_page_that_nothing_refills_is_only_doubtful(run):
    with pytest.warns(RuntimeWarning, match="safe only while no more pages are pushed"):
        run("read", "pop_then_write", pages=2)


@pytest.mark.parametrize(
    "kernels",
    [
        ("scratch_after_a_push",),
        ("push_unreserved", "take_two"),
        ("push_two_at_once", "wait_one_pop_two"),
        ("push_two_then_signal", "pop_two_when_signalled"),
        ("push_two_then_signal", "load_when_signalled"),
    ],
    ids=str,
)
def test_pages_that_are_sure_to_be_there_need_no_reserve_or_wait(run, shuffled, kernels):
    run(*kernels, device=shuffled)


def test_pages_that_merely_happen_to_be_there_do(run, shuffled):
    with pytest.raises(at.KernelFault, match="pops 2 pages of cb0 without a wait"):
        run("push_two_apart", "wait_one_pop_two", device=shuffled)


def test_a_semaphore_may_stand_in_for_a_wait(run):
    with pytest.warns(RuntimeWarning, match="without cb_wait_front, which is a race unless its semaphores"):
        run("push_two_then_set", "pop_two_when_set")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("leave_a_multicast", r"write from reader.cpp:\d+ is in flight.* noc_async_write_barrier"),
        ("leave_a_remote_set", "write from .* is in flight"),
        ("leave_an_inline_write", "write from .* is in flight"),
        ("leave_a_link", "multicast from .* is still linked"),
        ("pop_after_a_link", "reuses cb0 with no flush since its linked multicast"),
        ("leave_a_transaction_id", "transaction id from .* is still set"),
        ("empty_read", r"reader, near reader.cpp:\d+, transfers 0 bytes"),
        ("wrapping_multicast", "multicasts round the edge of the chip"),
    ],
)
def test_doubtful_transfers_run_with_a_warning(run, name, message):
    with pytest.warns(RuntimeWarning, match=message):
        run(name)


@pytest.mark.parametrize("name", ["pop_during_a_link", "pop_after_a_link_and_a_write"])
def test_only_a_link_that_has_ended_excuses_a_missing_flush(run, kernel, name):
    with pytest.raises(at.KernelFault, match=f"(?s)reused too soon.*:{kernel.marked_line(name)}$"):
        run(name)


@pytest.mark.parametrize(
    "kernels",
    [
        ("await_two_words", "clear_two_words"),
        ("await_a_word", "set_one_byte"),
        ("poll_two_words", "clear_a_word"),
        ("poll_and_count", "clear_a_word"),
        ("give_up_waiting",),
    ],
    ids=str,
)
def test_waits_that_end_on_a_chip_end_here(run, kernels):
    run(*kernels)


def test_a_long_loop_of_loads_is_not_polling(run):
    assert run("long_sum")[0] == 4_000_000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AArch64 has its own quotient for x / 0")
def test_division_never_traps(run):
    with pytest.warns(RuntimeWarning, match="divides an integer by zero"):
        assert list(run("divide", pages=0)[:6].view(np.int32)) == [-1, 0, -(2**31), 0, -1, -(2**31)]


def test_a_launch_leaves_another_threads_write_alone(run, wormhole):
    other = wormhole.buffer(np.zeros(1024, np.float32), memory="l1")
    flags = wormhole.buffer(np.zeros(8 * 1024, np.uint32))
    words = np.asarray(flags, copy=False)
    launch = threading.Thread(target=run, args=["await_the_host"], kwargs={"data": flags})
    launch.start()
    while words[0] == 0 and launch.is_alive():
        launch.join(0.001)
    other.write(np.ones(1024, np.float32))
    words[1024] = 1
    launch.join()
    assert words[0] == 1
    assert (other.numpy() == 1).all()
