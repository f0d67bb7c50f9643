"""What the cycle model knows of each generation. docs/cycles.md has the source of every figure."""

from typing import NamedTuple

from anytile.backend.sim import CardModel
from anytile.npu._simulator.image import Rates
from anytile.npu._target import AIEArch

_ACCURACY = "Predictions were a median of 16% from 11 published measurements, and 34% at worst."


class Chip(NamedTuple):
    card: CardModel
    rates: Rates


CHIPS = {
    AIEArch.AIE2: Chip(
        CardModel(1e9, 16, launch_seconds=243e-6, design_change_seconds=3.4e-3, accuracy=_ACCURACY),
        Rates(stream=4, burst_bytes=256, dram=15.0, dram_each_way=9.1, run_cycles=17),
    ),
    AIEArch.AIE2p: Chip(
        CardModel(1.8e9, 32, launch_seconds=149e-6, design_change_seconds=4.9e-3, accuracy=_ACCURACY),
        Rates(stream=8, burst_bytes=512, dram=40.0, dram_each_way=29.0, run_cycles=10),
    ),
}
