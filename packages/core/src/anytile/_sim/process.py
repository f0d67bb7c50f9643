"""The parent's end of a worker process: a child of its own, or the one that `anytile debug` runs."""

import abc
import codecs
import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from anytile import _native
from anytile._errors import DeviceUnavailable, KernelFault
from anytile._options import DEBUG_VARIABLE
from anytile._sim import wire
from anytile._sim.crash import explain_death

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[4:]; from anytile._sim.serve import serve; "
    "serve(*map(int, sys.argv[1:4]))"
)
_TICK_MILLISECONDS = 50
_STARTUP_SECONDS = 120.0
_LAST_WORDS_SECONDS = 2.0
_SETTING_UP = 1 << 63  # in the progress counter: see cpp/engine/supervision.hpp


class Process(abc.ABC):
    def __init__(self, channel: socket.socket, control: int, stdout: int, stderr: int) -> None:
        self.channel = channel
        self.control = _native.map_file(control, 0, wire.CONTROL_BYTES)
        self.progress = self.control[:8].view(np.uint64)
        self.outputs = {
            pipe: (name, codecs.getincrementaldecoder("utf-8")("replace"))
            for name, pipe in (("stdout", stdout), ("stderr", stderr))
        }
        self.events = select.poll()
        for descriptor in (channel.fileno(), *self.outputs):
            self.events.register(descriptor, select.POLLIN)

    @abc.abstractmethod
    def alive(self) -> bool: ...

    @abc.abstractmethod
    def alarm(self) -> None: ...

    @abc.abstractmethod
    def stop(self) -> None: ...

    @abc.abstractmethod
    def explain_death(self, last_words: bytes, timeout: float) -> str: ...

    def clock(self) -> float:
        """The seconds that count towards a time-out."""
        return time.monotonic()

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
            raise KernelFault(self.explain_death(self.control[8:].tobytes(), timeout)) from None

    def _await_reply(self, seen: int, timeout: float, silent: bool) -> None:
        """Pass output on until the worker has answered or died, and has printed all that it had to."""
        deadline, warned = self.clock() + max(timeout, _STARTUP_SECONDS), False
        while True:
            ready = [descriptor for descriptor, _ in self.events.poll(_TICK_MILLISECONDS)]
            printed = [self._relay(descriptor, silent) for descriptor in ready if descriptor in self.outputs]
            if self.channel.fileno() in ready and not any(printed):
                return
            now = self.clock()
            if seen != (seen := int(self.progress[0])) and not warned:
                deadline = now + (max(timeout, _STARTUP_SECONDS) if seen & _SETTING_UP else timeout)
            elif now > deadline:
                if warned:
                    raise KernelFault(explain_death(b"timeout", None, timeout))
                self.alarm()  # it says where it is, and exits
                deadline, warned = now + _LAST_WORDS_SECONDS, True

    def _relay(self, descriptor: int, silent: bool) -> bool:
        name, decoder = self.outputs[descriptor]
        data = os.read(descriptor, 1 << 16)
        if not data:
            self.events.unregister(descriptor)
        elif not silent:
            print(decoder.decode(data), end="", file=getattr(sys, name), flush=True)
        return bool(data)


class Child(Process):
    def __init__(self, environment: Mapping[str, str]) -> None:
        channel, their_end = socket.socketpair()
        with their_end, _control_file() as control:
            inherited = their_end.fileno(), control
            self.child = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, (*inherited, os.getpid(), *sys.path))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=inherited,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", **environment},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
            self._finalizer = weakref.finalize(self, _stop, self.child, channel, os.getpid())
            assert self.child.stdout and self.child.stderr
            super().__init__(channel, control, self.child.stdout.fileno(), self.child.stderr.fileno())

    def alive(self) -> bool:
        """It is left unreaped, so that `_stop` can still end what it started."""
        try:
            return os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
        except ChildProcessError:  # something else in the program reaps children
            return self.child.poll() is None

    def alarm(self) -> None:
        self.child.send_signal(signal.SIGALRM)

    def stop(self) -> None:
        self._finalizer()

    def explain_death(self, last_words: bytes, timeout: float) -> str:
        return explain_death(last_words, self.child.returncode, timeout)


class Debuggee(Process):
    """See anytile/_debug/inferior.py. It serves other workers too, so it is left, not killed."""

    def __init__(self) -> None:
        channel = socket.socket(socket.AF_UNIX)
        try:
            channel.connect(f"\0{os.environ[DEBUG_VARIABLE]}")
            self._pid = wire.own_peer(channel)
        except OSError:
            channel.close()
            raise DeviceUnavailable(
                f"{DEBUG_VARIABLE} is set, but `anytile debug` is not running; unset it"
            ) from None
        with contextlib.ExitStack() as theirs, _control_file() as control:
            (stdout, their_stdout), (stderr, their_stderr) = os.pipe(), os.pipe()
            self._finalizer = weakref.finalize(self, _leave, channel, stdout, stderr)
            for descriptor in (their_stdout, their_stderr):
                theirs.callback(os.close, descriptor)
            surroundings = Path.cwd(), dict(os.environ), sys.path
            wire.send(channel, pickle.dumps(surroundings), [control, their_stdout, their_stderr])
            super().__init__(channel, control, stdout, stderr)

    def alive(self) -> bool:
        hangups = select.poll()
        hangups.register(self.channel, select.POLLRDHUP)
        return not hangups.poll(0)

    def alarm(self) -> None:
        os.kill(self._pid, signal.SIGALRM)

    def stop(self) -> None:
        self._finalizer()

    def explain_death(self, last_words: bytes, timeout: float) -> str:
        if any(last_words):
            return explain_death(last_words, None, timeout)
        time.sleep(_LAST_WORDS_SECONDS)  # gdb has killed it, and so this process will go too
        return "the debugger ended the process that runs the kernel"

    def clock(self) -> float:
        """Its CPU time, which stands still at a breakpoint."""
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{self._pid}/stat").read_bytes().rpartition(b")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        return 0.0


@contextlib.contextmanager
def _control_file() -> Iterator[int]:
    with os.fdopen(os.memfd_create("anytile-control"), "rb") as control:
        os.ftruncate(control.fileno(), wire.CONTROL_BYTES)
        yield control.fileno()


def _leave(channel: socket.socket, *pipes: int) -> None:
    channel.close()
    for pipe in pipes:
        os.close(pipe)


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
