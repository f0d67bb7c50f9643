"""Puts back together what ATen's graphs have in pieces."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from anytile.torch import _layers, _quantised
from anytile.torch._host import is_size, name_of


def simplify(graph: Graph) -> None:
    for node in [*graph.nodes]:
        if _is(node, _layers.ATTENTION):
            _group_heads(node)
        elif _is(node, "mm", "addmm"):
            _keep_leading_axes(node)
            _decode_within(node)
        elif _is(node, "rand_like", "randn_like"):
            _draw_by_shape(node)
        elif _is(node, "add"):
            _rotate_by_halves(node)
    graph.eliminate_dead_code()


def is_weight(node: Node, on_device: Collection[Node]) -> bool:
    """Whether the device uses an input only as linear layers use their weights."""

    def is_only_multiplied(matrix: Node) -> bool:
        return all(
            is_only_multiplied(user)
            if _is(user, "permute")
            else _is(user, "mm", "addmm") and matrix not in user.args[:-1]
            for user in matrix.users
            if user in on_device
        )

    return node.op == "placeholder" and is_only_multiplied(node)


def _is(node: Any, *names: str) -> bool:
    return isinstance(node, Node) and node.op == "call_function" and name_of(node) in names


def _shape(node: Node) -> list[str]:
    """Comparing symbolic sizes themselves would add guards."""
    return [*map(str, node.meta["val"].shape)]


def _chain(node: Node, names: Sequence[str]) -> list[Any] | None:
    """It and its first arguments in turn, if they are these operators."""
    chain = [node]
    for name in names:
        if not _is(chain[-1], name):
            return None
        chain.append(chain[-1].args[0])
    return chain


def _group_heads(attention: Node) -> None:
    """Attention takes grouped heads as they are, where a model has repeated them."""

    def before_repeating(node: Node) -> Any:
        if not (chain := _chain(node, ("view", "clone", "expand", "unsqueeze"))):
            return None
        repeated, _, expanded, _, source = map(_shape, chain)
        is_of_heads = chain[3].args[1] == 2 and len(source) == 4 and expanded[:2] + expanded[3:] == source
        return chain[-1] if is_of_heads and repeated[:1] + repeated[2:] == source[:1] + source[2:] else None

    queries, keys, values, *rest = attention.args
    grouped = [*map(before_repeating, (keys, values))]
    if all(grouped) and len({_shape(x)[1] for x in grouped}) == 1:
        attention.args = queries, *grouped, *rest


def _rotate_by_halves(total: Node) -> None:
    """In `x * cos + cat(-x2, x1) * sin`, the join would be stored by a launch of its own."""
    if total.kwargs or not all(_is(each, "mul") and len(each.all_input_nodes) == 2 for each in total.args):
        return
    (x, cos), (join, sin) = (each.args for each in total.args)
    if (
        not _is(join, "cat")
        or len(join.args) < 2
        or len(join.args[0]) != 2
        or not _is(join.args[0][0], "neg")
    ):
        return
    example, (negated, first) = total.meta["val"], join.args[0]
    if any(map(is_size, (x, cos, sin))):
        return
    if _shape(x) != _shape(total) or type(width := example.shape[-1]) is not int or width % 2:
        return

    last = -1, example.ndim - 1

    def span(half: Node) -> range | None:
        is_slice = _is(half, "slice") and half.args[0] is x and len(half.args) == 4
        is_plain = is_slice and half.args[1] in last and not half.all_input_nodes[1:]
        return range(width)[slice(*half.args[2:])] if is_plain else None

    are_alike = all(
        each.meta["val"].dtype == example.dtype and _shape(each)[-1:] == [str(width)]
        for each in (x, cos, sin)
    )
    are_halves = [span(first), span(negated.args[0])] == [range(width // 2), range(width // 2, width)]
    if are_alike and are_halves and join.args[1] in last and example.is_floating_point():
        total.target, total.args = _layers.rotary, (x, cos, sin)


def _draw_by_shape(draw: Node) -> None:
    """The host has no value for an array that the device computes."""
    example = draw.meta["val"]
    if all(type(size) is int for size in example.shape):
        draw.target = getattr(torch.ops.aten, name_of(draw).removesuffix("_like")).default
        draw.args, draw.kwargs = ([*example.shape],), {"dtype": example.dtype}


def _keep_leading_axes(product: Node) -> None:
    """A linear layer flattens its input, and the reshape back would keep what follows from being fused."""
    *bias, rows, _ = product.args
    if not _is(rows, "view") or any(len(_shape(each)) > 1 for each in bias):
        return
    source, last = rows.args[0], product
    while len(last.users) == 1:
        earlier, (last,) = last, last.users
        if _is(last, "view") and _shape(last)[:-1] == _shape(source)[:-1]:
            if _shape(source)[-1:] == _shape(rows)[-1:]:
                product.update_arg(len(bias), source)
            return
        others = (each for each in last.all_input_nodes if each is not earlier)
        if not _is(last, "mul", "add") or any(len(getattr(x.meta["val"], "shape", ())) > 1 for x in others):
            return


def _decode_within(product: Node) -> None:
    """For weights of int8 that are widened, or shifted and scaled in groups, as torchao has them."""
    *bias, x, weights = product.args
    if product.kwargs or not product.meta["val"].is_floating_point() or not (factors := _factors(weights)):
        return
    product.target, product.args = _quantised.int8_linear, (x, *factors)
    product.kwargs = {"bias": bias[0]} if bias else {}


def _factors(weights: Node) -> list[Node] | None:
    """The codes, and any scales and zero points."""

    def uncast(node: Any) -> Any:
        is_cast = _is(node, "_to_copy") and node.meta["val"].is_floating_point()
        return uncast(node.args[0]) if is_cast else node

    def is_int8(node: Any) -> bool:
        return isinstance(node, Node) and getattr(node.meta["val"], "dtype", None) == torch.int8

    if not _is(turned := uncast(weights), "permute") or [*turned.args[1]] != [1, 0]:
        return None
    if is_int8(matrix := uncast(turned.args[0])):
        return [matrix]
    scaled = uncast(matrix.args[0]) if _is(matrix, "view") else matrix
    if not _is(scaled, "mul") or len(scaled.all_input_nodes) != 2 or _shape(scaled)[0] != _shape(matrix)[0]:
        return None
    shifted, scales = uncast(scaled.args[0]), scaled.args[1]
    is_shifted = _is(shifted, "sub") and not shifted.kwargs and not is_int8(shifted)  # which would wrap round
    codes, *zeros = map(uncast, shifted.args) if is_shifted else [shifted]
    if not all(map(is_int8, (codes, *zeros))) or not isinstance(scales.meta["val"], torch.Tensor):
        return None
    fits = all(_shape(each) == [*_shape(codes)[:-1], "1"] for each in (scales, *zeros))
    return (
        [codes, scales, *zeros]
        if fits and len(_shape(codes)) in (2, 3) and scales.meta["val"].is_floating_point()
        else None
    )
