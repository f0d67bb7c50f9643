"""Drives dataflow.cpp. The worker process imports this file too, so it is on pytest's `pythonpath`."""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

from anytile import _jit, _sim

END, RESERVE, PUSH, WAIT, POP, WORK, REPEAT, SIGNAL, AWAIT, POLL, TRANSFER, MISBEHAVE, PRINT, STORE = range(
    14
)
READ, WRITE, COPY, ZONE, EVENT = range(14, 19)
SEGFAULT, ABORT, RECURSE, SPIN, WRITE_AT, EXIT, BREAK_RULE = range(7)

SOURCE = Path(__file__).with_suffix(".cpp").read_text()
DECLARATIONS = """
void open_library(const char*);
void begin(uintptr_t);
uintptr_t configure_relay(void);
void enter(uintptr_t);
void add_channel(const char*, int);
void add_actor(const char*, const char*, int, const int*, int);
"""


@functools.cache
def library():
    flags, link = _jit.SIMULATOR_FLAGS, _jit.engine_link_flags()
    return _jit.compile_library({"dataflow.cpp": SOURCE}, name="dataflow", flags=flags, link_flags=link)


@functools.cache
def loaded(path):
    return _jit.load_library(path, DECLARATIONS)


def send(channel, items=1):
    return [(RESERVE, channel, items), (PUSH, channel, items)]


def take(channel, items=1):
    return [(WAIT, channel, items), (POP, channel, items)]


@dataclass(frozen=True)
class Program:
    """`actors` holds names and scripts. An instruction names a channel of `depths` by its name."""

    depths: dict
    actors: list
    memory: object = None
    path: Path = field(default_factory=library)

    def __call__(self):
        native, path = loaded(self.path), bytes(self.path)
        native.open_library(path)
        native.begin(self.memory.address if self.memory else 0)
        for name, depth in self.depths.items():
            native.add_channel(name.encode(), depth)
        index = {name: position for position, name in enumerate(self.depths)}
        for col, (name, script) in enumerate(self.actors):
            words = [index.get(word, word) for step in [*script, (END,)] for word in (*step, 0, 0)[:3]]
            native.add_actor(path, name.encode(), col, words, len(words))
        return self

    def with_depths(self, depths):
        return replace(self, depths=self.depths | dict(depths))

    def run(self, worker, *, search=True, seed=None, profile=True, misfit=lambda depths: None):
        def resizing():
            choices = {name: _sim.legal_depths(depth) for name, depth in self.depths.items()}
            return _sim.Resizing(choices, self.with_depths, misfit=misfit)

        return _sim.simulate(
            worker, self, profile=profile, schedule_seed=seed, resizing=resizing if search else None
        )


def configure_relay(path):
    loaded(path).open_library(bytes(path))
    return loaded(path).configure_relay()


def host(path, script, world):
    """A launch of a relay's session. The channels are 0, into it, and 1."""
    words = [word for step in [*script, (END,)] for word in (*step, 0, 0)[:3]]
    loaded(path).enter(world)
    loaded(path).add_actor(bytes(path), b"host", 0, words, len(words))
