"""The host's end of the board's USB serial port."""

import threading
import time

import serial

from .protocol import BAUD

REPLY_SECONDS = 0.25
"""A frame takes up to 7 ms each way, and the USB bridge may hold it back for 16 more."""

_STUCK_SECONDS = 5


class CannotOpen(OSError):
    pass


class SerialPort:
    """Implements `Line`. It is open only during a launch, as a loader needs the same USB bridge."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._turn = threading.Lock()
        self._deadline = 0.0
        self._serial = serial.Serial(
            None, BAUD, timeout=REPLY_SECONDS, write_timeout=_STUCK_SECONDS, exclusive=True
        )
        self._serial.port = path

    def __enter__(self) -> None:
        self._turn.acquire()
        try:
            self._serial.open()
        except BaseException as error:
            self._turn.release()
            if not isinstance(error, OSError | ValueError):
                raise
            raise CannotOpen(
                f"cannot open {self.path} as a serial port ({error}); check that the board is plugged "
                "in, that no other program has the port, and that you are in its group (often dialout)"
            ) from None

    def __exit__(self, *exception: object) -> None:
        try:
            self._serial.close()
        finally:
            self._turn.release()

    def write(self, data: bytes) -> None:
        self._serial.write(data)
        self._deadline = time.monotonic() + REPLY_SECONDS

    def read(self) -> bytes:
        if time.monotonic() > self._deadline:  # something else may be talking without a pause
            return b""
        return bytes(self._serial.read(max(1, self._serial.in_waiting)))
