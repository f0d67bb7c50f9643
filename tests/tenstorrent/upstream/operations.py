"""Runs common operations of a real ttnn on the simulator, and compares each with NumPy in float64.

    anytile sdk tenstorrent -- TTNN_PYTHON tests/tenstorrent/upstream/operations.py [NAME...]

A result is right if it is within a case's tolerance, as a share of the reference's largest magnitude.
"""

import argparse
import math
import os
import subprocess
import sys
import time

import numpy as np

EXACT, ROUNDED, SUMMED = 0, 2**-6, 0.04
rng = np.random.default_rng(0)


def normal(*shape):
    """Values that bfloat16 holds exactly."""
    return (rng.normal(size=shape).astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attention(q, k, v, causal):
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    return softmax(np.where(np.tri(q.shape[-2], dtype=bool) | (not causal), scores, -np.inf)) @ v


def windows(image, size, stride):
    return np.lib.stride_tricks.sliding_window_view(image, (size, size), (1, 2))[:, ::stride, ::stride]


def cases(ttnn, device):
    """Each has what to run, what NumPy gives, and a tolerance."""

    def on(array, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, memory=ttnn.DRAM_MEMORY_CONFIG, place=device):
        return ttnn.Tensor(array.ravel().tolist(), list(array.shape), dtype, layout, place, memory)

    def rows(array, dtype=ttnn.bfloat16):
        return on(array, dtype, ttnn.ROW_MAJOR_LAYOUT)

    def sharded(array, strategy, x, y):
        grid, kind = ttnn.CoreGrid(x=x, y=y), getattr(ttnn.ShardStrategy, strategy)
        return ttnn.to_memory_config(on(array), ttnn.create_sharded_memory_config(array.shape, grid, kind))

    def unary(name, function, values=None):
        values = a if values is None else values
        return lambda: getattr(ttnn, name)(on(values)), function(values.astype(float)), ROUNDED

    def binary(name, function, right=None):
        right = b if right is None else right
        return lambda: getattr(ttnn, name)(on(a), on(right)), function(a.astype(float), right), ROUNDED

    def convolve():
        sizes = {"batch_size": 1, "input_height": 8, "input_width": 8, "in_channels": 32, "out_channels": 32}
        weights = ttnn.Tensor(
            filters.ravel().tolist(), list(filters.shape), ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT
        )
        return ttnn.conv2d(
            input_tensor=rows(image),
            weight_tensor=weights,
            device=device,
            kernel_size=(3, 3),
            stride=(1, 1),
            padding=(0, 0),
            **sizes,
        )

    def attend(causal):
        call = ttnn.transformer.scaled_dot_product_attention
        return lambda: call(on(q), on(k), on(v), is_causal=causal), attention(q, k, v, causal), SUMMED

    a, b, row, stack, large = (
        normal(64, 64),
        normal(64, 64),
        normal(1, 64),
        normal(2, 3, 32, 64),
        normal(256, 256),
    )
    q, k, v = (normal(1, 2, 64, 32) for _ in range(3))
    image, filters = normal(1, 8, 8, 32), normal(32, 32, 3, 3)
    positive, ids, whole = abs(a), rng.integers(0, 64, (1, 32)), rng.integers(-999, 999, (64, 64))
    positive[positive < 0.25] = 1
    erf = np.vectorize(math.erf)
    centred = large - large.mean(-1, keepdims=True)
    return {
        "exp": unary("exp", np.exp),
        "relu": unary("relu", lambda x: np.maximum(x, 0)),
        "gelu": unary("gelu", lambda x: x * (1 + erf(x / math.sqrt(2))) / 2),
        "silu": unary("silu", lambda x: x / (1 + np.exp(-x))),
        "sigmoid": unary("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        "tanh": unary("tanh", np.tanh),
        "log": unary("log", np.log, positive),
        "sqrt": unary("sqrt", np.sqrt, positive),
        "rsqrt": unary("rsqrt", lambda x: x**-0.5, positive),
        "reciprocal": unary("reciprocal", np.reciprocal, positive),
        "neg": unary("neg", np.negative),
        "cos": unary("cos", np.cos),
        "add": binary("add", np.add),
        "subtract": binary("subtract", np.subtract),
        "multiply": binary("multiply", np.multiply),
        "divide": binary("divide", np.divide, positive),
        "maximum": binary("maximum", np.maximum),
        "gt": binary("gt", np.greater),
        "add_row": binary("add", np.add, row),
        "multiply_scalar": (lambda: ttnn.multiply(on(a), 2.5), a * 2.5, ROUNDED),
        "add_int32": (lambda: ttnn.add(on(whole, ttnn.int32), on(whole, ttnn.int32)), 2 * whole, EXACT),
        "add_in_l1": (lambda: ttnn.add(on(a, memory=ttnn.L1_MEMORY_CONFIG), on(b)), a + b, ROUNDED),
        "where": (lambda: ttnn.where(on((a > 0) * 1.0), on(a), on(b)), np.where(a > 0, a, b), EXACT),
        "matmul": (lambda: ttnn.matmul(on(a), on(b)), a @ b, SUMMED),
        "matmul_256": (lambda: ttnn.matmul(on(large), on(large)), large @ large, SUMMED),
        "matmul_batched": (lambda: ttnn.matmul(on(stack), on(b)), stack @ b, SUMMED),
        "matmul_bfp8": (lambda: ttnn.matmul(on(a), on(b, ttnn.bfloat8_b)), a @ b, SUMMED),
        "linear": (lambda: ttnn.linear(on(a), on(b), bias=on(row)), a @ b + row, SUMMED),
        "sum_rows": (lambda: ttnn.sum(on(a), -1), a.sum(-1), SUMMED),
        "sum_columns": (lambda: ttnn.sum(on(a), 0), a.sum(0), SUMMED),
        "mean": (lambda: ttnn.mean(on(a), -1), a.mean(-1), SUMMED),
        "max": (lambda: ttnn.max(on(a), -1), a.max(-1), EXACT),
        "var": (lambda: ttnn.var(on(a), -1), a.var(-1, ddof=1), SUMMED),
        "argmax": (lambda: ttnn.argmax(rows(a), dim=-1), a.argmax(-1), EXACT),
        "cumsum": (lambda: ttnn.cumsum(on(a), 0), a.cumsum(0), SUMMED),
        "topk": (lambda: ttnn.topk(on(a), 32)[0], -np.sort(-a)[:, :32], EXACT),
        "softmax": (lambda: ttnn.softmax(on(large), -1), softmax(large), 0.05),
        "layer_norm": (lambda: ttnn.layer_norm(on(large)), centred / centred.std(-1, keepdims=True), SUMMED),
        "rms_norm": (
            lambda: ttnn.rms_norm(on(large)),
            large / np.sqrt((large**2).mean(-1, keepdims=True)),
            SUMMED,
        ),
        "attention": attend(False),
        "attention_causal": attend(True),
        "conv2d": (convolve, np.einsum("nhwcij,ocij->nhwo", windows(image, 3, 1), filters), SUMMED),
        "max_pool2d": (
            lambda: ttnn.max_pool2d(
                rows(image.reshape(1, 1, 64, 32)), 1, 8, 8, 32, [2, 2], [2, 2], [0, 0], [1, 1]
            ),
            windows(image, 2, 2).max((-1, -2)),
            EXACT,
        ),
        "embedding": (lambda: ttnn.embedding(rows(ids, ttnn.uint32), rows(a)), a[ids], EXACT),
        "tilize": (lambda: ttnn.tilize(rows(a)), a, EXACT),
        "untilize": (lambda: ttnn.untilize(on(a)), a, EXACT),
        "typecast": (lambda: ttnn.typecast(on(a), ttnn.float32), a, EXACT),
        "typecast_bfp8": (lambda: ttnn.typecast(on(a), ttnn.bfloat8_b), a, ROUNDED),
        "transpose": (lambda: ttnn.transpose(on(stack), -1, -2), stack.swapaxes(-1, -2), EXACT),
        "permute": (lambda: ttnn.permute(on(stack), (1, 0, 2, 3)), stack.swapaxes(0, 1), EXACT),
        "reshape": (lambda: ttnn.reshape(on(a), (32, 128)), a, EXACT),
        "concat": (lambda: ttnn.concat([on(a), on(b)], -1), np.hstack([a, b]), EXACT),
        "slice": (lambda: ttnn.slice(on(a), (32, 0), (64, 32)), a[32:, :32], EXACT),
        "pad": (lambda: ttnn.pad(rows(a), [(0, 3), (0, 16)], 0.0), np.pad(a, [(0, 3), (0, 16)]), EXACT),
        "repeat": (lambda: ttnn.repeat(on(a), (2, 1)), np.tile(a, (2, 1)), EXACT),
        "shard_by_height": (lambda: sharded(large, "HEIGHT", 4, 2), large, EXACT),
        "unshard_by_width": (
            lambda: ttnn.sharded_to_interleaved(sharded(large, "WIDTH", 4, 1)),
            large,
            EXACT,
        ),
        "add_sharded": (lambda: ttnn.add(*[sharded(large, "BLOCK", 2, 2)] * 2), 2 * large, EXACT),
        "relu_sharded": (lambda: ttnn.relu(sharded(large, "HEIGHT", 4, 2)), np.maximum(large, 0), EXACT),
        "matmul_sharded": (
            lambda: ttnn.matmul(sharded(large, "BLOCK", 2, 2), on(large)),
            large @ large,
            SUMMED,
        ),
    }


def run(names):
    """In a process that a fault ends. It says what it starts, so that its parent can go on from the next."""
    import ttnn

    device = ttnn.open_device(device_id=0, l1_small_size=16384)
    known = cases(ttnn, device)
    names = names or list(known)
    for position, name in enumerate(names):
        print("@start", *names[position:], flush=True)
        function, wanted, tolerance = known[name]
        start, wanted = time.monotonic(), np.ravel(wanted).astype(float)
        got = np.ravel(function().cpu().to_list())
        error = abs(got - wanted).max() / abs(wanted).max() if got.shape == wanted.shape else math.inf
        verdict = "right" if error <= tolerance else "WRONG"
        print(f"@end {verdict} {name}: off by {error:.2g}, in {time.monotonic() - start:.1f} s", flush=True)
    ttnn.close_device(device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return run(options.names)
    counts, left = {"right": 0, "WRONG": 0, "stopped": 0}, options.names
    while True:
        command, said = [sys.executable, __file__, "--child", *left], []
        quiet = os.environ | {"TT_LOGGER_LEVEL": "error", "LOGURU_LEVEL": "ERROR"}
        with subprocess.Popen(
            command, env=quiet, text=True, errors="replace", stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as child:
            started = None
            for line in child.stdout:
                if line.startswith("@start"):
                    (started, *left), said = line.split()[1:], []
                elif line.startswith("@end"):
                    counts[line.split()[1]] += 1
                    print(
                        line[5:],
                        *(each for each in said[:3] if each.startswith("warning")),
                        sep="",
                        end="",
                        flush=True,
                    )
                elif not line.startswith("anytile: "):
                    said.append(line)
        if child.returncode:
            counts["stopped"] += 1
            print(
                f"stopped {started}:",
                "".join(
                    said[:1] + [each for each in said[1:] if "error" in each.lower() or "  at " in each][:8]
                ),
                flush=True,
            )
        if not (child.returncode and started and left):
            print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
            return counts["right"] < sum(counts.values())


if __name__ == "__main__":
    sys.exit(main())
