"""The worker process's main loop."""

import os
import pickle
import socket
import sys
import traceback

from anytile import _native
from anytile._backend.memory import Memory
from anytile._sim import wire


def serve(channel_descriptor: int, control_descriptor: int, parent: int) -> None:
    channel = socket.socket(fileno=channel_descriptor)
    channel.set_inheritable(False)
    control = Memory.of(_native.map_file(control_descriptor, 0, wire.CONTROL_BYTES))
    _native.report_to(control.address, control.nbytes)
    _native.supervise(parent)
    try:
        while True:
            wire.send(channel, answer(*wire.receive(channel)))
    except (EOFError, ConnectionError):
        os._exit(0)


def answer(payload: bytearray, descriptors: list[int]) -> bytes:
    try:
        function, args, checks_all = wire.unpack(payload, descriptors)
        _native.set_checks_all(checks_all)
        _native.progress()  # the time-out starts here, after any imports
        return pickle.dumps((function(*args), None))
    except Exception as error:
        if isinstance(error, ArithmeticError | AssertionError | AttributeError | LookupError | NameError):
            error.add_note(f"In the worker process:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))
    finally:
        sys.stdout.flush()
