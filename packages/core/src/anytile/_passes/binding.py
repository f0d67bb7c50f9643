"""All that one launch of a kernel takes, for one kind of call."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from anytile._dtypes import Shape
from anytile._ir.block import BlockKernel, Signature, Value
from anytile._passes.group import Access, Group


@dataclass(frozen=True)
class Geometry:
    """What follows from the shapes and strides of one kind of call."""

    grid: Shape
    indices: Mapping[str, int]
    """The kernel's last scalars, by name: sizes and strides."""
    spans: tuple[int, ...]
    """For each array, the elements from its first to its furthest."""
    elements: int
    """The points of the iteration space, which say how much work it is."""


@dataclass(frozen=True)
class Binding:
    """Where the arguments of a `Signature` come from."""

    group: Group
    signature: Signature
    geometry: Geometry
    arrays: tuple[Access, ...]
    """The group's writes come last."""
    host_nodes: tuple[int, ...]
    """The function's nodes that give the first scalars."""


@dataclass(frozen=True)
class Tiled(Binding):
    kernel: BlockKernel
    values: Mapping[int, Value] = field(default_factory=dict)
    """The last that was computed for each of the group's nodes."""
