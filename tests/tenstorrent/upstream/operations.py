"""Runs common operations of a real ttnn on the simulator, and compares each with PyTorch in float64.

    anytile sdk tenstorrent -- python tests/tenstorrent/upstream/operations.py TTNN_PYTHON [NAME...]

`python` has PyTorch, and TTNN_PYTHON has ttnn. A result is right if it is within a case's tolerance, as a
share of the reference's largest magnitude.
"""

import argparse
import importlib
import json
import math
import operator
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

EXACT, ROUNDED, SUMMED = 0, 2**-6, 0.04
SOFTMAX = 0.05  # its fast exp is by itself up to 3.4% off
rng = np.random.default_rng(0)


def normal(*shape):
    """Values that bfloat16 holds exactly."""
    return (rng.normal(size=shape).astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


def cases(ttnn=None, device=None, torch=None):
    """The 60 common ones, and more. Each has what to run with ttnn, the same with PyTorch, and a tolerance.

    A process has only one of the two libraries.
    """
    f = torch and torch.nn.functional

    def t(array):
        return torch.from_numpy(array).double()

    def host(array, dtype="bfloat16", layout="ROW_MAJOR", *where):
        kinds = getattr(ttnn, dtype), getattr(ttnn, f"{layout}_LAYOUT")
        return ttnn.Tensor(array.ravel().tolist(), list(array.shape), *kinds, *where)

    def on(array, dtype="bfloat16", layout="TILE", memory="DRAM"):
        return host(array, dtype, layout, device, getattr(ttnn, f"{memory}_MEMORY_CONFIG"))

    def rows(array, dtype="bfloat16"):
        return on(array, dtype, "ROW_MAJOR")

    def sharded(array, strategy, x, y):
        grid, kind = ttnn.CoreGrid(x=x, y=y), getattr(ttnn.ShardStrategy, strategy)
        return ttnn.to_memory_config(on(array), ttnn.create_sharded_memory_config(array.shape, grid, kind))

    def alike(name, arrays, *options, within=ROUNDED):
        """For what has the same name and arguments in both."""
        return (
            lambda: getattr(ttnn, name)(*map(on, arrays), *options),
            lambda: (getattr(torch, name, None) or getattr(f, name))(*map(t, arrays), *options),
            within,
        )

    def attention(causal):
        return (
            lambda: ttnn.transformer.scaled_dot_product_attention(on(q), on(k), on(v), is_causal=causal),
            lambda: f.scaled_dot_product_attention(t(q), t(k), t(v), is_causal=causal),
            SUMMED,
        )

    def convolve():
        sizes = {"batch_size": 1, "input_height": 8, "input_width": 8, "in_channels": 32, "out_channels": 32}
        window = {"kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1)}
        return ttnn.conv2d(
            input_tensor=rows(image), weight_tensor=host(filters), device=device, **window, **sizes
        )

    def of_image(function, *options, **more):
        return function(t(image).permute(0, 3, 1, 2), *options, **more).permute(0, 2, 3, 1)

    def pool(name, within, *dilation):
        sizes = 1, 8, 8, 32, [2, 2], [2, 2], [0, 0], *dilation
        return (
            lambda: getattr(ttnn, name)(rows(image.reshape(1, 1, 64, 32)), *sizes),
            lambda: of_image(getattr(f, name), 2),
            within,
        )

    def keeps(array, function, within=EXACT):
        return function, lambda: t(array), within

    a, b, row, large, stack = (normal(*s) for s in [(64, 64), (64, 64), (1, 64), (256, 256), (2, 3, 32, 64)])
    q, k, v = (normal(1, 2, 64, 32) for _ in range(3))
    image, filters = normal(1, 8, 8, 32), normal(32, 32, 3, 3)
    positive, ids, whole = abs(a), rng.integers(0, 64, (1, 32)), rng.integers(-999, 999, (64, 64))
    positive[positive < 0.25] = 1
    distinct = rng.permuted(np.tile(np.arange(-64, 64, dtype=np.float32), (32, 1)), axis=1)
    common = {
        **{
            name: alike(name, [a])
            for name in ("exp", "relu", "gelu", "silu", "sigmoid", "tanh", "neg", "cos")
        },
        **{name: alike(name, [positive]) for name in ("log", "sqrt", "rsqrt", "reciprocal")},
        **{name: alike(name, [a, b]) for name in ("add", "subtract", "multiply", "maximum", "gt")},
        "divide": alike("divide", [a, positive]),
        "add_row": alike("add", [a, row]),
        "multiply_scalar": alike("multiply", [a], 2.5),
        "add_int32": (lambda: ttnn.add(on(whole, "int32"), on(whole, "int32")), lambda: 2 * t(whole), EXACT),
        "add_in_l1": (lambda: ttnn.add(on(a, memory="L1"), on(b)), lambda: t(a) + t(b), ROUNDED),
        "where": (
            lambda: ttnn.where(on((a > 0) * 1.0), on(a), on(b)),
            lambda: t(a).where(t(a) > 0, t(b)),
            EXACT,
        ),
        "matmul": alike("matmul", [a, b], within=SUMMED),
        "matmul_256": alike("matmul", [large, large], within=SUMMED),
        "matmul_batched": alike("matmul", [stack, b], within=SUMMED),
        "matmul_bfp8": (lambda: ttnn.matmul(on(a), on(b, "bfloat8_b")), lambda: t(a) @ t(b), SUMMED),
        "linear": (
            lambda: ttnn.linear(on(a), on(b), bias=on(row)),
            lambda: f.linear(t(a), t(b).T, t(row)),
            SUMMED,
        ),
        "sum_rows": alike("sum", [a], -1, within=SUMMED),
        "sum_columns": alike("sum", [a], 0, within=SUMMED),
        "mean": alike("mean", [a], -1, within=SUMMED),
        "max": (lambda: ttnn.max(on(a), -1), lambda: t(a).amax(-1), EXACT),
        "var": alike("var", [a], -1, within=ROUNDED),
        "argmax": (lambda: ttnn.argmax(rows(a), dim=-1), lambda: t(a).argmax(-1), EXACT),
        "cumsum": alike("cumsum", [a], 0, within=SUMMED),
        "topk": alike("topk", [distinct], 32, within=EXACT),
        "softmax": alike("softmax", [large], -1, within=SOFTMAX),
        "layer_norm": (lambda: ttnn.layer_norm(on(large)), lambda: f.layer_norm(t(large), [256]), SUMMED),
        "rms_norm": (lambda: ttnn.rms_norm(on(large)), lambda: f.rms_norm(t(large), [256]), SUMMED),
        "attention": attention(causal=False),
        "attention_causal": attention(causal=True),
        "conv2d": (convolve, lambda: of_image(f.conv2d, t(filters), padding=1), SUMMED),
        "max_pool2d": pool("max_pool2d", EXACT, [1, 1]),
        "embedding": (
            lambda: ttnn.embedding(rows(ids, "uint32"), rows(a)),
            lambda: f.embedding(t(ids).long(), t(a)),
            EXACT,
        ),
        "tilize": keeps(a, lambda: ttnn.tilize(rows(a))),
        "untilize": keeps(a, lambda: ttnn.untilize(on(a))),
        "typecast": keeps(a, lambda: ttnn.typecast(on(a), ttnn.float32)),
        "typecast_bfp8": keeps(a, lambda: ttnn.typecast(on(a), ttnn.bfloat8_b), ROUNDED),
        "transpose": alike("transpose", [stack], -1, -2, within=EXACT),
        "permute": alike("permute", [stack], (1, 0, 2, 3), within=EXACT),
        "reshape": alike("reshape", [a], (32, 128), within=EXACT),
        "concat": (lambda: ttnn.concat([on(a), on(b)], -1), lambda: torch.cat([t(a), t(b)], -1), EXACT),
        "slice": (lambda: ttnn.slice(on(a), (32, 0), (64, 32)), lambda: t(a)[32:, :32], EXACT),
        "pad": (lambda: ttnn.pad(rows(a), [(0, 3), (0, 16)], 0.0), lambda: f.pad(t(a), (0, 16, 0, 3)), EXACT),
        "repeat": (lambda: ttnn.repeat(on(a), (2, 1)), lambda: t(a).repeat(2, 1), EXACT),
        "shard_by_height": keeps(large, lambda: sharded(large, "HEIGHT", 4, 2)),
        "unshard_by_width": keeps(large, lambda: ttnn.sharded_to_interleaved(sharded(large, "WIDTH", 4, 1))),
        "add_sharded": (lambda: ttnn.add(*[sharded(large, "BLOCK", 2, 2)] * 2), lambda: 2 * t(large), EXACT),
        "relu_sharded": (lambda: ttnn.relu(sharded(large, "HEIGHT", 4, 2)), lambda: t(large).relu(), EXACT),
        "matmul_sharded": (
            lambda: ttnn.matmul(sharded(large, "BLOCK", 2, 2), on(large)),
            lambda: t(large) @ t(large),
            SUMMED,
        ),
    }

    def exactly():
        return ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4, fp32_dest_acc_en=True)

    def long_attention(**options):
        chunks = ttnn.SDPAProgramConfig(
            compute_with_storage_grid_size=(2, 2), q_chunk_size=128, k_chunk_size=256
        )
        return ttnn.transformer.scaled_dot_product_attention(*map(on, long), program_config=chunks, **options)

    long, ragged, wide = normal(3, 1, 2, 512, 64), normal(37, 70), normal(32, 8192)
    unary = """abs sign square floor ceil trunc erf erfc expm1 exp2 sin atan sinh mish tanhshrink softsign
        selu hardsigmoid softshrink hardshrink softplus hardswish"""
    more = {
        **{name: alike(name, [a]) for name in unary.split()},
        **{name: alike(name, [positive]) for name in ("log2", "log10", "log1p")},
        **{
            name: alike(name, [a, positive])
            for name in ("minimum", "atan2", "xlogy", "logaddexp", "logaddexp2", "fmod", "remainder", "le")
        },
        "pow": alike("pow", [positive], 2.5),
        "rpow": (lambda: ttnn.rpow(on(a), 3.0), lambda: 3 ** t(a), ROUNDED),
        "leaky_relu": alike("leaky_relu", [a], 0.25),
        "clamp": alike("clamp", [a], -0.5, 0.5),
        "lerp": alike("lerp", [a, b, positive]),
        "tril": alike("tril", [a], within=EXACT),
        "gelu_bw": (
            lambda: ttnn.gelu_bw(on(b), on(a)),
            lambda: torch.ops.aten.gelu_backward(t(b), t(a)),
            ROUNDED,
        ),
        "tanh_bw": (lambda: ttnn.tanh_bw(on(b), on(a)), lambda: t(b) / t(a).cosh() ** 2, ROUNDED),
        "neg_int32": (lambda: ttnn.neg(on(whole, "int32")), lambda: -t(whole), EXACT),
        "relu_int32": (lambda: ttnn.relu(on(whole, "int32")), lambda: t(whole).relu(), EXACT),
        "eqz_uint32": (lambda: ttnn.eqz(on(whole % 2, "uint32")), lambda: t(whole % 2) == 0, EXACT),
        "add_float32": (lambda: ttnn.add(on(a, "float32"), on(b, "float32")), lambda: t(a) + t(b), 2**-23),
        "add_uint16": (lambda: ttnn.add(*[on(abs(whole), "uint16")] * 2), lambda: 2 * t(whole).abs(), EXACT),
        "int32_to_uint16": keeps(abs(whole), lambda: ttnn.typecast(on(abs(whole), "int32"), ttnn.uint16)),
        "uint16_to_float32": keeps(abs(whole), lambda: ttnn.typecast(on(abs(whole), "uint16"), ttnn.float32)),
        "int32_to_bfp8": keeps(whole, lambda: ttnn.typecast(on(whole, "int32"), ttnn.bfloat8_b), ROUNDED),
        "bfp8_to_float32": keeps(a, lambda: ttnn.typecast(on(a, "bfloat8_b"), ttnn.float32), ROUNDED),
        "sum_ragged": alike("sum", [ragged], -1, within=SUMMED),
        "sum_all": alike("sum", [positive], within=SUMMED),
        "sum_outer": alike("sum", [stack], 1, within=SUMMED),
        "min": (lambda: ttnn.min(on(ragged), 0), lambda: t(ragged).amin(0), EXACT),
        "std_columns": alike("std", [ragged], 0),
        "var_all": alike("var", [large]),
        "sort": alike("sort", [distinct], within=EXACT),
        "topk_wide": (lambda: ttnn.topk(on(wide), 32)[0], lambda: t(wide).topk(32)[0], EXACT),
        "gather": (
            lambda: ttnn.gather(on(a), 1, on(whole % 64, "uint32")),
            lambda: t(a).gather(1, t(whole % 64).long()),
            EXACT,
        ),
        "softmax_ragged": alike("softmax", [ragged], -1, within=SOFTMAX),
        "softmax_outer": alike("softmax", [stack], 1, within=SOFTMAX),
        "layer_norm_small": (lambda: ttnn.layer_norm(on(a)), lambda: f.layer_norm(t(a), [64]), SUMMED),
        "layer_norm_welford": (
            lambda: ttnn.layer_norm(
                on(large),
                program_config=ttnn.LayerNormDefaultProgramConfig(use_welford=True),
                recip_tensor=ttnn.create_layer_norm_reciprocals(
                    device, ttnn.num_cores_to_corerangeset(72, ttnn.CoreCoord(8, 9), True), 256
                ),
            ),
            lambda: f.layer_norm(t(large), [256]),
            SUMMED,
        ),
        "matmul_ragged": alike("matmul", [ragged, ragged.T.copy()], within=SUMMED),
        "linear_silu": (
            lambda: ttnn.linear(
                on(a), on(b), bias=on(row), activation="silu", core_grid=ttnn.CoreGrid(x=2, y=2)
            ),
            lambda: f.silu(t(a) @ t(b) + t(row)),
            SUMMED,
        ),
        "attention_long": (
            lambda: long_attention(is_causal=True),
            lambda: f.scaled_dot_product_attention(*t(long), is_causal=True),
            SUMMED,
        ),
        "attention_long_hifi4": (
            lambda: long_attention(is_causal=False, compute_kernel_config=exactly()),
            lambda: f.scaled_dot_product_attention(*t(long)),
            SUMMED,
        ),
        "avg_pool2d": pool("avg_pool2d", ROUNDED),
        "upsample": (
            lambda: ttnn.upsample(rows(image), 2),
            lambda: of_image(f.interpolate, scale_factor=2),
            EXACT,
        ),
    }
    return common, more


def several(results):
    return results if isinstance(results, tuple | list) else [results]


def run(folder, *names):
    """In ttnn's process, which a fault ends."""
    ttnn = importlib.import_module("ttnn")
    device = ttnn.open_device(device_id=0, l1_small_size=16384)
    known = operator.or_(*cases(ttnn, device))
    for name in names:
        results = [np.ravel(each.cpu().to_list()) for each in several(known[name][0]())]
        np.save(Path(folder, name), np.concatenate(results))
        print("@done", flush=True)
    ttnn.close_device(device)


def outcomes(python, names):
    """Each name, with its result or None, and what was said on the way."""
    quiet = os.environ | {"TT_LOGGER_LEVEL": "error", "LOGURU_LEVEL": "ERROR"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    with tempfile.TemporaryDirectory() as folder:
        while names:
            said = []
            with subprocess.Popen(
                [python, __file__, "--child", folder, *names], env=quiet, **output
            ) as child:
                for line in child.stdout:
                    if line.startswith("@done"):
                        yield names[0], np.load(Path(folder, f"{names.pop(0)}.npy")), said
                        said = []
                    elif not line.startswith("anytile: compiling"):
                        said.append(line)
            if names:
                yield names.pop(0), None, said


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="one that has ttnn")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--keep", type=Path, help="a file of results; what was right before is not run again")
    parser.add_argument(
        "--more", action="store_true", help="run others instead; one needs PyTorch beside ttnn"
    )
    options = parser.parse_intermixed_args()
    common, more = cases(torch=importlib.import_module("torch"))
    verdicts = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    names = [
        name for name in options.names or (more if options.more else common) if verdicts.get(name) != "right"
    ]
    for name, got, said in outcomes(options.python, names):
        if got is None:
            verdicts[name] = "stopped"
            print(f"stopped {name}:", *said[:70], flush=True)
        else:
            _, reference, tolerance = (common | more)[name]
            wanted = np.concatenate([each.double().numpy().ravel() for each in several(reference())])
            error = abs(got - wanted).max() / abs(wanted).max() if got.shape == wanted.shape else math.inf
            verdicts[name] = "right" if error <= tolerance else "WRONG"
            print(f"{verdicts[name]} {name}: off by {error:.2g}\n", *said, sep="", end="", flush=True)
        if options.keep:
            options.keep.write_text(json.dumps(verdicts))
    counts = Counter(verdicts.values())
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("right", "WRONG", "stopped")))
    return counts["right"] < counts.total()


if __name__ == "__main__":
    sys.exit(run(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main())
