"""Turns a program into a launch, and says how its circular buffers could be deepened."""

import dataclasses
import os
import pickle
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from anytile import DeadlockError, KernelFault, Report, ResourceError
from anytile.backend import Storage
from anytile.backend.sim import Resizing, Worker, check_schedule_seed, legal_depths, simulate
from anytile.tenstorrent import _native
from anytile.tenstorrent._allocator import Allocator
from anytile.tenstorrent._models import Core, Model
from anytile.tenstorrent._pages import Pages
from anytile.tenstorrent._placement import misfit, place
from anytile.tenstorrent._program import FIDELITIES, CircularBufferSpec, KernelSpec, in_metalium
from anytile.tenstorrent._runtime import Memory, RawRegion, Region
from anytile.tenstorrent._simulator.compiler import compile_kernels, counts_scalar_work
from anytile.tenstorrent._simulator.launch import (
    CircularBuffer,
    Kernel,
    Launch,
    Relaunch,
    Semaphore,
    joined_pages,
)
from anytile.tenstorrent._simulator.predictions import card_model
from anytile.tenstorrent._simulator.scalar_cost import unseen_cost
from anytile.tenstorrent.metal import Program

_WORD = 4
# A copy of a deadlocked run this deep shows where its buffers could wrap round. Most counts divide it.
_SURVEY_DEPTH = 1680
_VERBS = {"push": "cb_push_back", "pop": "cb_pop_front"}
_THREAD_RULES = (
    "Check the compute kernel's thread guards: only TRISC_UNPACK waits and pops, only TRISC_MATH acquires "
    "and commits Dst, and only TRISC_PACK reserves, pushes and releases it. On another thread such a call "
    "does nothing."
)
# Watching every access would slow a long launch by half or more, and most mistakes show in its first pages.
_ACCESSES_WATCHED = 4096
_ALL_ACCESSES = 2**64 - 1


class _Prepared(NamedTuple):
    libraries: Sequence[str]
    untimed: bytes
    timed: bytes


class Simulator:
    """Implements `Runtime`."""

    def __init__(self, model: Model, timeout: float, schedule_seed: int | None, checks_all: bool) -> None:
        self.model = model
        self._seed = check_schedule_seed(schedule_seed)
        self._worker = Worker(timeout, checks_all=checks_all, keeps_buffers=True)
        self._prepared = weakref.WeakKeyDictionary[Program, _Prepared]()
        self._numbers = {core: number for number, core in enumerate(model.cores)}
        self.allocators: Mapping[Memory, Allocator] = {
            "dram": Allocator(model, "dram", model.dram_base, model.dram_bank_size, model.dram_banks),
            "l1": Allocator(model, "l1", model.l1_base, model.l1_size, len(model.cores)),
        }

    def allocate(self, pages: int, page_size: int, memory: Memory) -> int:
        return self.allocators[memory].allocate(Pages(pages, page_size, memory))

    def free(self, address: int, memory: Memory) -> None:
        self.allocators[memory].free(address)

    def run(self, program: Program, regions: Sequence[Region], *, profile: bool = False) -> Report | None:
        self._worker.start()
        launch = self._prepare(program, compile_kernels(program, self.model), _ACCESSES_WATCHED)
        return _with_unseen_costs(self._run(program, launch, regions, profile), program, launch)

    def run_built(
        self,
        program: Program,
        libraries: Sequence[Sequence[Path]],
        regions: Sequence[Region | RawRegion],
        *,
        profile: bool,
    ) -> Report | None:
        launch = self._prepare(program, libraries)
        return _with_unseen_costs(self._run(program, launch, regions, profile), program, launch)

    def _prepare(self, program: Program, libraries: Sequence[Sequence[Path]], watched: int = 0) -> Launch:
        """It has no regions yet."""
        _check_argument_space(program._kernels, self.model)
        return Launch(
            self.model,
            (),
            self._circular_buffers(program._circular_buffers, self.model.l1_base),
            [Semaphore(self._numbered(each.cores), each.id, each.initial) for each in program._semaphores],
            list(map(self._kernel, program._kernels, _actor_names(program._kernels), libraries)),
            timed=False,
            accesses_to_watch=_ALL_ACCESSES if self._worker.checks_all else watched,
        )

    def _run(
        self, program: Program, launch: Launch, regions: Sequence[Region | RawRegion], profile: bool
    ) -> Report | None:
        regions = [
            each
            if isinstance(each, RawRegion) or each.writable
            else dataclasses.replace(each, storage=each.storage.read_only())
            for each in regions
        ]
        launch = dataclasses.replace(launch, regions=regions, timed=profile)
        return self._simulate(program, launch, lambda: launch, profile)

    def _simulate(
        self, program: Program, job: Launch | Relaunch, whole: Callable[[], Launch], profile: bool
    ) -> Report | None:
        try:
            report = simulate(
                self._worker,
                job,
                profile=profile,
                schedule_seed=self._seed,
                resizing=lambda: self._resizing(
                    program._circular_buffers, dataclasses.replace(whole(), timed=False, accesses_to_watch=0)
                ),
            )
        except DeadlockError as error:
            if any(len(each.libraries) > 1 for each in whole().kernels) and _may_be_guards(str(error)):
                raise DeadlockError(f"{error}\n{_THREAD_RULES}", error.depths) from None
            raise
        return report and dataclasses.replace(
            report, memory=_memory_use(program, whole()), card=card_model(self.model)
        )

    def run_on(
        self,
        program: Program,
        buffers: Mapping[Storage, Region],
        common_args: Callable[[Mapping[Storage, int]], tuple[int, ...]],
        *,
        profile: bool,
    ) -> Report | None:
        words = common_args({storage: region.address for storage, region in buffers.items()})
        prepared = self._prepared.get(program)
        if not prepared or not all(os.access(each, os.F_OK) for each in prepared.libraries):
            self._worker.start()
            _check_argument_space(
                [dataclasses.replace(each, common_args=words) for each in program._kernels], self.model
            )
            libraries = compile_kernels(program, self.model, is_users=False)
            launch = self._prepare(program, libraries)
            prepared = self._prepared[program] = _Prepared(
                [str(each) for builds in libraries for each in builds],
                pickle.dumps(launch),
                pickle.dumps(dataclasses.replace(launch, timed=True)),
            )
        places = [
            (x.address, x.page_size, x.storage if x.writable else x.storage.read_only(), x.nbytes, x.writable)
            for x in buffers.values()
        ]
        job = Relaunch(prepared.timed if profile else prepared.untimed, places, words)
        return self._simulate(program, job, job.whole, profile)

    def close(self) -> None:
        self._worker.close()

    def _numbered(self, cores: Sequence[Core]) -> list[int]:
        return [self._numbers[core] for core in cores]

    def _circular_buffers(self, specs: Sequence[CircularBufferSpec], base: int) -> list[CircularBuffer]:
        return [
            CircularBuffer(
                self._numbered(spec.cores),
                [
                    (n, size, in_metalium(format)[1], *tile)
                    for n, (size, format, tile) in spec.layouts.items()
                ],
                address,
                spec.size,
                spec.on_buffer,
            )
            for spec, address in zip(specs, place(specs, self.model, base), strict=True)
        ]

    def _kernel(self, spec: KernelSpec, actor: str, libraries: Sequence[Path]) -> Kernel:
        config = spec.compute
        direct = sum(1 << index for index in config.unpack_to_dst)
        phases = FIDELITIES.index(config.fidelity) + 1
        compute = config.fp32_dst, config.dst_full_sync, phases, direct, config.precise_bfp8
        args = [spec.args[core] for core in spec.cores]
        cores = self._numbered(spec.cores)
        return Kernel(
            actor, libraries, cores, args, spec.common_args, compute if spec.role == "compute" else None
        )

    def _resizing(self, specs: Sequence[CircularBufferSpec], launch: Launch) -> Resizing:
        """One depth serves an index on every core that has it; where it is declared deeper, it stays so."""
        fixed = [spec for spec in specs if spec.address is not None]
        specs = [spec for spec in specs if spec.address is None]

        def deepened(depths: Mapping[str, int]) -> list[CircularBufferSpec]:
            return [
                dataclasses.replace(spec, pages=max(spec.pages, depths[_channel(spec.indices[0])]))
                for spec in specs
            ]

        def why_not(depths: Mapping[str, int]) -> str | None:
            return misfit(deepened(depths), self.model, launch.regions)

        def build(depths: Mapping[str, int]) -> Launch:
            base = _native.OVERFLOW_BASE if why_not(depths) else self.model.l1_base
            buffers = self._circular_buffers([*deepened(depths), *fixed], base)
            if any(each.address + each.size > base + _native.OVERFLOW_SIZE for each in buffers):
                raise ResourceError("the simulator cannot hold circular buffers this deep")
            return dataclasses.replace(launch, circular_buffers=buffers)

        def spell(depths: Mapping[str, int]) -> dict[str, int]:
            grown = [(spec, depths.get(_channel(spec.indices[0]), 0)) for spec in specs]
            return {
                _channel(index): depth * spec.page_size // layout.size
                for spec, depth in grown
                if depth > spec.pages
                for index, layout in spec.layouts.items()
            }

        if not specs:
            return Resizing({}, build, spell, why_not, **_VERBS)
        declared = {_channel(spec.indices[0]): spec.pages for spec in sorted(specs, key=lambda s: -s.pages)}
        try:
            deep = build(dict.fromkeys(declared, _SURVEY_DEPTH))
            joined = self._worker.call(joined_pages, deep, self._seed, silent=True)
        except (KernelFault, ResourceError):
            joined = self._worker.call(joined_pages, launch, self._seed, silent=True)
        choices = {}
        for spec in specs:
            first, *deeper = legal_depths(declared[name := _channel(spec.indices[0])])
            streams = [joined[index] for index in spec.indices]
            choices[name] = [first, *(n for n in deeper if not any(any(each[n::n]) for each in streams))]
        return Resizing(choices, build, spell, why_not, **_VERBS)


def _with_unseen_costs(report: Report | None, program: Program, launch: Launch) -> Report | None:
    if not report:
        return None
    built = zip(program._kernels, launch.kernels, strict=True)
    notes = (unseen_cost(spec, all(map(counts_scalar_work, each.libraries))) for spec, each in built)
    return dataclasses.replace(report, notes=(*report.notes, *filter(None, dict.fromkeys(notes))))


def _memory_use(program: Program, launch: Launch) -> dict[Core, dict[str, int]]:
    """An L1 buffer takes its addresses on every core, even one that has none of its pages."""
    model = launch.model
    in_l1 = [each for each in launch.regions if each.memory == "l1"]
    shared = {"firmware": model.l1_base}
    if in_l1:
        shared["L1 buffers"] = sum(_bytes_in_a_bank(each, model) for each in in_l1)
    use = {core: dict(shared) for kernel in program._kernels for core in kernel.cores}
    for spec in program._circular_buffers:
        for core in () if spec.on_buffer else use.keys() & spec.cores:
            use[core][_channel(spec.indices[0])] = spec.size
    return use


def _bytes_in_a_bank(region: Region | RawRegion, model: Model) -> int:
    if isinstance(region, RawRegion):
        return region.end - region.address
    return Pages(region.pages, region.page_size, region.memory, region.sharding).bytes_in_a_bank(model)


def _may_be_guards(deadlock: str) -> bool:
    """A thread that skips a call ends early, leaves its partners waiting, or never touches a buffer."""
    causes = deadlock.partition("Stuck behind them")[0]
    return any(sign in causes for sign in ("has finished", "shares with unpack", "in Dst", "nothing has"))


def _channel(index: int) -> str:
    return f"cb{index}"


def _actor_names(kernels: Sequence[KernelSpec]) -> list[str]:
    """A kernel is known by its role, with a number if another source has that role too."""
    names: dict[tuple[str, str, int | None], str] = {}
    counts: Counter[str] = Counter()
    for kernel in kernels:
        if (key := (kernel.role, kernel.name, kernel.processor)) not in names:
            counts[kernel.role] += 1
            names[key] = kernel.role + (f"_{counts[kernel.role]}" if counts[kernel.role] > 1 else "")
    return [names[kernel.role, kernel.name, kernel.processor] for kernel in kernels]


def _check_argument_space(kernels: Sequence[KernelSpec], model: Model) -> None:
    limit = (model.l1_base - _native.ARGUMENTS_BASE) // _WORD
    if sum(len(kernel.common_args) + max(map(len, kernel.args.values())) for kernel in kernels) <= limit:
        return
    totals: Counter[Core] = Counter()
    for kernel in kernels:
        totals.update({core: len(args) + len(kernel.common_args) for core, args in kernel.args.items()})
    for core, total in totals.most_common(1):
        if total > limit:
            raise ResourceError(
                f"run: the simulator has room for {limit:,} run-time arguments on a core, and the kernels of "
                f"core {core} have {total:,}; pass some in a buffer"
            )
