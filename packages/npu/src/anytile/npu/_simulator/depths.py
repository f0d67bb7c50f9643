"""Tells core's search which depths a design has, and spells what it finds as IRON would."""

import dataclasses
from collections.abc import Callable, Mapping

from anytile.backend.sim import Resizing, legal_depths
from anytile.npu._design import layout
from anytile.npu._design.check import shortage
from anytile.npu._design.netlist import Fifo
from anytile.npu._simulator.image import Image
from anytile.npu._simulator.lower import Lowered

_TRIAL_BYTES = 64 << 20
"""The most that one pool takes in a trial, far beyond any tile."""
_TRIAL_OBJECTS = 8192
"""The most that all pools have together, since each object has guard pages of its own."""

Depths = Mapping[str, int]


def resizing(lowered: Lowered, job: Callable[[Image], Callable[[], object]]) -> Resizing:
    """Each pool has a depth of its own, since a list can set every end of a FIFO apart."""
    pools = {f"{pool.owner.fifo.name}[{pool.owner.index}]": pool for pool in lowered.pools}

    def choices(pool: layout.Pool) -> list[int]:
        """The depth that it has, which the compiler may have cut, then those that a user would write."""
        if pool.owner.fifo.initial and pool.owner.produces:
            return [pool.depth]  # one more object would need one more initial value
        first = max(pool.depth + 1, pool.owner.declared_depth)
        most = max(min(_TRIAL_BYTES // pool.owner.type.nbytes, _TRIAL_OBJECTS // len(pools)), first)
        return [pool.depth, *(depth for depth in legal_depths(first) if depth <= most)]

    def deepened(depths: Depths) -> list[layout.Pool]:
        return [dataclasses.replace(pool, depth=depths[name]) for name, pool in pools.items()]

    def build(depths: Depths) -> Callable[[], object]:
        return job(lowered.make_image(deepened(depths)))

    def spell(depths: Depths) -> dict[str, int | list[int]]:
        real = {pool: depths.get(name, pool.depth) for name, pool in pools.items()}
        grown = dict.fromkeys(pool.owner.fifo for pool, depth in real.items() if depth > pool.depth)
        return {
            fifo.name: _spelling(
                fifo, {pool: depth for pool, depth in real.items() if pool.owner.fifo is fifo}
            )
            for fifo in grown
        }

    def misfit(depths: Depths) -> str | None:
        return shortage(lowered.design, deepened(depths))

    legal = {name: choices(pool) for name, pool in pools.items()}
    return Resizing(legal, build, spell, misfit, push="release", pop="release")


def _spelling(fifo: Fifo, real: Mapping[layout.Pool, int]) -> int | list[int]:
    """One number where that gives these depths; otherwise the producer's, then each consumer's."""
    single = max(real.values())
    honoured = all(
        pool.shared or layout.real_depth(pool.owner, single) == depth for pool, depth in real.items()
    )
    if honoured and single >= max(end.declared_depth for end in fifo.ends):
        return single
    listed = [end.declared_depth for end in fifo.ends]
    for pool, depth in real.items():
        listed[pool.owner.index] = max(depth, listed[pool.owner.index])
    if len(set(listed)) == 1:
        # IRON prints equal depths as one number, which the compiler would cut. An end with no pool is free.
        owners = {pool.owner for pool in real}
        listed[next((end.index for end in fifo.ends if end not in owners), 0)] += 1
    return listed
