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

    text = arguments.prompt
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    # Prompts of about one length then share a graph, which PyTorch keeps on disk.
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    prompt = tokenizer(
        text,
        add_special_tokens=not tokenizer.chat_template,
        padding=True,
        padding_side="left",
        pad_to_multiple_of=32,
        return_tensors="pt",
    )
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
