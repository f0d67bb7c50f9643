"""Runs a launch over a link. The simulated board and the real one get the same requests."""

import struct

from anytile import DeadlockError, KernelFault
from anytile.backend.support import count_text
from anytile.fpga._board.protocol import FIFO_BYTES, PAYLOAD_BYTES, POLL, START, Link, Reply
from anytile.fpga._board.words import Sink, Source
from anytile.fpga._codegen.rtl.ports import Traffic


class OtherDesign(Exception):
    """The board holds a bitstream from other sources."""


def launch(link: Link, traffic: Traffic, name: str, design_id: int) -> None:
    def request(channel: int, data: bytes = b"") -> Reply:
        reply = link.request(channel, data)
        if reply.design_id != design_id:
            raise OtherDesign
        if not reply.is_started:
            raise KernelFault(
                f"{name}: the board was loaded again in the middle of a launch; repeat the call"
            )
        return reply

    sources = [Source(port, channel) for channel, port in enumerate(traffic.inputs, START + 1)]
    sinks = [Sink(port, channel) for channel, port in enumerate(traffic.outputs, sources[-1].channel + 1)]
    streams: list[Source | Sink] = [*sources, *sinks]
    reply = request(START, b"".join(struct.pack("<I", bits) for _, bits in traffic.scalars))
    while not all(stream.is_finished for stream in streams):
        earlier = reply
        for source in sources:
            if data := source.take(min(PAYLOAD_BYTES, FIFO_BYTES - reply.levels[source.channel])):
                reply = request(source.channel, data)
        for sink in sinks:
            if reply.levels[sink.channel]:
                reply = request(sink.channel)
                sink.put(reply.data)
        if reply is earlier:  # nothing could be sent or fetched
            if reply.is_idle:
                raise DeadlockError(_describe_stall(name, streams))
            reply = request(POLL)


def _describe_stall(name: str, streams: list[Source | Sink]) -> str:
    lines = [f"{name} stalled on the board: no word moves"]
    for stream in streams:
        verb = "was sent" if isinstance(stream, Source) else "gave"
        words = count_text(stream.port.words, "word")
        lines.append(f"  port {stream.port.name} {verb} {stream.words_done:,} of {words}")
    return "\n".join(lines)
