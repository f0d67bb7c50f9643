# mypy: ignore-errors
"""Triton kernels in the usual style, for the benchmarks and the tests."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, length, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < length
    tl.store(out + index, tl.load(x + index, inside) + tl.load(y + index, inside), inside)


@triton.jit
def softmax(x, out, stride, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index, inside = tl.program_id(0) * stride + column, column < width
    row = tl.load(x + index, inside, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + index, weights / tl.sum(weights, 0), inside)


@triton.jit
def layer_norm(x, gain, bias, out, width, epsilon, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    index, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + index, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / width, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / width + epsilon)
    result = centred * scale * tl.load(gain + column, inside) + tl.load(bias + column, inside)
    tl.store(out + index, result, inside)


@triton.jit
def matmul(a, b, out, m, n, k, SIDE: tl.constexpr, DEPTH: tl.constexpr, BAND: tl.constexpr):
    """Programs go down a band of rows before they go across, as suits a GPU's cache."""
    program, down, across = tl.program_id(0), tl.cdiv(m, SIDE), tl.cdiv(n, SIDE)
    top = program // (BAND * across) * BAND
    height, in_band = tl.minimum(down - top, BAND), program % (BAND * across)
    rows = (top + in_band % height) * SIDE + tl.arange(0, SIDE)
    columns = in_band // height * SIDE + tl.arange(0, SIDE)
    total = tl.zeros((SIDE, SIDE), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + (rows % m)[:, None] * k + inner[None, :], inner[None, :] < k, 0)
        right = tl.load(b + inner[:, None] * n + (columns % n)[None, :], inner[:, None] < k, 0)
        total += tl.dot(left, right)
    tl.store(out + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n))
