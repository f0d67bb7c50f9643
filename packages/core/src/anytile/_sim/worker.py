"""A process that runs kernels, so that a crash, a time-out or Ctrl-C has something to stop."""

import codecs
import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from anytile import _native
from anytile._errors import KernelFault
from anytile._jit.cache import restore
from anytile._jit.locks import no_fork
from anytile._sim import wire
from anytile._sim.crash import explain_death

Result = TypeVar("Result")

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[4:]; from anytile._sim.serve import serve; "
    "serve(*map(int, sys.argv[1:4]))"
)
_TICK_MILLISECONDS = 50
_STARTUP_SECONDS = 120.0
_LAST_WORDS_SECONDS = 2.0
_SETTING_UP = 1 << 63  # in the progress counter: see cpp/engine/supervision.hpp


class Worker:
    """Starts on first use, and again after a crash or in a forked child. Calls from threads take turns."""

    def __init__(
        self, timeout: float, *, checks_all: bool = False, environment: Mapping[str, str] | None = None
    ) -> None:
        """`checks_all` is what the engine's variable of that name holds in the process."""
        self.timeout, self.checks_all = timeout, checks_all
        self._environment = dict(environment or {})
        self.lock = threading.RLock()
        self._process: _Process | None = None
        _workers.add(self)

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.alive()

    def start(self) -> None:
        """Start the process without waiting for it, so that it boots while kernels compile."""
        with self.lock:
            if self._process and not self._process.alive():
                self.close()
            if self._process is None:
                spare = _spares.pop(_setting(self._environment), None)
                with no_fork:  # a child with the worker's end of the socket would hide the worker's death
                    self._process = spare or _Process(self._environment)

    def call(
        self, function: Callable[..., Result], *args: Any, silent: bool = False, timeout: float | None = None
    ) -> Result:
        """Return `function(*args)`, run in the worker, or raise what it raised.

        All three are pickled, but for `SharedMemory`, which is mapped. What the worker prints goes to
        `sys.stdout` and `sys.stderr`. A `silent` call prints nothing and changes no shared memory. Raises
        `KernelFault` if the worker dies, or goes `timeout` seconds without calling `progress()`.
        """
        payload, descriptors = wire.pack((function, args, self.checks_all), private=silent)
        with self.lock:
            self.start()
            assert self._process
            try:
                reply = self._process.exchange(payload, descriptors, timeout or self.timeout, silent)
            except BaseException:  # Ctrl-C too: the kernel must not run on
                self.close()
                raise
        result, error = pickle.loads(reply)
        if error is None:
            return result  # type: ignore[no-any-return]
        if restore(str(error)):  # a library did not load, as it had been cleared from the cache
            return self.call(function, *args, silent=silent, timeout=timeout)
        raise error

    def close(self) -> None:
        """Stop the process, once any call in progress has ended. A later call starts another."""
        with self.lock:
            if self._process:
                self._process.stop()
                self._process = None

    def forget_parents_process(self) -> None:
        self.lock = threading.RLock()
        self.close()


class _Process:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.channel, their_end = socket.socketpair()
        with their_end, os.fdopen(os.memfd_create("anytile-control"), "rb") as control:
            os.ftruncate(control.fileno(), wire.CONTROL_BYTES)
            self.control = _native.map_file(control.fileno(), 0, wire.CONTROL_BYTES)
            inherited = their_end.fileno(), control.fileno()
            self.child = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, (*inherited, os.getpid(), *sys.path))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=inherited,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", **environment},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self.stop = weakref.finalize(self, _stop, self.child, self.channel, os.getpid())
        self.progress = self.control[:8].view(np.uint64)
        assert self.child.stdout and self.child.stderr
        self.outputs = {
            pipe.fileno(): (name, codecs.getincrementaldecoder("utf-8")("replace"))
            for name, pipe in (("stdout", self.child.stdout), ("stderr", self.child.stderr))
        }
        self.events = select.poll()
        for descriptor in (self.channel.fileno(), *self.outputs):
            self.events.register(descriptor, select.POLLIN)

    def alive(self) -> bool:
        """It is left unreaped, so that `_stop` can still end what it started."""
        try:
            return os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
        except ChildProcessError:  # something else in the program reaps children
            return self.child.poll() is None

    def exchange(self, payload: bytes, descriptors: list[int], timeout: float, silent: bool) -> bytearray:
        seen = int(self.progress[0])
        try:
            wire.send(self.channel, payload, descriptors)
            self._await_reply(seen, timeout, silent)
            return wire.receive(self.channel)[0]
        except (EOFError, ConnectionError):
            deadline = time.monotonic() + _LAST_WORDS_SECONDS
            while self.alive() and time.monotonic() < deadline:
                time.sleep(0.001)
            self.stop()
            raise KernelFault(
                explain_death(self.control[8:].tobytes(), self.child.returncode, timeout)
            ) from None

    def _await_reply(self, seen: int, timeout: float, silent: bool) -> None:
        """Pass output on until the worker has answered or died, and has printed all that it had to."""
        deadline, warned = time.monotonic() + max(timeout, _STARTUP_SECONDS), False
        while True:
            ready = [descriptor for descriptor, _ in self.events.poll(_TICK_MILLISECONDS)]
            printed = [self._relay(descriptor, silent) for descriptor in ready if descriptor in self.outputs]
            if self.channel.fileno() in ready and not any(printed):
                return
            now = time.monotonic()
            if seen != (seen := int(self.progress[0])) and not warned:
                deadline = now + (max(timeout, _STARTUP_SECONDS) if seen & _SETTING_UP else timeout)
            elif now > deadline:
                if warned:
                    raise KernelFault(explain_death(b"timeout", None, timeout))
                self.child.send_signal(signal.SIGALRM)  # it says where it is, and exits
                deadline, warned = now + _LAST_WORDS_SECONDS, True

    def _relay(self, descriptor: int, silent: bool) -> bool:
        name, decoder = self.outputs[descriptor]
        data = os.read(descriptor, 1 << 16)
        if not data:
            self.events.unregister(descriptor)
        elif not silent:
            print(decoder.decode(data), end="", file=getattr(sys, name), flush=True)
        return bool(data)


def _stop(child: "subprocess.Popen[bytes]", channel: socket.socket, owner: int) -> None:
    if os.getpid() == owner and child.returncode is None:
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            # This raises if it has been reaped, after which its number may be another process's.
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            os.killpg(child.pid, signal.SIGKILL)
    channel.close()
    for pipe in filter(None, (child.stdout, child.stderr)):
        pipe.close()
    if os.getpid() == owner:
        child.wait()
    else:
        child.returncode = (
            0  # not ours to wait for, and another thread may have held the lock that `wait` takes
        )


_Setting = frozenset[tuple[str, str]]
_workers: weakref.WeakSet[Worker] = weakref.WeakSet()
_spares: dict[_Setting, _Process] = {}


def _setting(environment: Mapping[str, str]) -> _Setting:
    return frozenset({**os.environ, **environment}.items())


@contextlib.contextmanager
def prestarted() -> Iterator[None]:
    """Boot a process during slow imports, for the first `Worker` that wants the same environment."""
    _spares[_setting({})] = _Process({})
    try:
        yield
    finally:
        _stop_spares()


def _stop_spares() -> None:
    while _spares:
        _spares.popitem()[1].stop()


def _after_fork() -> None:
    _stop_spares()
    for worker in _workers:
        worker.forget_parents_process()


os.register_at_fork(after_in_child=_after_fork)
