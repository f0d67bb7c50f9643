"""Brings the MLIR in a stored pickle up to date."""

import re

_PAD_VALUE = re.compile(r"\bpad_value = (-?\d+) : i32(?=.*!aie\.objectfifo<memref<[\dx]*[a-z]+(\d+)>>)")


def migrate(text: str) -> str:
    """Format version 1 gave a FIFO's padding as one element, where AMD's compiler reads a whole word."""

    def as_word(match: re.Match[str]) -> str:
        bits = min(int(match[2]), 32)
        element = (int(match[1]) % 2**bits).to_bytes(bits // 8, "little")
        return f"padValue = {int.from_bytes(element * (32 // bits), 'little', signed=True)} : i32"

    return _PAD_VALUE.sub(as_word, text)
