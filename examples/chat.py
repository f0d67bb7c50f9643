"""Chat with a language model from the Hugging Face hub, on any device.

python examples/chat.py "What is a systolic array?" --device npu:npu2
"""

import argparse
import sys
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate")
    arguments = parser.parse_args()

    print(f"loading {arguments.model} ...", file=sys.stderr)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.bfloat16)
    model.forward = torch.compile(
        model.forward, backend="anytile", dynamic=False, options={"device": arguments.device}
    )

    chat = [{"role": "user", "content": arguments.prompt}]
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    else:
        prompt = tokenizer(arguments.prompt, return_tensors="pt")
    print(f"compiling for {arguments.device} ...", file=sys.stderr)
    start = time.perf_counter()
    tokens = model.generate(
        **prompt,
        max_new_tokens=arguments.tokens,
        do_sample=False,
        cache_implementation="static",  # every step then has the same shapes
        streamer=TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
    )
    count = tokens.shape[1] - prompt["input_ids"].shape[1]
    print(f"{count} tokens in {time.perf_counter() - start:.1f} s, with compiling", file=sys.stderr)


if __name__ == "__main__":
    main()
