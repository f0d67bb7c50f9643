"""A kernel author's mistakes, each named with its line; and their harmless neighbours, which are not."""

import inspect
import re
import warnings

import numpy as np
import pytest

import anytile as at
from anytile.npu.iron import Buffer, ExternalFunction, Lock, ObjectFifo, Program, Runtime, Worker
from anytile.npu.iron.controlflow import range_
from anytile.npu.iron.device import NPU1, Tile

X = np.arange(1, 65, dtype=np.int32)
ROW, WHOLE = (np.ndarray[(n,), np.dtype[np.int32]] for n in (16, 64))

# One file, so that it is compiled once for each level of checking.
SOURCE = """#include <aie_api/aie.hpp>
#include <stdio.h>
#define EACH for (int i = 0; i < 16; ++i)
extern "C" {
void copies(int* x, int* y) { event0(); aie::store_v(y, aie::load_v<16>(x)); event1(); }
void reads_past(int* x, int* y) { EACH y[i] = x[i + 1]; }
void reads_before(int* x, int* y) { aie::store_v(y, aie::load_unaligned_v<16>(x - 1)); }
void reads_past_late(int* x, int* y) { EACH y[i] = x[i + (x[0] > 40)]; }
void reads_far(int* x, int* y) { EACH y[i] = x[i + 256]; }
void drops_what_is_past(int* x, int* y) { aie::load_unaligned_v<32>(x).extract<16>(0).store(y); }
void skips_one(int* x, int* y) { EACH if (i != 5) y[i] = x[i]; }
void accumulates(int* x, int* y) { EACH y[i] += x[i]; }
void uses_a_local(int* x, int* y) { volatile int a[16]; a[x[0] & 1] = 0; EACH y[i] = a[i]; }
void writes_all_ones(int*, int* y) { EACH y[i] = -1; }
void divides_by_garbage(int* x, int* y) { volatile int unused = 1 / y[0]; EACH y[i] = x[i]; }
void aligns_by_garbage(int* x, int* y) { aie::load_v<16>(x + (y[0] == 0)).store(y); }
void has_effects(int* x, int* y) {
  static int calls, *first = y;
  printf("call %d\\n", ++calls);
  EACH y[i] = calls;
  if (y != first) ++first[0], --first[0];
}
void allocates(int*, int* y) { int* volatile p = new int[16]; y[0] = *p; }
void falls_off(int* x, int* y) { y[0] = [](int v) -> int { if (v < 0) return 1; }(x[0]); }
void takes_three(int* x, int* y, int n) { y[0] = x[n]; }
void takes_one(int* x) { x[0] = 0; }
void takes_a_number(int* x, float y) { x[0] = y; }
void takes_floats(int* x, float* y) { EACH y[i] = x[i]; }
void takes_a_long(int* x, int* y, long n) { EACH y[i] = x[i] + int(n); }
void takes_64_bits(int* x, int* y, int64_t n) { EACH y[i] = x[i] + int(n); }
void counts(int* p, int* y) { for (volatile unsigned at = 0; at != unsigned(p[0]);) y[0] = at = at + 8; }
void takes_bytes(const char* x, void* y) { __builtin_memcpy(y, x, 64); }
}
"""
pytestmark = pytest.mark.filterwarnings("ignore:k.cc.*(control reaches|does not return|uninitialized)")


@pytest.fixture(scope="module")
def thorough():
    with at.device("npu", check="all") as device:
        yield device


@pytest.fixture(params=["npu", "thorough"])
def either(request):
    return request.getfixturevalue(request.param)


def design(core, *extra, depth=2, awaits_fill=False, others=(), tile=None):
    a, b = ObjectFifo(ROW, depth, name="a"), ObjectFifo(ROW, name="b")

    def sequence(x, y):
        a.prod().fill(x, wait=awaits_fill)
        b.cons().drain(y, wait=True)

    worker = Worker(core, [a.cons(), b.prod(), *extra], tile)
    return Program(NPU1(), Runtime(sequence, [WHOLE, WHOLE]), [worker, *others])


@pytest.fixture(scope="module")
def calling(tmp_path_factory):
    (shared := tmp_path_factory.mktemp("kernels") / "k.cc").write_text(SOURCE)

    def core(a, b, kernel, *numbers):
        kernel(a.acquire(1), b.acquire(1), *numbers)  # the call
        a.release(1)
        b.release(1)  # the result's release

    def kernel(name, path=shared, *, more=()):
        return ExternalFunction(name, source_file=path, arg_types=[ROW, ROW, *more])  # the declaration

    def program(*function, numbers=()):
        return design(core, kernel(*function, more=[np.int32] * len(numbers)), *numbers)

    program.kernel = kernel
    return program


def here(marker):
    lines = inspect.getsource(inspect.getmodule(here)).splitlines()
    return f"{__file__}:{1 + next(n for n, line in enumerate(lines) if line.endswith(f'# {marker}'))}"


def defined(name):
    return f"k.cc:{1 + SOURCE[: SOURCE.index(f' {name}(')].count(chr(10))}"


def said(device, program):
    """Its warnings; or, where all is checked, its fault."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            device.kernel(program)(X)
        except at.KernelFault as fault:
            assert device.spec.checks_all, fault
            return [str(fault)]
    found = [text for each in caught if not (text := str(each.message)).startswith("k.cc")]
    assert not (found and device.spec.checks_all)
    return found


@pytest.mark.parametrize(
    ("name", "side"), [("reads_past", "past the end"), ("reads_before", "before the start")]
)
def test_a_read_outside_an_object(npu, thorough, calling, name, side):
    for device, place in (npu, here("the call")), (thorough, defined(name)):
        (message,) = said(device, calling(name))
        assert f"reads {side} of an object of a, which has 64 bytes, in {name}" in message
        assert place in message


@pytest.mark.parametrize("name", ["reads_past_late", "reads_far"])
def test_the_slow_checks_see_every_call_and_every_distance(thorough, calling, name):
    (message,) = said(thorough, calling(name))
    assert "past the end of an object of a" in message and defined(name) in message


def test_an_element_that_nothing_wrote(either, calling):
    (message,) = said(either, calling("skips_one"))
    assert "sends garbage to argument 2 of the sequence, from its byte 20 on" in message
    assert "an object of b" in message and here("the result's release") in message


def test_a_sum_that_nothing_cleared(npu, thorough, calling):
    for device, place in (npu, here("the call")), (thorough, defined("accumulates")):
        (message,) = said(device, calling("accumulates"))
        assert re.search(f"an object of b .* nothing had written when core .* at {re.escape(place)}", message)


def test_a_local_variable_that_nothing_wrote(npu, calling):
    (message,) = said(npu, calling("uses_a_local"))
    assert "a local variable of uses_a_local" in message


@pytest.mark.parametrize(
    "name",
    [
        "copies",
        "drops_what_is_past",
        "writes_all_ones",
        "divides_by_garbage",
        "aligns_by_garbage",
        "takes_bytes",
    ],
)
def test_what_changes_no_result_is_no_mistake(either, calling, name):
    assert said(either, calling(name)) == []


def test_a_trial_leaves_no_trace(calling, capfd):
    with at.device("npu") as device:
        assert device.kernel(calling("has_effects"))(X).numpy()[::16].tolist() == [1, 2, 3, 4]
    assert re.findall(r"call (\d)", capfd.readouterr().out) == ["1", "2", "3", "4"]


@pytest.mark.parametrize(("name", "cause"), [("allocates", "the heap"), ("falls_off", "falls off the end")])
def test_what_a_core_cannot_do(npu, calling, name, cause):
    with pytest.raises(at.KernelFault, match=f"(?s){cause}.*{defined(name)}"):
        npu.kernel(calling(name))(X)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("takes_three", "takes 3 arguments, and the design declares 2"),
        ("takes_a_number", "is a float32, and the design declares memref<16xi32>"),
    ],
)
def test_a_signature_that_reads_the_wrong_registers(npu, calling, name, message):
    with pytest.raises(
        at.CompileError, match=f"{re.escape(here('the declaration'))}: .*{defined(name)} {message}"
    ):
        npu.kernel(calling(name))(X)


@pytest.mark.parametrize(
    ("name", "message"), [("takes_one", "takes 1 argument,"), ("takes_floats", "is a pointer to float32s")]
)
def test_a_signature_that_may_work(npu, calling, name, message):
    assert f"{defined(name)} {message}" in said(npu, calling(name))[0]


def test_a_long_has_32_bits_on_a_core_and_an_int64_t_has_not(npu, calling):
    assert not said(npu, calling("takes_a_long", numbers=[1]))
    (warning,) = said(npu, calling("takes_64_bits", numbers=[1]))
    assert f"{defined('takes_64_bits')} is a 64-bit integer, and the design declares i32" in warning


def test_signatures_of_names_that_are_hard_to_find(npu, calling, tmp_path):
    (path := tmp_path / "odd.cc").write_text(
        """#define DEFINE(name) void made_##name(int*, int*, int) {}
        extern "C" { DEFINE(here) void twice(int*, int*) {} }
        template <class T> void twice(T) {}"""
    )
    with pytest.raises(at.CompileError, match="made_here in odd.cc takes 3"):
        npu.kernel(calling("made_here", path))(X)
    path.write_text(
        'extern "C" void f(int* x, int* y) { __builtin_memcpy(y, x, 64); } struct g {}; // void g('
    )
    assert np.array_equal(npu.kernel(calling("f", path))(X), X)


def test_garbage_through_a_core_in_python(npu):
    def core(a, b, total):
        x, y = a.acquire(1), b.acquire(1)
        for i in range_(16):
            y[i] = x[i] + total[0]  # the sum
        a.release(1)
        b.release(1)

    (message,) = said(npu, design(core, Buffer(ROW, name="total")))
    assert "buffer total at (0, 2), which nothing had written" in message and here("the sum") in message


@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize("is_locked", [False, True])
def test_two_cores_and_one_buffer(seed, is_locked):
    shared, ready = Buffer(ROW, np.zeros(16, np.int32), "shared", Tile(0, 2)), Lock(Tile(0, 2))

    def writer(shared, ready):
        shared[3] = 7  # the write
        ready.release()

    def reader(a, b, shared, ready):
        if is_locked:
            ready.acquire_exact(1)
        b.acquire(1)[:] = a.acquire(1)
        b.acquire(1)[0] = shared[3]  # the read
        a.release(1)
        b.release(1)

    other = Worker(writer, [shared, ready], Tile(0, 3), while_true=False)
    with at.device("npu", schedule_seed=seed) as device:
        messages = said(device, design(reader, shared, ready, others=[other], tile=Tile(0, 2)))
    assert bool(messages) != is_locked
    assert all(
        "a race" in text and here("the write") in text and here("the read") in text for text in messages
    )


@pytest.mark.parametrize("writes", [range(16), [15]])
def test_a_kernel_reads_what_another_core_writes(npu, thorough, calling, writes):
    def program():
        shared = Buffer(ROW, np.zeros(16, np.int32), "shared", Tile(0, 2))

        def writer(shared):
            for index in writes:
                shared[index] = 7

        def reader(a, b, shared):
            a.acquire(1)
            calling.kernel("copies")(shared, b.acquire(1))
            a.release(1)
            b.release(1)

        other = Worker(writer, [shared], Tile(0, 3), while_true=False)
        return design(reader, shared, others=[other], tile=Tile(0, 2))

    # By default only the first byte that it touches is seen, and the compiler chooses which vector that is.
    assert ["a race" in text for text in said(npu, program())] == [True] * (0 in writes)
    (fault,) = said(thorough, program())
    assert "races" in fault and defined("copies") in fault


def test_a_trial_leaves_a_loops_count_alone(npu, calling):
    count = Buffer(ROW, np.full(16, 16, np.int32), "count", Tile(0, 2))

    def other(count):
        count[15] = 0

    def core(a, b, count):
        row, result = a.acquire(1), b.acquire(1)
        calling.kernel("copies")(row, result)
        calling.kernel("counts")(count, result)
        a.release(1)
        b.release(1)

    others = [Worker(other, [count], Tile(0, 3), while_true=False)]
    assert said(npu, design(core, count, others=others, tile=Tile(0, 2))) == []


def test_a_core_has_set_its_defaults_before_the_sequence_writes(npu):
    setting = Buffer(ROW, name="setting", use_write_rtp=True)
    a, b = ObjectFifo(WHOLE), ObjectFifo(WHOLE)

    def core(a, b, setting):
        setting[0] = 1
        x, y = a.acquire(1), b.acquire(1)
        for i in range_(64):
            y[i] = x[i] * setting[0]
        b.release(1)

    def sequence(x, y):
        setting[0] = 2
        a.prod().fill(x)
        b.cons().drain(y, wait=True)

    worker = Worker(core, [a.cons(), b.prod(), setting], while_true=False)
    assert said(npu, Program(NPU1(), Runtime(sequence, [WHOLE, WHOLE]), [worker])) == []


def test_two_drains_into_the_same_bytes(npu):
    sources = [ObjectFifo(ROW) for _ in range(2)]
    results = [fifo.cons().forward() for fifo in sources]

    def sequence(x, y):
        for n, (source, result) in enumerate(zip(sources, results, strict=True)):
            source.prod().fill(x, sizes=[16])
            result.cons().drain(y, offset=15 * n, sizes=[16], wait=True)  # the drains

    (message,) = said(npu, Program(NPU1(), Runtime(sequence, [WHOLE, WHOLE])))
    assert "a race" in message and message.count(here("the drains")) == 2


def forgetful(forgotten):
    def core(a, b):
        x = a.acquire(1)  # the input's acquire
        y = b.acquire(1)  # the result's acquire
        y[:] = x
        (b if forgotten == "a" else a).release(1)

    return core


@pytest.mark.parametrize(("fifo", "line"), [("a", "the input's acquire"), ("b", "the result's acquire")])
def test_a_missing_release_is_named_and_no_depth_is_offered(npu, fifo, line):
    with pytest.raises(at.DeadlockError) as hang:
        npu.kernel(design(forgetful(fifo), awaits_fill=True))(X)
    assert f"no release has followed the acquire at {here(line)}" in str(hang.value)
    assert not hang.value.depths


def test_a_core_that_releases_nothing_hangs_at_once(npu):
    with pytest.raises(at.DeadlockError, match="goes round its loop with the same objects"):
        npu.kernel(design(lambda a, b: (a.acquire(1), b.acquire(1))))(X)


def test_a_missing_release_that_does_not_hang(npu):
    messages = "\n".join(said(npu, design(forgetful("a"))))
    assert "a release missing" in messages and here("the input's acquire") in messages


def test_a_report_has_events_waits_and_memory(npu, calling):
    report = npu.kernel(calling("copies")).profile(X)
    core = report.actors["core (0, 2)"]
    assert [mark.name for mark in core.timeline.marks] == 4 * ["event0", "event1"]
    assert core.timeline.marks[0].start < core.timeline.marks[1].start
    assert "a empty" in core.waits
    assert report.memory[0, 2] == {"the stack": 1024, "a (2 x 64)": 128, "b (2 x 64)": 128}
