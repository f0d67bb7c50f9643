"""The part of a graph that stays on the host: its sizes, where it writes to a cache and, for a device that
cannot gather, all its indices.

Positions, masks and the rows of an embedding follow from integers that the host has. No arithmetic on a
float input or a weight is ever done here. Random numbers are drawn here, and so follow PyTorch's seed.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import torch
from torch.fx import Node, map_arg

from anytile._backend.arrays import host_array
from anytile._trace.sizes import marked
from anytile.torch import _views

_INTEGERS = (torch.int64, torch.int32)
_INDEX_TYPES = (*_INTEGERS, torch.bool)
_LOOKUPS = frozenset({"embedding", "gather", "index", "index_select"})
_INDEXED = _LOOKUPS | {"index_put", "scatter", "scatter_add", "scatter_reduce"}
_MAKERS_OF_FLOATS = frozenset({"_to_copy", "full", "full_like", "scalar_tensor", "where"})
_RANDOM = frozenset({"rand", "randint", "randn", "randperm"})
_OF_LAYOUT = frozenset({"sym_numel", "sym_size", "sym_storage_offset", "sym_stride"})
_PRODUCTS = frozenset({"addmm", "bmm", "convolution", "mm"})


def name_of(node: Node) -> str:
    if node.target is torch.ops.aten.view.dtype:  # unlike the other overload, it reads the bits anew
        return "view_dtype"
    return str(getattr(node.target, "overloadpacket", node.target).__name__)


def nodes_of(nodes: Collection[Node], *, with_indices: bool) -> dict[Node, None]:
    """In order."""
    found: dict[Node, None] = {}
    indices: set[Node] = set()
    for_lookups = _behind_lookups(nodes) if with_indices else set()
    for node in nodes:
        value, sources = node.meta.get("val"), node.all_input_nodes
        is_index = getattr(value, "dtype", None) in _INDEX_TYPES
        if node.op in ("placeholder", "get_attr"):
            found |= {node: None} if node.op == "get_attr" else {}
            indices |= {node} if is_size(node) or (with_indices and is_index) else set()
        elif node.op != "call_function" or name_of(node) in _PRODUCTS:
            continue
        elif node in for_lookups:
            found[node] = None
            indices |= {node} if is_index or is_size(node) or not sources else set()
        elif name_of(node) in ("arange", "iota") and is_index and indices.issuperset(sources):
            found[node] = None  # as a constant, its length would decide its type, and so the code
            indices |= {node} if with_indices else set()
        elif name_of(node) in _RANDOM or (name_of(node) in _OF_LAYOUT and sources[0].op == "placeholder"):
            found[node] = None
            indices |= {node} if is_size(node) or (with_indices and is_index) else set()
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


def _behind_lookups(nodes: Iterable[Node]) -> set[Node]:
    """The steps to indices that follow from integers alone, if only by way of floats, as T5's buckets do."""
    known, goals = set[Node](), list[Node]()
    for node in nodes:
        if node.op == "call_function":
            name, sources = name_of(node), node.all_input_nodes
            goals += known.intersection(sources[1:]) if name in _LOOKUPS else ()
            is_known = (name in _OF_LAYOUT and sources[0].op == "placeholder") or (
                name not in _PRODUCTS and known.issuperset(sources)
            )
        else:
            is_known = is_size(node) or getattr(node.meta.get("val"), "dtype", None) in _INDEX_TYPES
        known |= {node} if is_known else set()
    return behind(goals)


def is_size(node: Node) -> bool:
    return isinstance(node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def row_assignments(nodes: Iterable[Node], on_host: Collection[Node]) -> dict[Node, Node]:
    """Those at a vector of indices that the host can find, as for a cache, with that vector."""
    found = {}
    for node in nodes:
        if name_of(node) == "index_put" and not any((*node.args[3:], *node.kwargs.values())):
            index, *others = filter(None, node.args[1])
            is_vector = index.meta["val"].ndim == 1 and index.meta["val"].dtype in _INTEGERS
            if not others and is_vector and (index in on_host or index.op == "placeholder"):
                found[node] = index
    return found


def behind(goals: Iterable[Node]) -> set[Node]:
    """They, and all that they are computed from."""
    found, pending = set(), [*goals]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.all_input_nodes
    return found


def afterwards(results: Collection[Node], on_device: Collection[Node]) -> set[Node]:
    """What the host makes of the device's results: views that share memory, and sizes."""
    found, views, pending = set(), _views.shared(results), [*results]
    while pending:
        if (node := pending.pop()) not in found and node in on_device and (node in views or is_size(node)):
            found.add(node)
            pending += node.all_input_nodes
    return found


def picks(node: Node, users: Collection[Node]) -> bool:
    """Whether it is indices that the device needs as slices, so that each value of it is traced anew."""
    return node.meta["val"].dtype in _INDEX_TYPES and any(
        user in users and name_of(user) in _INDEXED and user.args[0] is not node for user in node.users
    )


def compiled(
    module: torch.fx.GraphModule, inputs: Iterable[Node], nodes: Collection[Node], wanted: Any
) -> Callable[..., Any]:
    """A function from the graph's inputs to the values of `wanted`. It evaluates equal nodes once."""
    graph, known = torch.fx.Graph(), dict[object, Node]()
    copies = {node: graph.placeholder(node.name) for node in inputs}
    results = (node for node in nodes if any(user.op == "output" for user in node.users))
    returned = {each for node in results for each in _views.aliases(node)}  # and so may be changed later
    for node in nodes:
        key = node.target, repr(map_arg((node.args, node.kwargs), copies.__getitem__))
        if key not in known or node in returned or (node.op == "call_function" and name_of(node) in _RANDOM):
            known[key] = graph.node_copy(node, copies.__getitem__)
        copies[node] = known[key]
    graph.output(map_arg(wanted, copies.__getitem__))
    return torch.fx.GraphModule(module, graph).forward  # type: ignore[no-any-return]


def frozen(value: Any) -> Any:
    """As it can key a cache."""
    if not isinstance(value, torch.Tensor):
        return value
    array = host_array(value.detach(), "torch.compile: an index")
    return array.shape, array.dtype, array.tobytes()


def thawed(value: Any) -> Any:
    return np.frombuffer(value[2], value[1]).reshape(value[0]) if isinstance(value, tuple) else marked(value)
