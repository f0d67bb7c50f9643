"""A process that runs kernels, so that a crash, a time-out or Ctrl-C has something to stop."""

import contextlib
import os
import pickle
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from anytile._jit.cache import restore
from anytile._jit.locks import no_fork
from anytile._options import is_debugging
from anytile._sim import wire
from anytile._sim.process import Child, Debuggee, Process

Result = TypeVar("Result")


class Worker:
    """Starts on first use, and again after a crash or in a forked child. Calls from threads take turns."""

    def __init__(
        self,
        timeout: float,
        *,
        checks_all: bool = False,
        keeps_buffers: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`checks_all` is what the engine's variable of that name holds in the process.

        `keeps_buffers` leaves them mapped between calls. It is for kernels that never get their addresses.
        """
        self.timeout, self.checks_all, self._keeps_buffers = timeout, checks_all, keeps_buffers
        self._environment = dict(environment or {})
        self.lock = threading.RLock()
        self._process: Process | None = None
        self._is_debugged = is_debugging() and not environment
        self._for_trials: Worker | None = None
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
                    self._process = Debuggee() if self._is_debugged else spare or Child(self._environment)

    def call(
        self, function: Callable[..., Result], *args: Any, silent: bool = False, timeout: float | None = None
    ) -> Result:
        """Return `function(*args)`, run in the worker, or raise what it raised.

        All three are pickled, but for `SharedMemory`, which is mapped. What the worker prints goes to
        `sys.stdout` and `sys.stderr`. A `silent` call prints nothing and changes no shared memory. Raises
        `KernelFault` if the worker dies, or goes `timeout` seconds without calling `progress()`.
        """
        if silent and self._is_debugged:  # a copy of a run must not stop at breakpoints
            self._for_trials = self._for_trials or Worker(self.timeout, checks_all=self.checks_all)
            self._for_trials._is_debugged = False
            return self._for_trials.call(function, *args, silent=True, timeout=timeout)
        payload, descriptors = wire.pack(
            (function, args, self.checks_all), private=silent, keeps_all=self._keeps_buffers
        )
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
            if self._for_trials:
                self._for_trials.close()

    def forget_parents_process(self) -> None:
        self.lock = threading.RLock()
        self.close()


_Setting = frozenset[tuple[str, str]]
_workers: weakref.WeakSet[Worker] = weakref.WeakSet()
_spares: dict[_Setting, Child] = {}


def _setting(environment: Mapping[str, str]) -> _Setting:
    return frozenset({**os.environ, **environment}.items())


@contextlib.contextmanager
def prestarted() -> Iterator[None]:
    """Boot a process during slow imports, for the first `Worker` that wants the same environment."""
    if not is_debugging():
        _spares[_setting({})] = Child({})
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
