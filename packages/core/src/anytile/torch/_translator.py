"""Runs a graph's nodes on traced values."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node, map_arg

from anytile._dtypes import ARRAY_TYPES, FLOAT32, DType, is_float
from anytile._errors import CompileError
from anytile._ir.function import row_major_strides
from anytile._trace.elementwise import astype, typed
from anytile._trace.sizes import marked
from anytile._trace.tracer import Trace
from anytile.torch import _arithmetic, _complex, _layers, _movement, _quantised
from anytile.torch._host import name_of

OPERATORS = _arithmetic.OPERATORS | _layers.OPERATORS | _movement.OPERATORS | _quantised.OPERATORS
"""By name, with ATen's parameters. Each takes all the overloads of its name."""

_TYPES = {getattr(torch, dtype.name): dtype for dtype in ARRAY_TYPES}
_PLACEMENT = frozenset({"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"})
_COMPARISONS = frozenset({"eq", "ge", "gt", "le", "lt", "ne"})
_CAST_FIRST = frozenset({"_to_copy", "convert_element_type", "cumprod", "cumsum", "mean", "prod", "sum"})


def check_operators(nodes: Iterable[Node]) -> None:
    missing = defaultdict[str, dict[str, None]](dict)
    for node in nodes:
        names = {*_complex.OPERATORS, *_complex.PART_BY_PART} if _is_complex(node) else OPERATORS
        is_ours = getattr(node.target, "namespace", "aten") in ("aten", "prims") and name_of(node) in names
        if not is_ours and not _is_pythons(node):
            missing[f"{node.target}{' of complex numbers' * _is_complex(node)}"][node.meta["line"]] = None
    if missing:
        listed = "".join(f"\n{name}{''.join(lines)}" for name, lines in missing.items())
        raise CompileError(
            f"anytile lacks these operators; keep them out with torch.compiler.disable:{listed}"
        )


def element_type(node: Node, example: Any = None) -> DType:
    example = node.meta["val"] if example is None else example
    if (
        example.dtype == torch.float64
        and not example.ndim
        and node.users
        and all(user.op != "output" and name_of(user) != "copy_" for user in node.users)
    ):
        return FLOAT32  # a Python number, which PyTorch wraps in this type
    if example.dtype == torch.complex64:
        return FLOAT32  # of each part
    if example.dtype not in _TYPES:
        raise CompileError(
            f"anytile has no {example.dtype}; use torch.float32 or torch.bfloat16{node.meta['line']}"
        )
    return _TYPES[example.dtype]


def translate(
    trace: Trace, nodes: Iterable[Node], values: MutableMapping[Node, Any], places: Mapping[Node, Any]
) -> None:
    """`places` stand in for the index of some assignments."""
    for node in nodes:
        trace.line = trace.replayed_line = node.meta["line"]
        arguments = [*map_arg(node.args, values.get)]
        if node in places:
            arguments[1] = [None if each is None else places[node] for each in node.args[1]]
        options = {
            name: map_arg(x, values.__getitem__) for name, x in node.kwargs.items() if name not in _PLACEMENT
        }
        if _is_pythons(node):
            values[node] = node.target(*arguments, **options)
            continue
        if _is_complex(node):
            values[node] = _of_complex(name_of(node), arguments, options)
            continue
        if arguments and isinstance(arguments[0], np.ndarray):
            arguments[0] = trace.lift(arguments[0])
        if name_of(node) == "add" and node.meta["val"].dtype == torch.int64:
            arguments[1] = marked(arguments[1])  # as a cache counts its tokens
        if name_of(node) == "as_strided":
            arguments[0] = _as_in_memory(arguments[0], node.args[0].meta["val"])
        if name_of(node) in _COMPARISONS and (dtype := _rounded_to_compare(node)):
            arguments = [astype(trace.lift(x), dtype) for x in arguments]
        if name_of(node) in _CAST_FIRST:
            arguments[0] = astype(arguments[0], element_type(node), copy=False)
        result, examples = OPERATORS[name_of(node)](*arguments, **options), node.meta.get("val")
        if isinstance(examples, list | tuple):
            values[node] = [
                None if x is None else _as(trace, x, element_type(node, e))
                for x, e in zip(result, examples, strict=True)
            ]
        else:
            values[node] = (
                _as(trace, result, element_type(node)) if isinstance(examples, torch.Tensor) else result
            )


def _rounded_to_compare(comparison: Node) -> DType | None:
    """PyTorch first gives both sides one type, so that a bfloat16 of 0.1 equals 0.1."""
    a, b = (x.meta["val"] if isinstance(x, Node) else x for x in comparison.args)
    dtype = torch.result_type(a, b if isinstance(b, torch.Tensor) else 1.0)
    if dtype not in (torch.bfloat16, torch.float16):
        return None
    is_exact = (
        torch.tensor(b, dtype=dtype).item() == b
        if isinstance(b, int | float)
        else a.dtype == getattr(b, "dtype", None)
    )
    return None if is_exact else _TYPES[dtype]


def _is_complex(node: Node) -> bool:
    examples = (each.meta.get("val") for each in (node, *node.all_input_nodes))
    return any(isinstance(example, torch.Tensor) and example.is_complex() for example in examples)


def _of_complex(name: str, arguments: list[Any], options: Mapping[str, Any]) -> Any:
    if name in _complex.PART_BY_PART:
        return arguments[0].map(lambda part: OPERATORS[name](part, *arguments[1:], **options))
    return _complex.OPERATORS[name](*arguments, **options)


def _as(trace: Trace, value: Any, dtype: DType) -> Any:
    """A float is rounded only where it is stored, cast or multiplied as a matrix, as Inductor does it."""
    x = trace.lift(value)
    return (
        typed(x if is_float(x._dtype) else astype(x, FLOAT32), dtype) if is_float(dtype) else astype(x, dtype)
    )


def as_given(node: Node, array: Any) -> Any:
    """A complex tensor crosses to and from the kernel with a last axis for its two parts."""
    return _complex.Complex(array[..., 0], array[..., 1]) if node.meta["val"].is_complex() else array


def as_returned(value: Any, order: Sequence[int]) -> Any:
    if isinstance(value, _complex.Complex):
        return np.stack([np.transpose(part, order) for part in value], -1)
    return np.transpose(value, order)


def order_in_memory(example: torch.Tensor) -> list[int]:
    """Its axes, the outermost first."""
    strides = [*map(_hint, example.stride())]
    return (
        sorted(range(example.ndim), key=lambda axis: -strides[axis])
        if all(strides)
        else [*range(example.ndim)]
    )


def _hint(size: Any) -> int:
    """What a symbolic one was in the first call."""
    return size if isinstance(size, int) else int(size.node.hint)


def _as_in_memory(x: Any, example: torch.Tensor) -> Any:
    order = order_in_memory(example)
    sizes, strides = ([_hint(each[axis]) for axis in order] for each in (example.shape, example.stride()))
    steps = zip(sizes, strides, row_major_strides(tuple(sizes)), strict=True)
    if _hint(example.storage_offset()) or any(size > 1 and stride != dense for size, stride, dense in steps):
        x._trace.refuse("as_strided of a view; call it on a contiguous tensor")
    return np.transpose(x, order).ravel()


def _is_pythons(node: Node) -> bool:
    return getattr(node.target, "__module__", "") in (
        operator.add.__module__,
        "math",
        "torch",
    ) and not hasattr(node.target, "overloadpacket")
