"""Gives each value of a straight run of operations a tile of Dst.

Only the packer can take a value out of Dst, and it clears all of Dst when it is done. So when the tiles run
out, every value that is still needed moves to the frame (see `frame.hpp`) and a new section begins.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

Value: TypeAlias = Hashable


@dataclass(frozen=True)
class Operation:
    call: str
    """C++, in which `{0}`, `{1}`... are the operands' tiles, then the spare ones, and `{to}` the result's."""
    operands: tuple[Value, ...]
    result: Value
    spares: int = 0

    @property
    def in_place(self) -> bool:
        """Whether the result replaces the first operand."""
        return "{to}" not in self.call


@dataclass(frozen=True)
class Store:
    """Packs a value into a result's circular buffer, or into a slot of the frame."""

    value: Value
    target: str
    in_frame: bool = False

    @property
    def operands(self) -> tuple[Value, ...]:
        return (self.value,)


Step: TypeAlias = Operation | Store


class TooFewTiles(Exception):
    """One step needs more of Dst than there is."""


class Schedule:
    """`lines` is C++ that runs `steps` in `capacity` tiles, and `slots` the size of frame that it needs.

    `loads` has the C++, with a `{to}`, for each value that no step makes. Spills go to `first_slot` and up.
    """

    def __init__(
        self, steps: Sequence[Step], loads: Mapping[Value, str], capacity: int, first_slot: int
    ) -> None:
        self.lines: list[str] = []
        self.slots = first_slot
        self._capacity = capacity
        self._loads = dict(loads)
        self._uses = Counter(value for step in steps for value in step.operands)
        self._tiles: dict[Value, int] = {}
        self._stores: list[Store] = []
        self._spills: dict[Value, int] = {}
        self._free_slots: list[int] = []

        self.lines.append("op::compute();")
        for step in steps:
            if self._tiles_needed(step) + len(self._pinned() - set(step.operands)) > capacity:
                self._end_section()
                self.lines.append("op::compute();")
                if self._tiles_needed(step) > capacity:
                    raise TooFewTiles
            self._run(step)
        self._end_section()

    def _pinned(self) -> set[Value]:
        """What Dst must keep: values with no other copy, and those that wait for the packer."""
        return {value for value in self._tiles if value not in self._loads} | self._awaiting_packer()

    def _awaiting_packer(self) -> set[Value]:
        return {store.value for store in self._stores}

    def _replaceable(self, operation: Operation) -> list[Value]:
        """The operands whose tile the result may take."""
        candidates = operation.operands[:1] if operation.in_place else operation.operands
        last_uses = [value for value in candidates if self._uses[value] == operation.operands.count(value)]
        return [value for value in last_uses if value not in self._awaiting_packer()]

    def _tiles_needed(self, step: Step) -> int:
        if isinstance(step, Store):
            return 1
        return len(set(step.operands)) + step.spares + (0 if self._replaceable(step) else 1)

    def _run(self, step: Step) -> None:
        for value in step.operands:
            if value not in self._tiles:
                self._tiles[value] = self._vacant_tile(step, ())
                self.lines.append(self._loads[value].format(to=self._tiles[value]))
        if isinstance(step, Store):
            self._stores.append(step)
            self._retire(step.operands)
            return

        tiles = [self._tiles[value] for value in step.operands]
        if replaceable := self._replaceable(step):
            to = self._tiles[replaceable[0]]
        else:
            to = self._vacant_tile(step, ())
            if step.in_place:
                self.lines.append(f"op::copy({tiles[0]}, {to});")
                tiles[0] = to
        for _ in range(step.spares):
            tiles.append(self._vacant_tile(step, [*tiles, to]))
        self.lines.append(step.call.format(*tiles, to=to))
        self._retire(step.operands)
        self._tiles[step.result] = to

    def _vacant_tile(self, step: Step, taken: Sequence[int]) -> int:
        if vacant := set(range(self._capacity)) - {*self._tiles.values(), *taken}:
            return min(vacant)
        keep = self._pinned() | set(step.operands)
        reloadable = [value for value in self._tiles if value not in keep]
        return self._tiles.pop(min(reloadable, key=lambda value: self._uses[value]))

    def _retire(self, operands: Sequence[Value]) -> None:
        for value in operands:
            self._uses[value] -= 1
            if self._uses[value] == 0:
                if value in self._spills:
                    self._free_slots.append(self._spills.pop(value))
                if value not in self._awaiting_packer():
                    del self._tiles[value]

    def _end_section(self) -> None:
        for value in self._tiles:
            if self._uses[value] and value not in self._loads:
                if not self._free_slots:
                    self._free_slots.append(self.slots)
                    self.slots += 1
                slot = self._spills[value] = self._free_slots.pop()
                self._loads[value] = f"frame.load({slot}, {{to}});"
                self._stores.append(Store(value, str(slot), in_frame=True))

        packs = [(f"{self._tiles[each.value]}, {each.target}", each.in_frame) for each in self._stores]
        self.lines.append("op::pack();")
        self.lines += [f"op::store({route});" for route, in_frame in packs if not in_frame]
        if saves := [f"frame.save({route});" for route, in_frame in packs if in_frame]:
            self.lines += ["frame.open();", *saves, "frame.close();"]
        self.lines.append("op::release();")
        self._tiles.clear()
        self._stores.clear()
