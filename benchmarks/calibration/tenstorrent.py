"""Tenstorrent's published measurements, and their replays.

The times of transfers are from github.com/tenstorrent/tt-low-level-documentation at e223778 (CC-BY-4.0). Set
ANYTILE_TT_MEASUREMENTS to a checkout of it to replay every size in its files. The rest are from reports in
github.com/tenstorrent/tt-metal: Saturating_DRAM_bandwidth, and GEMM_FLOPS at a950cbd.
"""

import csv
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import anytile as at
from anytile.tenstorrent import TenstorrentDevice
from anytile.tenstorrent._models import BLACKHOLE, MODELS
from benchmarks.calibration import tenstorrent_matmul
from benchmarks.calibration._table import Row
from benchmarks.calibration.tenstorrent_transfers import Core, Pattern, Transfers

_TRANSFERS, _REPORTS = "tt-low-level-documentation", "tt-metal"
_FOLDERS = {"wormhole": "wormhole_b0", "blackhole": "blackhole"}
_GRIDS = {"wormhole": (8, 8), "blackhole": (11, 10)}
# The Blackhole that was measured is a p100, which has a bank fewer.
_P100 = dataclasses.replace(BLACKHOLE, dram_cores=BLACKHOLE.dram_cores[:7])

_FOUR = (1, 64), (1, 2048), (64, 64), (64, 2048)
# For each file: counts and sizes, and their cycles on a Wormhole and on a Blackhole.
_FITTED = {
    "One to One Packet Sizes": (_FOUR, (295, 358, 1741, 4541), (366, 395, 1890, 2520)),
    "One from One Packet Sizes": (_FOUR, (290, 364, 1497, 4962), (368, 402, 2558, 2590)),
    "DRAM Interleaved Page Read Numbers": (_FOUR, (377, 467, 2783, 4610), (472, 538, 2912, 3004)),
    "Multi Interleaved Read Sizes": (((1, 2048), (16, 2048), (64, 2048)), (1380, 11359, 45601), ()),
    "One to All Multicast 5x5 Packet Sizes without Loopback": (
        ((1, 64), (64, 64), (64, 2048)),
        (468, 11945, 16148),
        (508, 9004, 12145),
    ),
}

# For each of a Wormhole's banks, a core to the right of it whose replies share no link with another's.
_BESIDE_THE_BANKS = (
    (0, 6), (0, 0), (0, 4), (0, 5), (4, 0), (5, 0), (4, 1), (4, 7), (4, 6), (4, 2), (4, 4), (4, 5),
)  # fmt: skip
_BYTES_A_CYCLE_BESIDE_THE_BANKS = 267

# Microseconds at HiFi4 and at HiFi2.
_MATMULS = {512: (13.5, 13.1), 1024: (46.3, 36.8), 2048: (326.5, 218.2), 4096: (2720, 1983)}


def _grid(columns: int, rows: int) -> list[Core]:
    return [(x, y) for y in range(rows) for x in range(columns)]


def _files(chip: str) -> dict[str, Transfers]:
    whole = _grid(*_GRIDS[chip])
    files = {
        "One to One Packet Sizes": Transfers(Pattern.PEER, False, 0, peers=[(1, 1)]),
        "One from One Packet Sizes": Transfers(Pattern.PEER, True, 1, peers=[(1, 1)]),
        "Loopback Packet Sizes": Transfers(Pattern.PEER, False, 0, peers=[(0, 0)]),
    }
    for verb, reads in (("Read", True), ("Write", False)):
        noc = int(not reads)
        files[f"DRAM Interleaved Page {verb} Numbers"] = Transfers(Pattern.DRAM_PAGES, reads, noc)
        files[f"Multi Interleaved {verb} Sizes"] = Transfers(Pattern.DRAM_PAGES, reads, noc, whole)
    for name, peers in (("2x2", _grid(2, 2)), ("5x5", _grid(5, 5)), ("11x10", whole)):
        for linked, pattern in (("", Pattern.MULTICAST), ("Linked ", Pattern.LINKED_MULTICAST)):
            file = f"One to All Multicast {linked}{name} Packet Sizes without Loopback"
            files[file] = Transfers(pattern, False, 0, peers=peers)
    return files


def _transfers(device: TenstorrentDevice, chip: str) -> Iterator[Row]:
    files = _files(chip)
    for file, (sizes, *figures) in _FITTED.items():
        for (count, size), measured in zip(sizes, figures[chip == "blackhole"], strict=False):
            predicted = files[file].cycles(device, count, size)
            yield Row(chip, f"{file}: {count} x {size:,} B", _TRANSFERS, measured, predicted, "cycles")
    if not (checkout := os.environ.get("ANYTILE_TT_MEASUREMENTS")):
        return
    folder = Path(checkout, "data_movement_doc/perf_plots", _FOLDERS[chip], "csv")
    for file, transfers in files.items():
        for line in csv.DictReader((folder / f"{file}.csv").read_text("utf-8").splitlines()):
            count, size = int(line["Number of Transactions"]), int(line["Transaction Size (bytes)"])
            times = float(line["Latency (cycles)"]), transfers.cycles(device, count, size)
            yield Row(chip, file, _TRANSFERS, *times, "cycles", sweep=True)


def _beside_the_banks(device: TenstorrentDevice) -> Row:
    count, size = 256, 8192
    measured = len(_BESIDE_THE_BANKS) * count * size / _BYTES_A_CYCLE_BESIDE_THE_BANKS
    predicted = Transfers(Pattern.BANK, True, 0, _BESIDE_THE_BANKS).cycles(device, count, size)
    return Row("wormhole", "a reader beside each bank, 2 MiB each", _REPORTS, measured, predicted, "cycles")


def _matmuls(device: TenstorrentDevice) -> Iterator[Row]:
    for size, figures in _MATMULS.items():
        for fidelity, measured in zip(("HiFi4", "HiFi2"), figures, strict=True):
            is_sharded = size < 4096
            what = f"bf16 matmul {size}³, {fidelity}, {'A and C in L1' if is_sharded else 'all in DRAM'}"
            predicted = tenstorrent_matmul.microseconds(device, size, fidelity, is_sharded=is_sharded)
            yield Row("wormhole", what, _REPORTS, measured, predicted, "µs", held_out=True)


def rows() -> Iterator[Row]:
    for chip in _FOLDERS:
        with mock.patch.dict(MODELS, blackhole=_P100), at.device(f"tenstorrent:{chip}") as device:
            assert isinstance(device, TenstorrentDevice)
            yield from _transfers(device, chip)
            if chip == "wormhole":
                yield _beside_the_banks(device)
                yield from _matmuls(device)
