"""SmolLM2-135M on the CPU, beside other engines. llama.cpp's `llama-bench` must be on the PATH."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import torch
from torchao import quantization
from transformers import AutoTokenizer

from anytile import _text
from benchmarks import _engines, _gguf
from benchmarks._harness import TURN_SECONDS, Case

_ROUNDS = 4
_PYTORCH = "eager", "Inductor"
_OF_INT8 = "llama.cpp", "ONNX Runtime", "OpenVINO"


def _first_token(backend: str) -> float:
    command = [sys.executable, "-m", "benchmarks._engines", backend]
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def _race(folder: Path) -> tuple[dict[str, float], dict[str, float]]:
    """The best seconds of each engine for the prompt, and for a token."""
    model, quantised, gguf = _engines.load(), _engines.load(), folder / "model.gguf"
    quantization.quantize_(quantised, quantization.Int8WeightOnlyConfig())
    _gguf.write(model, AutoTokenizer.from_pretrained(_engines.MODEL), gguf)
    engines = {
        "anytile bf16": _engines.pytorch(model, "anytile"),
        "anytile int8": _engines.pytorch(quantised, "anytile"),
        "eager": _engines.pytorch(model, None),
        "Inductor": _engines.pytorch(model, "inductor"),
        "llama.cpp": _engines.llama_cpp(gguf),
        "ONNX Runtime": _engines.onnx_runtime(folder / "onnx"),
        "OpenVINO": _engines.openvino(gguf),
    }
    as_large = torch.ones(sum(weight.nbytes for weight in model.parameters()) // 4)
    prompts, tokens = dict.fromkeys(engines, float("inf")), dict.fromkeys([*engines, "sum"], float("inf"))
    for _ in range(_ROUNDS):  # the first compiles
        for name, engine in engines.items():
            prompts[name], tokens[name] = map(min, (prompts[name], tokens[name]), engine())
            time.sleep(TURN_SECONDS)
        tokens["sum"] = min(
            tokens["sum"], timeit.timeit(as_large.sum, number=_engines.TOKENS) / _engines.TOKENS
        )
    return prompts, tokens


def cases() -> list[Case]:
    """Some of these peers time themselves, so this prints tables of its own and has no cases."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ANYTILE_CACHE_DIR=f"{folder}/anytile", TORCHINDUCTOR_CACHE_DIR=f"{folder}/torch")
        cold, warm, theirs = map(_first_token, ("anytile", "anytile", "inductor"))
        prompts, tokens = _race(Path(folder))
    times = [[name, f"{prompts[name] * 1e3:.4g}", f"{tokens[name] * 1e3:.3g}"] for name in prompts]
    print(
        _text.table(
            [["engine", "prompt, ms", "token, ms"], *times, ["sum", "", f"{tokens['sum'] * 1e3:.3g}"]]
        )
    )
    print(f"first token: {cold:.3g} s cold, {warm:.3g} s warm; Inductor's, {theirs:.3g} s cold")

    fastest_prompt = min(prompts[name] for name in (*_PYTORCH, *_OF_INT8))
    ratios = [
        ("decoding, bf16", min(tokens[name] for name in _PYTORCH) / tokens["anytile bf16"], 3),
        ("decoding, bf16, over a sum of as many bytes", tokens["sum"] / tokens["anytile bf16"], 0.7),
        ("decoding, int8", min(tokens[name] for name in _OF_INT8) / tokens["anytile int8"], 1.2),
        ("a prompt, bf16", fastest_prompt / prompts["anytile bf16"], 1.2),
        ("a prompt, int8", fastest_prompt / prompts["anytile int8"], 1.2),
        ("first token, cold", theirs / cold, 3),
        ("first token, warm, over 15 s", 15 / warm, 1),
    ]
    rows = [
        [name, f"{speed:.3g}x", f"{least}x", "met" if speed >= least else "MISSED"]
        for name, speed, least in ratios
    ]
    print(_text.table([["work", "speed", "target", ""], *rows]), flush=True)
    if any(row[-1] == "MISSED" for row in rows):
        raise SystemExit(1)
    return []
