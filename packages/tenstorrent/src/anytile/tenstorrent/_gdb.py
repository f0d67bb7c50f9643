"""gdb reads this under `anytile debug`. It prints tiles, and SFPI's vectors, as numbers."""

import struct
from collections.abc import Iterator
from typing import Any

import gdb

_SIDE = 32
_SOURCES = {"front": 0, "back": 1, "dst": 2}  # as `anytile_tensix_tile` takes them
_LANE_TYPES = {"sfpi::vFloat": "float", "sfpi::vInt": "int", "sfpi::vUInt": "unsigned int"}


class Tile(gdb.Command):  # type: ignore[misc]
    """Print a tile of the core that gdb is in, row by row.

    tile CB [INDEX]       one that has been pushed, counting from the front of that circular buffer
    tile back CB [INDEX]  one that is being filled
    tile dst [INDEX]      one in Dst
    """

    def __init__(self) -> None:
        super().__init__("tile", gdb.COMMAND_DATA)

    def invoke(self, argument: str, from_tty: bool) -> None:
        words = gdb.string_to_argv(argument)
        source = words.pop(0) if words and words[0] in _SOURCES else "front"
        numbers = [0] * (source == "dst") + [int(gdb.parse_and_eval(word)) for word in words]
        if len(numbers) not in (1, 2):
            raise gdb.GdbError("Usage: tile CB [INDEX], tile back CB [INDEX], or tile dst [INDEX].")
        cb, index, *_ = *numbers, 0
        peek = "((const double* (*)(int, unsigned, unsigned)) anytile_tensix_tile)"
        if not (address := int(gdb.parse_and_eval(f"{peek}({_SOURCES[source]}, {cb}, {index})"))):
            raise gdb.GdbError("This core has no such tile.")
        memory = gdb.selected_inferior().read_memory(address, 8 * _SIDE * _SIDE)
        for row in struct.iter_unpack(f"{_SIDE}d", bytes(memory)):
            gdb.write(
                " ".join(f"{number:.10g}" if number % 1 == 0 else f"{number:g}" for number in row) + "\n"
            )


class Vector:
    def __init__(self, lanes: Any, element: Any) -> None:
        self._lanes, self._count = lanes.address.cast(element.pointer()), lanes.type.sizeof // element.sizeof

    def display_hint(self) -> str:
        return "array"

    def children(self) -> Iterator[tuple[str, Any]]:
        return ((str(index), self._lanes[index]) for index in range(self._count))


def _find_vector(value: Any) -> Vector | None:
    element = _LANE_TYPES.get(value.type.strip_typedefs().tag)
    return Vector(value["lanes"], gdb.lookup_type(element)) if element else None


Tile()
gdb.pretty_printers.append(_find_vector)
