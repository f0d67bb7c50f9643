"""Where a program's circular buffers go in L1, and whether a chip would take the program at all."""

from collections.abc import Sequence

from anytile import ResourceError
from anytile.tenstorrent._layout import round_up
from anytile.tenstorrent._models import MAX_CIRCULAR_BUFFER_PAGES, Core, Model
from anytile.tenstorrent._program import CircularBufferSpec, KernelSpec, SemaphoreSpec
from anytile.tenstorrent._runtime import RawRegion, Region
from anytile.tenstorrent.metal import Program


def place(buffers: Sequence[CircularBufferSpec], model: Model, base: int) -> list[int]:
    """Each buffer has one address on all its cores: the first that is free on every one of them."""
    ends: dict[tuple[Core, ...], int] = {}
    addresses = []
    for buffer in buffers:
        if buffer.address is not None:
            addresses.append(buffer.address)
            continue
        own = buffer.cores
        below = (end for cores, end in ends.items() if cores == own or not set(own).isdisjoint(cores))
        addresses.append(address := round_up(max(below, default=base), model.dram_alignment))
        ends[own] = address + buffer.size
    return addresses


def misfit(
    buffers: Sequence[CircularBufferSpec], model: Model, regions: Sequence[Region | RawRegion]
) -> str | None:
    """Why L1 cannot hold the circular buffers beside the L1 buffers among `regions`, if it cannot."""
    if not (buffers := [buffer for buffer in buffers if buffer.address is None]):
        return None
    limit = min((region.address for region in regions if region.memory == "l1"), default=model.l1_size)
    ends = [
        address + buffer.size
        for address, buffer in zip(place(buffers, model, model.l1_base), buffers, strict=True)
    ]
    if max(ends) <= limit:
        return None
    core = buffers[ends.index(max(ends))].cores[0]
    sizes = ", ".join(f"cb{buffer.indices[0]} {buffer.size:,}" for buffer in buffers if core in buffer.cores)
    others = "the firmware" if limit == model.l1_size else "the firmware and L1 buffers"
    return (
        f"the circular buffers of core {core} take {max(ends) - model.l1_base:,} bytes ({sizes}), and its "
        f"{model.l1_size:,} bytes of L1 have {limit - model.l1_base:,} left by {others}"
    )


def off_grid(core: Core, model: Model) -> str | None:
    columns, rows = model.grid
    if 0 <= core[0] < columns and 0 <= core[1] < rows:
        return None
    return (
        f"core {core} is outside the {columns} x {rows} compute grid of tenstorrent:{model.name}; "
        f"logical cores run from (0, 0) to {(columns - 1, rows - 1)}"
    )


def check_program(program: Program, model: Model, regions: Sequence[Region]) -> None:
    parts: list[tuple[str, CircularBufferSpec | SemaphoreSpec | KernelSpec]] = [
        *(("circular_buffer", buffer) for buffer in program._circular_buffers),
        *(("semaphore", semaphore) for semaphore in program._semaphores),
        *((kernel.role, kernel) for kernel in program._kernels),
    ]
    for what, part in parts:
        for core in part.cores:
            if reason := off_grid(core, model):
                raise ResourceError(f"{what}: {reason} ({part.origin})")
    for buffer in program._circular_buffers:
        if (index := max(buffer.indices)) >= model.circular_buffers:
            raise ResourceError(
                f"circular_buffer: a core of tenstorrent:{model.name} has {model.circular_buffers} circular "
                f"buffers, so an index is at most {model.circular_buffers - 1}, got {index} ({buffer.origin})"
            )
        pages = max(buffer.size // layout.size for layout in buffer.layouts.values())
        if pages > MAX_CIRCULAR_BUFFER_PAGES:
            raise ResourceError(
                f"circular_buffer: Metalium counts pages in 16 bits, so a buffer has at most "
                f"{MAX_CIRCULAR_BUFFER_PAGES:,}, got {pages:,}; use larger pages ({buffer.origin})"
            )
    for kernel in program._kernels:
        if (index := max(kernel.compute.unpack_to_dst, default=0)) >= model.circular_buffers:
            raise ValueError(
                f"compute: unpack_to_dst lists circular buffer indices, which are below "
                f"{model.circular_buffers}, got {index} ({kernel.origin})"
            )
    if reason := misfit(program._circular_buffers, model, regions):
        largest = max(program._circular_buffers, key=lambda buffer: buffer.size)
        raise ResourceError(f"circular_buffer: {reason}; use fewer or smaller pages ({largest.origin})")
    if not program._kernels:
        raise ValueError(
            "run: the program has no kernels, which ttnn refuses; add a reader, writer or compute"
        )
    busy = {core for kernel in program._kernels for core in kernel.cores}
    for buffer in program._circular_buffers:
        if busy.isdisjoint(buffer.cores):
            raise ValueError(
                f"circular_buffer: no core that has cb{buffer.indices[0]} runs a kernel, which crashes "
                f"ttnn on a card; leave it out, or give core {buffer.cores[0]} a kernel, even an empty one "
                f"({buffer.origin})"
            )
