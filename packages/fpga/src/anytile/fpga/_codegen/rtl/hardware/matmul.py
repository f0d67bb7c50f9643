"""A unit that multiplies bf16 matrices on an array of float32 multiply-accumulate units."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal

from anytile.fpga._codegen.rtl.hardware.datapath import Datapath, Timed
from anytile.fpga._codegen.rtl.hardware.streams import FIFO_LATENCY, Stream, credit_fifo


class Matmul:
    """Builds one row of the product at a time, in passes that each add a few terms to all of its columns.

    A word of `left` holds the factors for one pass, and stays until that pass ends; `last` marks a row's
    final pass. A packet of `right` is one pass: each word has a lane's worth of columns from each of the
    pass's rows. In each lane a sum runs down a chain of multiply-accumulate units. Between passes, sums
    leave through `sums_out` and come back through `sums_in`, which the caller joins with a FIFO.
    """

    def __init__(self, left: Stream, right: Stream, product: Stream, operators: list[str]) -> None:
        self.module = m = Module()
        self.sums_in, self.sums_out = product.like("sums_in"), product.like("sums_out")
        path = Datapath(m, operators)
        lanes = product.lanes

        first_pass = Signal(name="first_pass", init=1)
        present = left.valid & right.valid & (first_pass | self.sums_in.valid)
        self.busy = Signal(name="busy")
        m.d.comb += [
            left.ready.eq(self.busy & right.last),
            right.ready.eq(self.busy),
            self.sums_in.ready.eq(self.busy & ~first_pass),
        ]
        with m.If(left.ready):
            m.d.sync += first_pass.eq(left.last)

        sums = [Timed(f"sum_lane{n}", Mux(first_pass, 0, self.sums_in.lane(n))) for n in range(lanes)]
        for term in range(left.lanes):
            factor = Timed(f"left{term}", Mux(left.keep[term], left.lane(term), 0))
            for lane in range(lanes):
                name = f"term{term}_lane{lane}"
                other = Timed(f"{name}_right", Mux(left.keep[term], right.lane(term * lanes + lane), 0))
                addend = path.apply(f"{name}_product", "f32_multiply", factor, other)
                sums[lane] = path.apply(f"{name}_sum", "f32_add", sums[lane], addend)

        clocks = sums[0].time
        self.latency = clocks + FIFO_LATENCY
        # Every word has a first lane, so that bit of `keep` is free to mark the final pass.
        framing = path.at(Timed("framing", Cat(left.last, right.keep[1:lanes], right.last)), clocks)
        computed, results = product.like("computed"), product.like("results")
        payload, final_pass = Cat(results.data, Const(1), results.keep[1:], results.last), results.keep[0]
        m.d.comb += [
            computed.payload.eq(Cat(*(x.value for x in sums), framing)),
            computed.valid.eq(path.valid_after(self.busy, clocks)),
            self.busy.eq(present & credit_fifo(m, clocks, self.busy, computed, results)),
            product.payload.eq(payload),
            product.valid.eq(results.valid & final_pass),
            self.sums_out.payload.eq(payload),
            self.sums_out.valid.eq(results.valid & ~final_pass),
            results.ready.eq(Mux(final_pass, product.ready, self.sums_out.ready)),
        ]
