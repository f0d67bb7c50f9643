"""Says what is going on, each time that compiling has kept the user waiting for two more seconds."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

_PATIENCE = 2.0
_PAUSE = 1.0  # steps closer together than this are one wait

_wait_began = 0.0
_last_step_ended = -_PAUSE


@contextlib.contextmanager
def activity(doing: str) -> Iterator[None]:
    """Log `doing`, as in "compiling exp", to the `anytile` logger if the wait gets long."""
    global _wait_began, _last_step_ended
    now = time.monotonic()
    if now - _last_step_ended > _PAUSE:
        _wait_began = now
    delay = max(0.0, _wait_began + _PATIENCE - now)
    notice = threading.Timer(delay, _announce, [doing])
    notice.daemon = True
    notice.start()
    try:
        yield
    finally:
        notice.cancel()
        _last_step_ended = time.monotonic()


def _announce(doing: str) -> None:
    global _wait_began
    _wait_began = time.monotonic()
    logging.getLogger("anytile").warning("anytile: %s ...", doing)
