"""How a buffer's pages are spread over the banks of a memory."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from anytile.tenstorrent._layout import round_up
from anytile.tenstorrent._models import Core, Model

Memory: TypeAlias = Literal["dram", "l1"]

_SHARDED_FLAG, _DRAM_FLAG = 1, 2


class Sharding(NamedTuple):
    """The pages are an array of `shape`, cut into shards that are dealt to `cores` in turn."""

    cores: tuple[Core, ...]
    """In DRAM, bank `n` is `(n, 0)`."""
    shape: tuple[int, ...]
    shard: tuple[int, ...]

    @property
    def shards(self) -> int:
        return math.prod(-(-size // step) for size, step in zip(self.shape, self.shard, strict=True))

    def banks(self, model: Model, memory: Memory) -> list[int]:
        """Their numbers. Raises `ValueError` for one that the chip lacks."""
        columns, rows = model.grid if memory == "l1" else (model.dram_banks, 1)
        for x, y in self.cores:
            if not (0 <= x < columns and 0 <= y < rows):
                raise ValueError(
                    f"buffer: a shard cannot go to {(x, y)}: the {memory.upper()} banks of "
                    f"tenstorrent:{model.name} run from (0, 0) to {(columns - 1, rows - 1)}"
                )
        return [y * columns + x for x, y in self.cores]


@dataclass(frozen=True)
class Pages:
    count: int
    size: int
    memory: Memory
    sharding: Sharding | None = None
    """None if they are interleaved."""

    def stride(self, model: Model) -> int:
        return round_up(self.size, model.alignment(self.memory))

    def bytes_in_a_bank(self, model: Model) -> int:
        """In the fullest. A buffer takes that much of every bank."""
        if sharding := self.sharding:
            depth = -(-sharding.shards // len(sharding.cores)) * math.prod(sharding.shard)
        else:
            depth = -(-self.count // model.banks(self.memory))
        return max(depth, 1) * self.stride(model)

    def accessor_args(self, model: Model) -> list[int]:
        """What a kernel's `TensorAccessorArgs` decodes."""
        flags = _DRAM_FLAG if self.memory == "dram" else 0
        if not self.sharding:
            return [flags, self.stride(model)]
        cores, shape, shard = self.sharding
        places = [x << 8 | y for x, y in (cores if self.memory == "dram" else map(model.noc_coords, cores))]
        pairs = [low | high << 16 for low, high in zip(places[::2], [*places[1::2], 0], strict=False)]
        return [flags | _SHARDED_FLAG, self.stride(model), len(shape), len(cores), *shape, *shard, *pairs]
