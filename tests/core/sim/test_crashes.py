import functools
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from dataflow import (
    ABORT,
    BREAK_RULE,
    EXIT,
    MISBEHAVE,
    POP,
    PRINT,
    RECURSE,
    REPEAT,
    SEGFAULT,
    SOURCE,
    SPIN,
    STORE,
    WORK,
    WRITE_AT,
    Program,
    send,
    take,
)

import anytile as at
from anytile._backend.memory import shared_memory
from anytile._sim import Worker, simulate


def kernel(*script, memory=None):
    return Program({"q": 2}, [("idle", []), ("culprit", script)], memory)


def line_of(text):
    return next(number for number, line in enumerate(SOURCE.splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ((MISBEHAVE, SEGFAULT), f"segmentation fault.*null.*\n  at dataflow.cpp:{line_of('segfault line')}$"),
        ((MISBEHAVE, ABORT), f"aborted.*\n  at dataflow.cpp:{line_of('abort line')}$"),
        ((MISBEHAVE, RECURSE), "overflowed its stack"),
        ((MISBEHAVE, EXIT), r"called exit\(\)"),
        ((MISBEHAVE, WRITE_AT, 100), "wrote outside object x: at byte 100 of its 100"),
        ((MISBEHAVE, WRITE_AT, -1), "wrote outside object x: at byte -1 of its 100"),
        ((MISBEHAVE, WRITE_AT, 9000), "wrote outside object x: at byte 9000 of its 100"),
        ((MISBEHAVE, BREAK_RULE, 7), f"broke rule 7\n  at dataflow.cpp:{line_of('broke rule')}"),
        ((POP, "q", 1), "pops 1 from q, which holds 0"),
    ],
)
def test_a_fault_names_the_actor_and_the_cause_and_the_next_launch_works(worker, step, message):
    with pytest.raises(at.KernelFault, match=rf"^culprit at \(1, 0\).*{message}"):
        kernel(step).run(worker)
    assert kernel((WORK, 3)).run(worker).cycles == 3


def test_a_write_far_before_an_object_is_found_at_the_end(worker):
    with pytest.raises(at.KernelFault, match="wrote outside object x: at byte -500 of its 100"):
        kernel((MISBEHAVE, WRITE_AT, -500)).run(worker)


def test_an_input_cannot_be_written(worker):
    memory = shared_memory(4)
    memory.bytes[:] = 5
    with pytest.raises(at.KernelFault, match="culprit.*segmentation fault"):
        kernel((STORE, 0, 1), memory=memory.read_only()).run(worker)
    assert (memory.bytes == 5).all()


def test_setting_a_launch_up_is_not_timed():
    assert simulate(Worker(timeout=0.2), functools.partial(time.sleep, 0.8), profile=True).cycles == 0


def test_a_loop_without_progress_times_out():
    with pytest.raises(at.KernelFault, match=r"culprit at \(1, 0\) timed out: it made no progress for 0.2 s"):
        kernel((MISBEHAVE, SPIN)).run(Worker(timeout=0.2))


def test_a_job_that_makes_progress_outlasts_the_timeout_until_ctrl_c(request):
    # A job that a shell puts in the background starts with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    worker = Worker(timeout=0.5)
    kernel().run(worker)
    threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(*send("q"), *take("q"), (REPEAT, -1)).run(worker)
    assert kernel((WORK, 3)).run(worker).cycles == 3


def test_printf_poison_and_static_data_of_each_actors_own(worker, capsys):
    ping = [(PRINT,), *send("there"), *take("back"), (REPEAT, 2)]
    pong = [*take("there"), (PRINT,), *send("back"), (REPEAT, 2)]
    for _ in range(2):
        Program({"there": 1, "back": 1}, [("ping", ping), ("pong", pong)]).run(worker)
        assert capsys.readouterr().out.splitlines() == ["ping 1 ff", "pong 1 ff", "ping 2 ff", "pong 2 ff"]


def test_a_worker_outlives_the_thread_that_started_it():
    worker, pids = Worker(timeout=30), []
    thread = threading.Thread(target=lambda: pids.append(worker.call(os.getpid)))
    thread.start()
    thread.join()
    assert pids == [worker.call(os.getpid)]


def test_a_busy_worker_dies_with_a_parent_that_is_killed():
    script = (
        "import os, time; from anytile._sim import Worker; worker = Worker(900);"
        "worker.call(exec, 'import os, time; print(os.getpid(), flush=True); time.sleep(900)')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        status = Path(f"/proc/{int(parent.stdout.readline())}/status")
        parent.kill()
    for _ in range(600):
        try:
            if "zombie" in status.read_text():
                return
        except OSError:
            return
        time.sleep(0.05)
    pytest.fail("the worker is still running")


def test_ten_thousand_launches_leak_nothing():
    worker = Worker(timeout=30)
    processes = os.getpid(), worker.call(os.getpid)

    def launch(times):
        for _ in range(times):
            kernel(*send("q"), *take("q"), (STORE, 0, 1), memory=shared_memory(4)).run(worker)
        return [
            (
                len(list(Path(f"/proc/{pid}/fd").iterdir())),
                len(Path(f"/proc/{pid}/maps").read_bytes().splitlines()),
                int(Path(f"/proc/{pid}/statm").read_text().split()[1]),
            )
            for pid in processes
        ]

    for before, after in zip(launch(500), launch(10_000), strict=True):
        descriptors, mappings, pages = (new - old for old, new in zip(before, after, strict=True))
        assert descriptors <= 0 and mappings < 20 and pages < 256


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("is_daemon", [False, True])
def test_memory_that_a_child_inherited_is_freed_once_the_child_has_gone(is_daemon):
    kept, dropped = shared_memory(4), shared_memory(8 << 20)
    kept.bytes[:] = dropped.bytes[:] = 7
    descriptor, (proceed, signal_child) = kept.region.share().file.descriptor, os.pipe()
    before = os.fstat(descriptor).st_blocks
    ready, signal_parent = os.pipe()
    if not (child := os.fork()):
        os.dup2(proceed, 0)
        os.dup2(signal_parent, 1)
        if is_daemon:
            os.closerange(3, 1 << 16)
        os.write(1, b"!")
        os.read(0, 1)
        os._exit(int((dropped.bytes != 7).any()))
    os.read(ready, 1)
    del dropped
    os.write(signal_child, b"!")
    assert os.waitpid(child, 0)[1] == 0
    shared_memory(4)
    assert 512 * (before - os.fstat(descriptor).st_blocks) >= 8 << 20
    assert (kept.bytes == 7).all()


def test_memory_taken_during_a_fork_is_not_handed_out_twice():
    # The hook that is registered first runs last, as another thread could.
    script = """if True:
        import os
        os.register_at_fork(before=lambda: shared_memory(4))
        from anytile._backend.memory import shared_memory
        if not os.fork():
            shared_memory(4).bytes[:] = 7
            os._exit(0)
        os.wait()
        print(shared_memory(4).bytes.max())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"
