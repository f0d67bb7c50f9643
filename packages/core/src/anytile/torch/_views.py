"""Results that share memory. The code after a graph may change one, and count on seeing that in another."""

import operator
from collections import Counter
from collections.abc import Iterable

import torch
from torch.fx import Node


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return getattr(node.target, "is_view", False)


def aliases(node: Node) -> list[Node]:
    """It, and each tensor in turn that it is a view of."""
    chain = [node]
    while is_view(chain[-1]) and not _only_reshapes(chain[-1]):
        chain.append(chain[-1].args[0])
    return chain


def shared(results: Iterable[Node]) -> set[Node]:
    """The views that lead to results with one base. PyTorch makes an input's views again by itself."""
    chains = [aliases(node) for node in set(results)]
    counts = Counter(chain[-1] for chain in chains)
    return {
        view for *views, base in chains if counts[base] > 1 and base.op != "placeholder" for view in views
    }


def _only_reshapes(view: Node) -> bool:
    """A new tensor that nothing else uses. The device may have computed it in this shape from the start."""
    source = view.args[0]
    is_new = source.op == "call_function" and not is_view(source)
    return is_new and len(source.users) == 1 and getattr(view.target, "__name__", "") == "view.default"


def addressed(nodes: Iterable[Node]) -> set[Node]:
    """The tensors in whose storage `as_strided` counts an offset. Dynamo does not check where they start."""
    found = set()
    for node in nodes:
        if node.target is torch.ops.aten.as_strided.default and node.args[3:] not in ((), (None,)):
            while is_view(node):
                node = node.args[0]
            found.add(node)
    return found
