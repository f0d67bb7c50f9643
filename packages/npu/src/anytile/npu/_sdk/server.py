"""The card behind a host's XRT library, which starts this with a socket as its standard input.

A message is a count of fields and then each with its length, in 64-bit numbers. The first field of a reply
is empty, or else says why the request was refused. A fault ends this process, and so the host. A hang is
printed, and its context stays hung.
"""

import functools
import struct
import sys
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from anytile import CompileError, DeadlockError, ResourceError
from anytile.npu._sdk.card import Address, Context, check_room_for_context, open_card
from anytile.npu._sdk.products import Bundle

_NUMBER = struct.Struct("Q")


def server(arguments: Sequence[str]) -> None:
    unpack = functools.lru_cache(16)(Bundle.sent)
    contexts: dict[bytes, Context] = {}
    hung: set[Context] = set()
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as replies, open_card() as card:

        def run(
            name: bytes, kernel: bytes, instructions: bytes, given: bytes, scratchpad: bytes, *memories: bytes
        ) -> list[bytes]:
            """`given` has a word for each argument: a number, or a buffer's position, + and an offset."""
            arrays = [np.frombuffer(memory, np.uint8).copy() for memory in memories]
            words = [[int(number) for number in word.split(b"+")] for word in given.split()]
            values = [Address(arrays[first], *rest) if rest else first for first, *rest in words]
            if (context := contexts[name]) in hung:
                return [b"hung"]
            try:
                if instructions:
                    context.run(kernel.decode(), unpack(instructions), values, scratchpad)
                else:  # a full ELF has one design, with its instructions
                    context.run(*next(iter(context.kernels.items())), values, scratchpad)
            except DeadlockError as error:
                print(f"xrt (simulated): error: {error}", file=sys.stderr, flush=True)
                hung.add(context)
                return [b"hung"]
            return [b"completed", *(array.tobytes() for array in arrays)]

        while request := _receive(requests):
            verb, name, *fields = request
            reply = [b""]
            try:
                if verb == b"open":
                    check_room_for_context(card, len(contexts))
                    contexts[name] = Context(card, Bundle.kernels(fields[0], "the file"))
                elif verb == b"close":
                    hung.discard(contexts.pop(name))
                else:
                    reply += run(name, *fields)
            except (CompileError, ResourceError) as error:
                reply = [str(error).encode(errors="replace")]
            replies.write(_NUMBER.pack(len(reply)))
            replies.writelines(part for field in reply for part in (_NUMBER.pack(len(field)), field))
            replies.flush()


def _receive(stream: BinaryIO) -> list[bytes]:
    """Nothing, once the host has ended."""

    def number() -> int:
        return int.from_bytes(stream.read(_NUMBER.size), "little")

    return [stream.read(number()) for _ in range(number())]
