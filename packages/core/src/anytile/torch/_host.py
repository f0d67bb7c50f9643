"""The part of a graph that stays on the host: its sizes and, for a device that cannot gather, its indices.

Positions, masks and the rows of an embedding follow from integers that the host has. No arithmetic on a
float input or a weight is ever done here.
"""

import operator
from collections.abc import Collection, Iterable, MutableMapping
from typing import Any

import numpy as np
import torch
from torch.fx import Node, map_arg

from anytile._backend.arrays import host_array

_INDEX_TYPES = (torch.int64, torch.int32, torch.bool)
_LOOKUPS = frozenset({"embedding", "gather", "index", "index_select"})
_INDEXED = _LOOKUPS | {"index_put", "scatter", "scatter_add", "scatter_reduce"}
_MAKERS_OF_FLOATS = frozenset({"_to_copy", "full", "full_like", "scalar_tensor", "where"})
_PRODUCTS = frozenset({"addmm", "bmm", "convolution", "mm"})


def name_of(node: Node) -> str:
    return str(getattr(node.target, "overloadpacket", node.target).__name__)


def nodes_of(nodes: Iterable[Node], *, with_indices: bool) -> dict[Node, None]:
    """In order."""
    found: dict[Node, None] = {}
    indices: set[Node] = set()
    for node in nodes:
        value, sources = node.meta.get("val"), node.all_input_nodes
        is_index = getattr(value, "dtype", None) in _INDEX_TYPES
        if node.op in ("placeholder", "get_attr"):
            found |= {node: None} if node.op == "get_attr" else {}
            indices |= {node} if is_size(node) or (with_indices and is_index) else set()
        elif node.op != "call_function" or name_of(node) in _PRODUCTS:
            continue
        elif is_size(node) and all(map(is_size, sources)):
            if indices.issuperset(sources):
                found[node] = None
                indices.add(node)
        elif (
            with_indices and indices.issuperset(sources) and (is_index or name_of(node) in _MAKERS_OF_FLOATS)
        ):
            found[node] = None
            indices |= {node} if is_index or not sources else set()
        elif (
            with_indices
            and name_of(node) in _LOOKUPS
            and sources[0].op == "placeholder"
            and indices.issuperset(sources[1:])
        ):
            found[node] = None
    return found


def is_size(node: Node) -> bool:
    return isinstance(node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def picks(node: Node, on_host: Collection[Node]) -> bool:
    """Whether it is indices that the device needs as slices, so that each value of it is traced anew."""
    value = node.meta["val"]
    is_one = (
        isinstance(value.numel(), int) and value.numel() == 1
    )  # a cache's next place takes a mask instead
    return value.dtype in _INDEX_TYPES and any(
        name_of(user) in _INDEXED
        and user.args[0] is not node
        and not (is_one and name_of(user) == "index_put")
        for user in node.users
        if user.op == "call_function" and user not in on_host
    )


def evaluate(module: torch.fx.GraphModule, nodes: Iterable[Node], values: MutableMapping[Node, Any]) -> None:
    for node in nodes:
        if node.op == "get_attr":
            values[node] = operator.attrgetter(node.target)(module)
        else:
            values[node] = node.target(
                *map_arg(node.args, values.__getitem__), **map_arg(node.kwargs, values.__getitem__)
            )


def frozen(value: Any) -> Any:
    """As it can key a cache."""
    if not isinstance(value, torch.Tensor):
        return value
    array = host_array(value.detach(), "torch.compile: an index")
    return array.shape, array.dtype, array.tobytes()


def thawed(value: Any) -> Any:
    return np.frombuffer(value[2], value[1]).reshape(value[0]) if isinstance(value, tuple) else value
