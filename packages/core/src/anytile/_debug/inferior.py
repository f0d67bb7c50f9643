"""The one process that gdb runs. It starts the user's command, and is the worker of each device that opens.

So gdb follows no forks, however deep in `make` or a C++ host the simulator lies, and `run`, `step` and an
editor work as on any program. After a crash the process replaces itself, which keeps gdb and the command.
"""

import contextlib
import ctypes
import os
import pickle
import secrets
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from anytile import _native
from anytile._backend.memory import Memory
from anytile._options import DEBUG_VARIABLE
from anytile._sim import wire
from anytile._sim.deadlock import describe_waits, first_suspect
from anytile._sim.outcome import Outcome
from anytile._sim.serve import answer
from anytile._sim.session import exchange_held

_RESTARTED = "--restarted"
_PR_SET_PDEATHSIG = 1
_NOT_FOUND, _SIGNALLED = 127, 128  # a shell's statuses
_TICK_SECONDS = 0.05


class _Client:
    """One `Worker`, in the command or in one of its children."""

    def __init__(self, channel: socket.socket) -> None:
        wire.own_peer(channel)
        payload, (control, *self._outputs) = wire.receive(channel)
        self._channel = channel
        self._folder, self._environment, self._path = pickle.loads(payload)
        self._control = Memory.of(_native.map_file(control, 0, wire.CONTROL_BYTES))
        self._session: _native.Session | None = None
        os.close(control)
        for descriptor in self._outputs:
            os.set_inheritable(descriptor, False)

    def fileno(self) -> int:
        return self._channel.fileno()

    def serve(self) -> None:
        request = wire.receive(self._channel)
        with self._as_its_own_process():
            reply = answer(*request)
        wire.send(self._channel, reply)

    def close(self) -> None:
        with self._as_its_own_process():
            exchange_held(None)
        self._channel.close()
        for descriptor in self._outputs:
            os.close(descriptor)

    @contextlib.contextmanager
    def _as_its_own_process(self) -> Iterator[None]:
        _native.report_to(self._control.address, self._control.nbytes)
        for standard, descriptor in enumerate(self._outputs, 1):
            os.dup2(descriptor, standard)
        with contextlib.suppress(OSError):  # its folder may be gone by now
            os.chdir(self._folder)
        os.environ.update(self._environment)
        sys.path[:] = self._path
        exchange_held(self._session)
        self._session = None
        try:
            yield
        finally:
            self._session = exchange_held(None)


def _start(command: Sequence[str]) -> tuple[socket.socket, int]:
    name = f"anytile-debug-{secrets.token_hex(16)}"
    listener = socket.create_server(f"\0{name}", family=socket.AF_UNIX)

    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is gdb's
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    try:
        child = subprocess.Popen(command, env=os.environ | {DEBUG_VARIABLE: name}, preexec_fn=prepare)
    except OSError as error:
        print(f"Error: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(_NOT_FOUND)
    child.returncode = 0  # `_serve` reaps it, perhaps after a restart
    listener.set_inheritable(True)
    return listener, child.pid


def _choose_stop(records: tuple[Any, ...]) -> tuple[int | None, bytes]:
    outcome = Outcome.of(False, records)
    if outcome.fault:
        return outcome.fault.actor, outcome.describe_fault().encode(errors="replace")
    return first_suspect(outcome), describe_waits(outcome).encode(errors="replace")


def _serve(listener: socket.socket, command: int) -> NoReturn:
    restart = [sys.executable, "-P", "-m", __spec__.name, _RESTARTED, str(listener.fileno()), str(command)]
    _native.supervise_for_debugger(list(map(os.fsencode, restart)), _choose_stop)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # a restart from a signal handler leaves them blocked
    clients: list[_Client] = []
    has_served = False
    while not (ended := os.waitpid(command, os.WNOHANG))[0]:
        ready = select.select(
            [each.fileno() for each in clients] + [listener.fileno()], [], [], _TICK_SECONDS
        )[0]
        for client in [each for each in clients if each.fileno() in ready]:
            try:
                client.serve()
            except (EOFError, ConnectionError):
                clients.remove(client)
                client.close()
        if listener.fileno() in ready:
            if has_served and not clients:  # a new worker has none of a kernel's static data
                os.execv(restart[0], restart)
            with contextlib.suppress(EOFError, OSError):
                clients.append(_Client(listener.accept()[0]))
                has_served = True
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else _SIGNALLED - status)


if __name__ == "__main__":
    if sys.argv[1] == _RESTARTED:
        _serve(socket.socket(fileno=int(sys.argv[2])), int(sys.argv[3]))
    _serve(*_start(sys.argv[1:]))
