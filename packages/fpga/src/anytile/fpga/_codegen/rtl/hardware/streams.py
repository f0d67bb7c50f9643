"""Streams with the AXI-Stream handshake, and the forks and FIFOs between them. A packet is one row."""

from collections.abc import Sequence

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal

from anytile.kernels.fpga.rtl.pipeline import Value, wire

FIFO_LATENCY = 3
FULL_RATE_DEPTH = 4
"""Enough for a FIFO to pass a word on every clock."""
SKID_WORDS = 2


class Stream:
    """Words of `lanes` elements. `keep` has a bit a lane, and a clear one pads the last word of a row."""

    def __init__(self, name: str, bits: int, lanes: int) -> None:
        self.name = name
        self.bits = bits
        self.lanes = lanes
        self.data = Signal(bits * lanes, name=f"{name}_data")
        self.keep = Signal(lanes, name=f"{name}_keep")
        self.last = Signal(name=f"{name}_last")
        self.valid = Signal(name=f"{name}_valid")
        self.ready = Signal(name=f"{name}_ready")

    @property
    def payload(self) -> Value:
        return Cat(self.data, self.keep, self.last)

    def lane(self, lane: int) -> Value:
        return self.data[lane * self.bits : (lane + 1) * self.bits]

    def like(self, name: str) -> "Stream":
        return Stream(name, self.bits, self.lanes)


def fork(m: Module, name: str, valid: Value, branches: Sequence[Stream]) -> Value:
    """Offer a word to each branch until it takes it, and return whether all have or now do.

    No branch's `valid` waits for another's `ready`, which AXI forbids.
    """
    if len(branches) == 1:
        m.d.comb += branches[0].valid.eq(valid)
        return branches[0].ready
    taken = Signal(len(branches), name=f"{name}_taken")
    served = taken | Cat(branch.ready for branch in branches)
    ready = wire(m, served.all(), f"{name}_served")
    m.d.comb += [branch.valid.eq(valid & ~taken[n]) for n, branch in enumerate(branches)]
    m.d.sync += taken.eq(served & (valid & ~ready).replicate(len(branches)))
    return ready


def broadcast(m: Module, source: Stream, branches: Sequence[Stream]) -> None:
    m.d.comb += source.ready.eq(fork(m, source.name, source.valid, branches))
    m.d.comb += [branch.payload.eq(source.payload) for branch in branches]


def fifo(m: Module, name: str, depth: int, source: Stream, sink: Stream) -> dict[str, Value]:
    """Join two streams through a FIFO, and return the signals that tell its state."""
    level = Signal(range(depth + 1), name=f"{name}_level")
    m.submodules[name] = Instance(
        "anytile_fifo",
        p_WIDTH=len(source.payload),
        p_DEPTH=depth,
        i_clk=ClockSignal(),
        i_rst=ResetSignal(),
        i_in_data=source.payload,
        i_in_valid=source.valid,
        o_in_ready=source.ready,
        o_out_data=sink.payload,
        o_out_valid=sink.valid,
        i_out_ready=sink.ready,
        o_level=level,
    )
    return {"level": level, "full": ~source.ready, "push": source.valid & source.ready}


def far_fifo(m: Module, name: str, depth: int, source: Stream, sink: Stream) -> dict[str, Value]:
    """A FIFO whose last two words lie in registers beside the reader, so that no handshake goes far.

    A word takes a clock longer to cross it.
    """
    if depth <= SKID_WORDS:
        return fifo(m, name, depth, source, sink)
    near = sink.like(f"{name}_near")
    signals = fifo(m, name, depth - SKID_WORDS, source, near)
    head, spare = (Signal(len(sink.payload), name=f"{name}_{n}", reset_less=True) for n in ("head", "spare"))
    has_spare = Signal(name=f"{name}_has_spare")
    m.d.comb += [near.ready.eq(~has_spare), sink.payload.eq(head)]
    with m.If(~has_spare):
        m.d.sync += [spare.eq(near.payload), has_spare.eq(near.valid)]
    with m.If(~sink.valid | sink.ready):
        m.d.sync += [
            head.eq(Mux(has_spare, spare, near.payload)),
            sink.valid.eq(has_spare | near.valid),
            has_spare.eq(0),
        ]
    return signals | {"level": signals["level"] + has_spare + sink.valid}


def credit_fifo(
    m: Module, latency: int, entering: Value, source: Stream, sink: Stream, is_far: bool = False
) -> Value:
    """End a pipeline that never stalls in a FIFO, and return whether that has room for one more word.

    A word takes its place in the FIFO as it enters the pipeline, `latency` clocks before it gets there.
    """
    depth = latency + FULL_RATE_DEPTH + is_far
    # The registers of a far FIFO may be empty while its RAM is full, so they are no places to count on.
    (far_fifo if is_far else fifo)(m, f"{sink.name}_fifo", depth + SKID_WORDS * is_far, source, sink)
    taken, has_room = Signal(range(depth + 1), name="places_taken"), Signal(name="has_room", init=1)
    with m.If(entering != (sink.valid & sink.ready)):
        m.d.sync += [
            taken.eq(Mux(entering, taken + 1, taken - 1)),
            has_room.eq(~entering | (taken != depth - 1)),
        ]
    return has_room


def axi_ports(m: Module, stream: Stream, *, incoming: bool) -> list[Value]:
    """The ports that bring a stream in or out of the kernel. Outside, `tkeep` has a bit a byte."""
    element_bytes = stream.bits // 8
    widths = {"tdata": len(stream.data), "tkeep": len(stream.data) // 8, "tlast": 1, "tvalid": 1, "tready": 1}
    ports = [Signal(width, name=f"{stream.name}_{suffix}") for suffix, width in widths.items()]
    data, keep, last, valid, ready = ports
    # Every word has a first element, so no logic need carry its bit.
    if incoming:
        kept = Cat(Const(1), keep[element_bytes::element_bytes])
        m.d.comb += [stream.payload.eq(Cat(data, kept, last)), stream.valid.eq(valid), ready.eq(stream.ready)]
    else:
        kept = Cat(bit.replicate(element_bytes) for bit in [Const(1), *stream.keep[1:]])
        m.d.comb += [data.eq(stream.data), keep.eq(kept), last.eq(stream.last)]
        m.d.comb += [valid.eq(stream.valid), stream.ready.eq(ready)]
    return ports
