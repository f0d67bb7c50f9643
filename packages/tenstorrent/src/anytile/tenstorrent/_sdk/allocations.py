"""Which buffers a real ttnn has, from the log that its Inspector writes."""

import os
import re
from pathlib import Path

from anytile import DeviceUnavailable
from anytile.tenstorrent._pages import Memory

_FIELD = re.compile(r"^ +(\w+): (\w+)$", re.MULTILINE)


class Allocations:
    def __init__(self) -> None:
        self._path = Path(
            os.environ.get("TT_METAL_LOGS_PATH", ""), "generated/inspector/mesh_buffers_log.yaml"
        )
        self._read = 0
        self._live: dict[str, tuple[Memory, int, int]] = {}
        self.just_freed: set[int] = set()
        """The addresses of the L1 buffers that the last update found freed."""

    def update(self) -> None:
        try:
            with self._path.open(encoding="ascii") as log:
                log.seek(self._read)
                events = log.read()
        except FileNotFoundError:
            raise DeviceUnavailable(
                f"ttnn has not listed its buffers in {self._path}; the simulator needs ttnn 0.81, with the "
                "TT_METAL_ variables as `anytile sdk` sets them"
            ) from None
        self._read += len(events)
        self.just_freed = set()
        for event in events.split("- mesh_buffer_")[1:]:
            fields = dict(_FIELD.findall(event))
            if event.startswith("allocated"):
                place: Memory = "l1" if fields["buffer_type"].startswith("L1") else "dram"
                self._live[fields["id"]] = place, int(fields["address"]), int(fields["device_local_size"])
            elif (freed := self._live.pop(fields["id"], None)) and freed[0] == "l1":
                self.just_freed.add(freed[1])

    def sizes(self, memory: Memory) -> dict[int, int]:
        """By address."""
        # Views of one buffer share its address, and the largest counts.
        return {
            address: size for place, address, size in sorted(self._live.values()) if place == memory and size
        }
