"""Engines that answer a prompt with SmolLM2. Each call gives the seconds for the prompt, and for a token."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from transformers import AutoModelForCausalLM, StaticCache

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = np.random.default_rng(0).integers(100, 4000, 256)
TOKENS = 32
_THREADS = len(os.sched_getaffinity(0))

Engine: TypeAlias = Callable[[], tuple[float, float]]


def load(dtype: Any = torch.bfloat16) -> Any:
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)


def stepper(model: Any, backend: str | None) -> Callable[..., Any]:
    """From tokens to the next one. With no tokens, it starts again from the prompt."""
    config = model.config
    forward = torch.compile(model, backend=backend, dynamic=False, fullgraph=True) if backend else model
    cache = StaticCache(config, len(PROMPT) + TOKENS)
    cache.early_initialization(1, config.num_key_value_heads, config.head_dim, model.dtype, "cpu")

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def step(tokens: Any = None) -> Any:
        if tokens is None:
            cache.reset()
            tokens = torch.tensor(PROMPT[None])
        logits = forward(tokens, cache=cache, logits_to_keep=1).logits
        return torch.tensor([[logits.float().numpy().argmax()]])

    return step  # type: ignore[no-any-return]


def pytorch(model: Any, backend: str | None) -> Engine:
    step = stepper(model, backend)
    return lambda: _timed(step, step)


def llama_cpp(gguf: Path) -> Engine:
    """Its own benchmark picks no tokens."""

    def run() -> tuple[float, float]:
        def seconds(options: str) -> float:
            command = ["llama-bench", "-m", str(gguf), *f"-t {_THREADS} -r 1 -o json {options}".split()]
            output = subprocess.run(command, capture_output=True, check=True).stdout
            return float(json.loads(output)[0]["avg_ns"]) / 1e9

        return seconds(f"-p {len(PROMPT)} -n 0"), seconds(f"-p 0 -n {TOKENS} -d {len(PROMPT)}") / TOKENS

    return run


def onnx_runtime(folder: Path) -> Engine:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    builder = f"-m onnxruntime_genai.models.builder -m {MODEL} -p int8 -e cpu --extra_options hf_token=false"
    places = ["-o", str(folder), "-c", str(folder / "downloads")]
    subprocess.run([sys.executable, *builder.split(), *places], capture_output=True, check=True)
    model = genai.Model(str(folder))

    def run() -> tuple[float, float]:
        options, length = genai.GeneratorParams(model), len(PROMPT) + TOKENS + 1
        options.set_search_options(min_length=length, max_length=length)
        generator = genai.Generator(model, options)

        def first() -> None:
            generator.append_tokens(PROMPT)
            generator.generate_next_token()

        return _timed(first, lambda _: generator.generate_next_token())

    return run


def openvino(model: Path) -> Engine:
    import openvino as ov
    import openvino_genai as genai

    pipeline = genai.LLMPipeline(str(model), "CPU", INFERENCE_NUM_THREADS=_THREADS, ATTENTION_BACKEND="SDPA")

    def run() -> tuple[float, float]:
        result = pipeline.generate(ov.Tensor(PROMPT[None]), max_new_tokens=TOKENS + 1, ignore_eos=True)
        return result.perf_metrics.get_ttft().mean / 1e3, result.perf_metrics.get_tpot().mean / 1e3

    return run


def _timed(first: Callable[[], Any], following: Callable[[Any], Any]) -> tuple[float, float]:
    start = time.perf_counter()
    token = first()
    middle = time.perf_counter()
    for _ in range(TOKENS):
        token = following(token)
    return middle - start, (time.perf_counter() - middle) / TOKENS


if __name__ == "__main__":  # the seconds to a first token, once the model is loaded
    loaded = load()
    began = time.perf_counter()
    stepper(loaded, sys.argv[1])()
    print(time.perf_counter() - began)
