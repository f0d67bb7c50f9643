"""gdb reads this under `anytile debug`. It prints the vectors, accumulators and masks of aie_api by lane."""

from collections.abc import Iterator
from typing import Any

import gdb


class Lanes:
    """Of anything built on `aie::detail::Lanes`, which lays them out as the chip's memory does."""

    def __init__(self, storage: Any, is_mask: bool) -> None:
        self._storage, self._is_mask = storage, is_mask

    def display_hint(self) -> str:
        return "array"

    def children(self) -> Iterator[tuple[str, Any]]:
        kind = self._storage.type.strip_typedefs()
        element, count = kind.template_argument(0).strip_typedefs(), int(kind.template_argument(1))
        parts = self._storage["parts"]
        is_nibble = (element.tag or "").startswith("aie::detail::Nibble<")
        stored = element.template_argument(0) if is_nibble else element
        lanes = parts.address.cast(stored.pointer())
        for index in range(count):
            lane = lanes[index // 2 if is_nibble else index]
            if is_nibble:
                lane = gdb.Value((int(lane) << 4 * (1 - index % 2)) & 0xF0).cast(stored) >> 4
            yield str(index), int(bool(lane)) if self._is_mask else int(lane) if stored.sizeof == 1 else lane


def _storage_of(value: Any) -> Any:
    kind = value.type.strip_typedefs()
    if (kind.tag or "").startswith("aie::detail::Lanes<"):
        return value
    bases = [field for field in kind.fields() if field.is_base_class]
    return _storage_of(value[bases[0]]) if bases else None


def _find_lanes(value: Any) -> Lanes | None:
    name = value.type.strip_typedefs().tag or ""
    if not name.startswith(("aie::vector<", "aie::accum<", "aie::mask<")):
        return None
    return Lanes(_storage_of(value), name.startswith("aie::mask<"))


gdb.pretty_printers.append(_find_lanes)
