"""Embed sentences with all-MiniLM-L6-v2, written as one NumPy function that runs on a device.

    pip install tokenizers huggingface_hub
    python examples/embed.py --device tenstorrent "A cat sits on the mat." "The kitten is on a rug."

The host only looks the tokens up, as an accelerator cannot gather.
"""

import argparse
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray
from safetensors.numpy import load_file

import anytile as at
from anytile import ops

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")
MAX_TOKENS = 256  # what the model was trained to read

Array = NDArray[Any]


def encode(weights: Mapping[str, Array], config: Mapping[str, Any], words: Array) -> Array:
    """BERT with mean pooling, given its weights under their Hugging Face names."""

    def linear(x: Array, name: str) -> Any:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x: Array, name: str) -> Array:
        weight, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return ops.layer_norm(x, weight, bias, config["layer_norm_eps"])

    def heads(x: Array) -> Array:
        return x.reshape(len(x), config["num_attention_heads"], -1).swapaxes(0, 1)

    positions = weights["embeddings.position_embeddings.weight"][: len(words)]
    x = norm(words + positions + weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        q, k, v = (heads(linear(x, f"{layer}.attention.self.{role}")) for role in ("query", "key", "value"))
        attended = ops.attention(q, k, v).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + linear(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = ops.gelu(linear(x, f"{layer}.intermediate.dense"))
        x = norm(x + linear(wide, f"{layer}.output.dense"), f"{layer}.output")
    total = x.sum(axis=0)
    embedding: Array = total / np.linalg.norm(total)
    return embedding


def encoder(
    device: at.Device, weights: Mapping[str, Array], config: Mapping[str, Any]
) -> Callable[[Sequence[int]], Array]:
    """The kernel captures the weights, so they are sent to the device once."""
    narrow = {name: weight.astype(bfloat16) for name, weight in weights.items()}
    words = narrow.pop("embeddings.word_embeddings.weight")
    kernel = device.kernel(functools.partial(encode, narrow, config), dtype=np.float32)
    return lambda tokens: kernel(words[tokens]).numpy()


def find_model(model: str) -> Path:
    if Path(model).is_dir():
        folder = Path(model)
    else:
        from huggingface_hub import hf_hub_download

        folder, *_ = [Path(hf_hub_download(model, file)).parent for file in FILES]
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise FileNotFoundError(f"{folder} lacks {', '.join(missing)}; give the folder of a copy of {MODEL}")
    return folder


def load_tokenizer(file: Path) -> Any:
    from tokenizers import Tokenizer

    settings = json.loads(file.read_bytes())
    settings["padding"] = None
    settings["truncation"] = {"max_length": MAX_TOKENS, "strategy": "LongestFirst", "stride": 0}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    # Version 1 has this step, and `transformers` still installs an older one.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def embed(sentences: Sequence[str], spec: str, model: str = MODEL) -> NDArray[np.float32]:
    with at.device(spec) as device:
        folder = find_model(model)
        tokenizer = load_tokenizer(folder / "tokenizer.json")
        config = json.loads((folder / "config.json").read_bytes())
        run = encoder(device, load_file(folder / "model.safetensors"), config)
        return np.stack([run(tokenizer.encode(sentence).ids) for sentence in sentences])


def main() -> None:
    examples = ["A cat sits on the mat.", "The kitten is resting on a rug.", "Interest rates rose again."]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sentences", nargs="*", default=examples)
    parser.add_argument("--device", default="cpu", metavar="SPEC")
    parser.add_argument("--model", default=MODEL, help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("-o", "--output", type=Path, help="save the embeddings to this .npy file")
    args = parser.parse_args()
    try:
        embeddings = embed(args.sentences, args.device, args.model)
        if args.output:
            np.save(args.output, embeddings)
    except ModuleNotFoundError as error:
        parser.exit(1, f"error: {error}; run: pip install tokenizers huggingface_hub\n")
    except (at.AnytileError, OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")
    print("cosine with the first sentence, the embedding's first values, and the sentence:")
    for sentence, embedding in zip(args.sentences, embeddings, strict=True):
        start = " ".join(f"{value:+.4f}" for value in embedding[:4])
        print(f"{embedding @ embeddings[0]:6.3f}  [{start} ...]  {sentence}")


if __name__ == "__main__":
    main()
