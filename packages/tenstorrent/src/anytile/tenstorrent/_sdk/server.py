"""The process that simulates the card for one C++ host, or for one ttnn. See cpp/metalium/connection.cpp.

A request is a line of JSON, with a method, its arguments and the count of the bytes that follow. An answer is
a status and a length, then 32-bit numbers and bytes, or a message.
"""

import contextlib
import json
import os
import select
import signal
import socket
import struct
import sys
import threading
import warnings
from typing import Any

from anytile import AnytileError, DeadlockError, KernelFault
from anytile.backend.sim import prestarted

_DESCRIPTOR = 3
_DONE, _REFUSED, _FAULTED = range(3)
_HEADER = struct.Struct("2Q")


def serve(name: str, timeout: str, schedule_seed: int | None, checks_all: bool, profile: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the host's to handle
    channel = socket.socket(fileno=_DESCRIPTOR)
    channel.set_inheritable(False)
    threading.Thread(target=_end_with_the_host, daemon=True).start()
    with prestarted(), contextlib.suppress(ConnectionError):
        from anytile.tenstorrent._sdk.card import Card
        from anytile.tenstorrent._sdk.host import Host
        from anytile.tenstorrent._sdk.spelling import in_cpp

        def show(message: Warning | str, *where: Any, **options: Any) -> None:
            print(f"warning: {in_cpp(str(message))}", file=sys.stderr)

        warnings.showwarning = show
        host: Host | Card | None = None
        requests = channel.makefile("rb")
        for line in requests:
            method, arguments, length = json.loads(line.decode(errors="surrogateescape"))
            sent = [requests.read(length)] if length else []
            try:
                host = host or (Card if method == "open_card" else Host)(
                    name, float(timeout), schedule_seed, checks_all, profile
                )
                status, answer = _DONE, getattr(host, method)(*arguments, *sent)
            except (AnytileError, OSError, TypeError, ValueError) as error:
                status = _FAULTED if isinstance(error, DeadlockError | KernelFault) else _REFUSED
                answer = f"{type(error).__name__}: {in_cpp(str(error))}".encode(errors="surrogateescape")
            answer = memoryview(b"" if answer is None else answer)
            channel.sendall(_HEADER.pack(status, answer.nbytes))
            channel.sendall(answer)


def _end_with_the_host() -> None:
    """Even in the middle of a launch. The worker follows."""
    events = select.poll()
    events.register(_DESCRIPTOR, select.POLLRDHUP)
    events.poll()
    os._exit(0)
