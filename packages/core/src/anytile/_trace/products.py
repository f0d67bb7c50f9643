"""`@`, and NumPy's other sums of products, on traced values."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, INT32, DType, computed_type, is_float
from anytile._ir.function import along
from anytile._trace.elementwise import astype, common_type, typed
from anytile._trace.joins import pad
from anytile._trace.reductions import total
from anytile._trace.tracer import Trace, Tracer
from anytile._trace.views import (
    arranged,
    at_least,
    axes_of,
    diagonal,
    flip,
    matrix_transpose,
    moveaxis,
    reshape,
    sliding_window_view,
)

_Labelled = tuple[Tracer, list[Hashable]]


def _sum_type(dtype: DType) -> DType:
    return dtype if is_float(dtype) or dtype.itemsize >= INT32.itemsize else INT32


def matmul(a: Tracer, b: Tracer) -> Tracer:
    """The operands are rounded to their type, and the sums are not."""
    trace, dtype = a._trace, common_type(a, b)
    if not a._shape or not b._shape or a._shape[-1] != b._shape[-2:][0]:
        trace.reject(
            f"@ needs the left's last size to equal the right's second to last, and got shapes {a._shape} "
            f"and {b._shape}; write a @ b.T if the right is stored transposed"
        )
    if dtype == BOOL:
        return astype(matmul(astype(a, FLOAT32), astype(b, FLOAT32)), BOOL)
    if len(b._shape) == 1 < len(a._shape) and "matmul" in trace.target.library:
        return matmul(b, matrix_transpose(a))  # a product with one row is the one that is tuned
    left, right = a if len(a._shape) > 1 else a[None], b if len(b._shape) > 1 else b[:, None]
    batch = trace.common_shape(left._shape[:-2], right._shape[:-2])
    if trace.target.dot_types and dtype not in trace.target.dot_types:
        product = vecdot(
            astype(left, dtype)[..., None, :], astype(matrix_transpose(right), dtype)[..., None, :, :]
        )
    else:
        first, second = (
            trace.broadcast(trace.rounded(x._as(dtype), dtype), (*batch, *x._shape[-2:]))
            for x in (left, right)
        )
        product = Tracer(trace, trace.dot(first, second, computed_type(_sum_type(dtype))), _sum_type(dtype))
    kept = [*range(len(batch)), *[len(batch)] * (left is a), *[len(batch) + 1] * (right is b)]
    return arranged(product, kept, shares=False)


def matmul_by_int8(a: Tracer, codes: Tracer) -> Tracer:
    """`a @ codes.astype(a.dtype)`, for a target that `widens_int8`. `a` may be a stack of matrices."""
    trace = a._trace
    left = trace.rounded(a._as(a.dtype), a.dtype)
    right = trace.broadcast(codes._position, (*a._shape[:-2], *codes._shape))
    return Tracer(trace, trace.dot(left, right, FLOAT32), a.dtype)


def vecdot(a: Tracer, b: Any, *, axis: int = -1) -> Tracer:
    """On the vector unit, which takes any type."""
    a, b = moveaxis(a, axis, -1), moveaxis(a._trace.lift(b), axis, -1)
    if a._shape[-1] != b._shape[-1]:
        a._trace.reject(f"a dot product needs equal lengths, not {a._shape[-1]} and {b._shape[-1]}")
    dtype = common_type(a, b)
    wide = FLOAT32 if is_float(dtype) else dtype if dtype == BOOL else _sum_type(dtype)
    sums = total(astype(a, wide) * astype(b, wide), -1, wide)
    return typed(sums, dtype) if is_float(dtype) else sums


def tensordot(a: Tracer, b: Any, axes: Any = 2) -> Tracer:
    b, rank = a._trace.lift(b), len(a._shape)
    ours, theirs = axes if np.iterable(axes) else (range(rank - axes, rank), range(axes))
    ours, theirs = axes_of(a, ours), axes_of(b, theirs)
    if [a._shape[axis] for axis in ours] != [b._shape[axis] for axis in theirs]:
        a._trace.reject(
            f"axes {ours} of {a._shape} and {theirs} of {b._shape} differ, so cannot be summed over"
        )
    labels = [ours[theirs.index(axis)] if axis in theirs else rank + axis for axis in range(len(b._shape))]
    kept = [label for label in (*range(rank), *labels) if label not in ours]
    return _contracted([(a, [*range(rank)]), (b, [*labels])], kept)


def dot(a: Tracer, b: Any) -> Tracer:
    b = a._trace.lift(b)
    return tensordot(a, b, (-1, max(len(b._shape) - 2, 0)) if a._shape and b._shape else 0)


def inner(a: Tracer, b: Any) -> Tracer:
    return tensordot(a, b, (-1, -1) if a._shape and a._trace.lift(b)._shape else 0)


def outer(a: Tracer, b: Any) -> Tracer:
    return tensordot(reshape(a, -1), reshape(a._trace.lift(b), -1), 0)


def trace_of(x: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Tracer:
    return total(diagonal(x, offset, axis1, axis2), -1, dtype)


def correlate(a: Tracer, v: Any, mode: str = "valid") -> Tracer:
    return _filtered(a, flip(at_least(1, a._trace.lift(v))), mode, leans_left=False)


def convolve(a: Tracer, v: Any, mode: str = "full") -> Tracer:
    return _filtered(a, a._trace.lift(v), mode, leans_left=True)


def _filtered(a: Tracer, v: Tracer, mode: str, *, leans_left: bool) -> Tracer:
    """A convolution. `leans_left` places the "same" part of it, where `v` is the longer."""
    signal, taps = sorted((at_least(1, a), at_least(1, v)), key=lambda x: x._shape, reverse=True)
    if any(len(x._shape) > 1 or not x._shape[0] for x in (signal, taps)) or mode not in (
        "full",
        "same",
        "valid",
    ):
        a._trace.reject(
            f"a convolution takes two vectors and the mode 'full', 'same' or 'valid', not shapes {a._shape} "
            f"and {v._shape} with {mode!r}"
        )
    reach = taps._shape[0] - 1
    before = (reach + (leans_left or a._shape >= v._shape)) // 2
    widths = {"full": reach, "same": (before, reach - before), "valid": 0}[mode]
    return vecdot(sliding_window_view(pad(signal, widths), reach + 1), flip(taps))


def einsum(trace: Trace, subscripts: Any, *arrays: Any, optimize: Any = None) -> Tracer:
    if not isinstance(subscripts, str):
        trace.refuse("einsum with lists of axes; write them as a string, such as 'ij,jk->ik'")
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms, operands = given.split(","), [trace.lift(array) for array in arrays]
    is_term = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*").fullmatch
    if len(terms) != len(operands) or not all(map(is_term, [*terms, wanted])):
        trace.reject(
            f"einsum: {subscripts!r} must have a term of letters for each of its {len(operands)} arrays"
        )

    def labelled(term: str, rank: int) -> list[Hashable]:
        """The axes of an ellipsis are numbered from their end."""
        before, dots, after = term.partition("...")
        labels = [*before, *range(len(before + after) - rank if dots else 0, 0), *after]
        if len(labels) != rank:
            trace.reject(f"einsum: {term!r} does not fit an array of {rank} axes")
        return labels

    pairs = [(x, labelled(term, len(x._shape))) for x, term in zip(operands, terms, strict=True)]
    counts = Counter(label for _, labels in pairs for label in labels)
    if not arrow:
        wanted = "..." + "".join(
            sorted(label for label, n in counts.items() if isinstance(label, str) and n == 1)
        )
    unnamed = sum(isinstance(label, int) for label in counts)
    kept = labelled(wanted, len(wanted.replace("...", "")) + unnamed)
    if len(set(kept)) < len(kept) or not counts.keys() >= set(kept):
        trace.reject(f"einsum: each letter after -> in {subscripts!r} must come once, and be an input's")
    return _contracted(pairs, kept)


def _contracted(operands: Sequence[_Labelled], kept: Sequence[Hashable]) -> Tracer:
    """Multiplies two at a time, taking first the pair whose product is smallest."""
    trace, sizes = operands[0][0]._trace, dict[Hashable, int]()
    for x, labels in operands:
        for label, size in zip(labels, x._shape, strict=True):
            if sizes.setdefault(label, size) != size != 1 and sizes[label] != 1:
                trace.reject(f"einsum: axis {label} has both {sizes[label]} and {size} elements")
            sizes[label] = size if size != 1 else sizes[label]

    def distinct(x: Tracer, labels: list[Hashable]) -> _Labelled:
        """With one axis for each label, and none where it has one element."""
        own = [*dict.fromkeys(label for label, size in zip(labels, x._shape, strict=True) if size != 1)]
        places = (
            own.index(label) if size != 1 else None for label, size in zip(labels, x._shape, strict=True)
        )
        return x._view(tuple(sizes[label] for label in own), tuple(along(p, len(own)) for p in places)), own

    def needed(pair: Sequence[int]) -> set[Hashable]:
        return set(kept).union(*(labels for n, (_, labels) in enumerate(pending) if n not in pair))

    def cost(pair: Sequence[int]) -> int:
        return math.prod(
            sizes[label] for label in needed(pair) & {*pending[pair[0]][1], *pending[pair[1]][1]}
        )

    dtype = common_type(*(x for x, _ in operands))
    pending = [
        distinct(x if is_float(dtype) else astype(x, dtype, copy=False), labels) for x, labels in operands
    ]
    while len(pending) > 1:
        first, second = min(itertools.combinations(range(len(pending)), 2), key=cost)
        pending[first] = _product(pending[first], pending[second], needed((first, second)))
        del pending[second]
    x, labels = _summed(pending[0], set(kept))
    result = arranged(x, [labels.index(label) if label in labels else None for label in kept])
    return result if len(operands) == 1 else result.__copy__()


def _summed(operand: _Labelled, needed: set[Hashable]) -> _Labelled:
    x, labels = operand
    if axes := tuple(axis for axis, label in enumerate(labels) if label not in needed):
        x = total(
            x, axes, FLOAT32 if is_float(x._dtype) else x._dtype if x._dtype == BOOL else _sum_type(x._dtype)
        )
        x = typed(x, operand[0]._dtype) if is_float(x._dtype) else x
    return x, [label for label in labels if label in needed]


def _product(first: _Labelled, second: _Labelled, needed: set[Hashable]) -> _Labelled:
    (a, ours), (b, theirs) = _summed(first, needed | {*second[1]}), _summed(second, needed | {*first[1]})
    sizes = dict(zip([*ours, *theirs], (*a._shape, *b._shape), strict=True))
    batch, summed = ([n for n in ours if n in theirs and (n in needed) == stays] for stays in (True, False))
    rows, columns = [n for n in ours if n not in theirs], [n for n in theirs if n not in ours]

    def matrices(x: Tracer, labels: list[Hashable], *sides: list[Hashable]) -> Tracer:
        x = arranged(x, [labels.index(label) for label in itertools.chain(batch, *sides)])
        return reshape(x, [*map(sizes.get, batch), *(math.prod(sizes[n] for n in side) for side in sides)])

    left, right = matrices(a, ours, rows, summed), matrices(b, theirs, summed, columns)
    if not summed:
        product = left * right
    else:
        product = matmul(left, right) if rows or columns else vecdot(left, matrix_transpose(right))
    labels = [*batch, *rows, *columns]
    return reshape(product, [sizes[label] for label in labels], copy=True), labels
