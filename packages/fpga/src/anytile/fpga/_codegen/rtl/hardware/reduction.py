"""A unit that reduces each row to one value, taking a word a clock."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal

from anytile.backend import Primitive
from anytile.fpga._codegen.rtl.hardware.datapath import Datapath, Timed, as_f32
from anytile.fpga._codegen.rtl.hardware.streams import Stream
from anytile.kernels.fpga.rtl import operator
from anytile.kernels.fpga.rtl.pipeline import delay, wire

# Each reduction's operator, and the float32 that changes no result of it.
REDUCERS = {
    Primitive.ADD: ("f32_add", 0x8000_0000),
    Primitive.MAXIMUM: ("f32_maximum", 0xFF80_0000),
    Primitive.MINIMUM: ("f32_minimum", 0x7F80_0000),
}
_SPREAD_LAG = 2


class Reduction:
    """A tree combines the lanes of a word. Then one operator, fed its own output, combines the words.

    That loop holds a partial result in each of its stages. It moves only when a word arrives, so stalls
    never change the order of a sum. After a row's last word the input waits while the partial results are
    combined in pairs. A sum's loop is wider than float32, or its error would grow with the row.

    The loop's control reads no data. So in a circuit that is spread over the chip it runs some clocks ahead,
    and what moves the loop's thousand flip-flops comes straight from a register.
    """

    def __init__(
        self, combiner: Primitive, source: Stream, sink: Stream, operators: list[str], is_spread: bool
    ) -> None:
        self.module = Module()
        self._lag = _SPREAD_LAG * is_spread
        self._operators = operators
        self._operator, identity = REDUCERS[combiner]
        self._identity = Const(identity, 32)
        words = Stream("words", 32, 1)
        self.latency = self._combine_lanes(source, words) + self._combine_words(words, sink)
        self.busy = wire(self.module, source.valid & source.ready, "busy")

    def _combine_lanes(self, source: Stream, sink: Stream) -> int:
        m = self.module
        path = Datapath(m, self._operators)
        level = [
            Timed(f"lane{lane}", Mux(source.keep[lane], as_f32(source.lane(lane)), self._identity))
            for lane in range(source.lanes)
        ]
        for number in range(source.lanes - 1):
            level = [*level[2:], path.apply(f"pair{number}", self._operator, *level[:2])]
        latency = max(1, level[0].time)
        m.d.comb += [
            sink.data.eq(path.at(level[0], latency)),
            sink.last.eq(path.at(Timed("last", source.last), latency)),
            sink.valid.eq(path.valid_after(source.valid, latency)),
            path.advance.eq(~sink.valid | sink.ready),
            source.ready.eq(path.advance),
        ]
        return latency

    def _combine_words(self, source: Stream, sink: Stream) -> int:
        m = self.module
        is_sum = self._operator == "f32_add"
        name = "f56_add" if is_sum else self._operator
        combine = operator(name)
        self._operators.append(name)
        width, extra_bits = combine.width, Const(0, combine.width - 32)
        stages = combine.latency + 1  # with the registers that choose its operands
        occupied = Signal(stages, name="occupied")
        folding, is_done = Signal(name="folding"), Signal(name="is_done")
        waiting, is_waiting = Signal(width, name="waiting", reset_less=True), Signal(name="is_waiting")
        a, b = (Signal(width, name=operand, reset_less=True) for operand in "ab")

        turn = wire(m, Mux(folding, ~is_done, source.valid), "turn")
        moves = delay(m, turn, self._lag, "moves")
        emerging = combine.instantiate(m, "partial", moves, a, b)
        is_emerging = occupied[-1]
        word, identity = Cat(extra_bits, source.data), Cat(extra_bits, self._identity)
        m.d.comb += source.ready.eq(~folding)
        if self._lag:
            folds = delay(m, folding, self._lag, "folds")
            word = Cat(extra_bits, delay(m, source.data, self._lag, "word"))
            with m.If(moves):
                m.d.sync += [a.eq(Mux(folds, waiting, word)), b.eq(emerging)]
            with m.If(delay(m, turn & ~is_emerging, self._lag, "clears")):
                m.d.sync += b.eq(identity)
            with m.If(delay(m, turn & folding & is_emerging, self._lag, "waits")):
                m.d.sync += waiting.eq(emerging)
        with m.If(turn):
            if not self._lag:
                m.d.sync += [a.eq(Mux(folding, waiting, word)), b.eq(Mux(is_emerging, emerging, identity))]
            m.d.sync += occupied.eq(Cat(~folding | (is_emerging & is_waiting), occupied[:-1]))
            with m.If(~folding):
                m.d.sync += folding.eq(source.last)
            with m.Elif(is_emerging):
                if not self._lag:
                    m.d.sync += waiting.eq(emerging)
                with m.If(is_waiting | occupied[:-1].any()):
                    m.d.sync += is_waiting.eq(~is_waiting)
                with m.Else():
                    m.d.sync += [is_done.eq(1), folding.eq(0)]

        # The result stays in `waiting` until it is taken, so a sum can take its time to be rounded.
        result, rounding = waiting, 0
        if is_sum:
            narrow = operator("f56_to_f32")
            self._operators.append("f56_to_f32")
            result, rounding = narrow.instantiate(m, "total", Const(1), waiting), narrow.latency
        done_for = Signal(self._lag + rounding, name="done_for")
        m.d.sync += done_for.eq(Cat(is_done, done_for))
        m.d.comb += [
            sink.payload.eq(Cat(result, Const(1), Const(1))),
            sink.valid.eq(Cat(is_done, done_for)[-1]),
        ]
        with m.If(sink.valid & sink.ready):
            m.d.sync += [is_done.eq(0), done_for.eq(0)]
        return stages * (stages.bit_length() + 1) + 1 + len(done_for)
