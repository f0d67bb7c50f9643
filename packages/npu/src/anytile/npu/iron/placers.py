"""The placers of IRON before April 2026. What a placer leaves open, anytile's own places."""

import abc
from collections import Counter
from collections.abc import Sequence

from anytile import ResourceError
from anytile.npu.iron._arguments import whole_number
from anytile.npu.iron.dataflow import ObjectFifoHandle
from anytile.npu.iron.device import Device
from anytile.npu.iron.runtime import Runtime
from anytile.npu.iron.worker import Worker

__all__ = ["NullPlacer", "Placer", "SequentialPlacer"]


class Placer(abc.ABC):
    @abc.abstractmethod
    def make_placement(
        self, device: Device, rt: Runtime, workers: Sequence[Worker], object_fifos: Sequence[ObjectFifoHandle]
    ) -> None:
        """Call `place(tile)` on Workers and on the endpoints of FIFOs."""


class NullPlacer(Placer):
    """For a design that names all its tiles."""

    def make_placement(
        self, device: Device, rt: Runtime, workers: Sequence[Worker], object_fifos: Sequence[ObjectFifoHandle]
    ) -> None:
        return


class SequentialPlacer(Placer):
    """Gives Workers the free cores in order, column by column from the bottom."""

    def __init__(self, cores_per_col: int | None = None) -> None:
        self.cores_per_col = cores_per_col and whole_number(cores_per_col, "SequentialPlacer: cores_per_col")

    def make_placement(
        self, device: Device, rt: Runtime, workers: Sequence[Worker], object_fifos: Sequence[ObjectFifoHandle]
    ) -> None:
        cores, taken = device.get_compute_tiles(), {worker.tile for worker in workers}
        free = [core for core in cores if core not in taken]
        used = Counter[int | None]()
        for worker in (worker for worker in workers if worker.tile._place is None):
            col, row = worker.tile.col, worker.tile.row
            roomy = [core for core in free if used[core.col] < (self.cores_per_col or device.rows)]
            core = next((c for c in roomy if col in (None, c.col) and row in (None, c.row)), None)
            if core is None:
                limit = (
                    f", of which the placer takes {self.cores_per_col} a column" if self.cores_per_col else ""
                )
                raise ResourceError(
                    f"{worker._site}: this Worker has no core: the design needs {len(workers)} cores, "
                    f"and {device.resolve()} has {len(cores)}{limit}"
                )
            worker.tile.col, worker.tile.row = core.col, core.row
            free.remove(core)
            used[core.col] += 1
