"""Runs a launch over a link. The simulated board and the real one get the same requests."""

import struct

from .protocol import FIFO_BYTES, PAYLOAD_BYTES, POLL, START, Link, Reply
from .words import Fault, Sink, Source, Traffic


class Stall(Exception):
    """Its text says how far each port got."""


class OtherDesign(Exception):
    """The board holds a bitstream from other sources."""


def launch(link: Link, traffic: Traffic, name: str, design_id: int) -> None:
    def request(channel: int, data: bytes = b"") -> Reply:
        reply = link.request(channel, data)
        if reply.design_id != design_id:
            raise OtherDesign("the board holds another design")
        if not reply.is_started:
            raise Fault(f"{name}: the board was loaded again in the middle of a launch; repeat the call")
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
                raise Stall(_describe_stall(name, streams))
            reply = request(POLL)


def _describe_stall(name: str, streams: list[Source | Sink]) -> str:
    lines = [f"{name} stalled on the board: no word moves"]
    for stream in streams:
        verb = "was sent" if isinstance(stream, Source) else "gave"
        words = f"{stream.port.words:,} word{'s' * (stream.port.words != 1)}"
        lines.append(f"  port {stream.port.name} {verb} {stream.words_done:,} of {words}")
    return "\n".join(lines)
