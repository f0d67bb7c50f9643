// A FIFO of DEPTH words. From a depth of 4 it passes one on every clock.
// A word crosses it in three clocks, or in four if it needs several banks of RAM.
// This is Verilog because Amaranth spells out each bit of a RAM's contents, which is slow for a row buffer.
module anytile_fifo #(
  parameter WIDTH = 1,
  parameter DEPTH = 4
) (
  input clk,
  input rst,
  input [WIDTH-1:0] in_data,
  input in_valid,
  output reg in_ready = 1,
  output [WIDTH-1:0] out_data,
  output out_valid,
  input out_ready,
  output reg [$clog2(DEPTH + 1)-1:0] level = 0  // counts the words that have left the RAM too
);
  // Reading a block RAM takes most of a clock, so a word goes straight into a register, and only then is a
  // bank chosen. Up to 2,048 words deep, block RAMs side by side waste no bits.
  localparam ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1;
  localparam BANK_BITS = ADDRESS_BITS > 15 ? ADDRESS_BITS - 4 : 11;
  localparam BANKS = ((DEPTH - 1) >> BANK_BITS) + 1;

  reg [ADDRESS_BITS-1:0] write_at = 0, read_at = 0;
  reg [$clog2(DEPTH + 1)-1:0] unread = 0;
  reg has_unread = 0, read_valid = 0, held_valid = 0;
  wire [WIDTH-1:0] held_in_bank[0:BANKS-1];
  wire held_ready;

  wire push = in_valid && in_ready;
  wire pop = out_valid && out_ready;
  wire held_is_free = !held_valid || held_ready;
  wire read_is_free = !read_valid || held_is_free;
  wire fetch = has_unread && read_is_free;

  genvar n;
  generate
    for (n = 0; n < BANKS; n = n + 1) begin : bank
      localparam REST = DEPTH - (n << BANK_BITS);
      localparam BITS = n < BANKS - 1 ? BANK_BITS : REST > 1 ? $clog2(REST) : 1;
      (* no_rw_check *) reg [WIDTH-1:0] words[0:(1 << BITS)-1];
      reg [WIDTH-1:0] read, held;
      assign held_in_bank[n] = held;
      always @(posedge clk) begin
        if (push && write_at >> BANK_BITS == n) words[write_at[BITS-1:0]] <= in_data;
        if (read_is_free) read <= words[read_at[BITS-1:0]];
        if (held_is_free) held <= read;
      end
    end

    if (BANKS == 1) begin : direct
      assign {out_valid, out_data, held_ready} = {held_valid, held_in_bank[0], out_ready};
    end else begin : banked
      reg [ADDRESS_BITS-BANK_BITS-1:0] read_bank, held_bank;
      reg [WIDTH-1:0] chosen;
      reg chosen_valid = 0;
      assign {out_valid, out_data, held_ready} = {chosen_valid, chosen, !chosen_valid || out_ready};
      always @(posedge clk) begin
        if (read_is_free) read_bank <= read_at >> BANK_BITS;
        if (held_is_free) held_bank <= read_bank;
        if (held_ready) {chosen_valid, chosen} <= {held_valid, held_in_bank[held_bank]};
        if (rst) chosen_valid <= 0;
      end
    end
  endgenerate

  always @(posedge clk)
    if (rst) begin
      {write_at, read_at, unread, has_unread, read_valid, held_valid, level} <= 0;
      in_ready <= 1;
    end else begin
      if (push) write_at <= write_at == DEPTH - 1 ? 0 : write_at + 1;
      if (fetch) read_at <= read_at == DEPTH - 1 ? 0 : read_at + 1;
      if (read_is_free) read_valid <= has_unread;
      if (held_is_free) held_valid <= read_valid;
      if (push != fetch) begin
        unread <= push ? unread + 1 : unread - 1;
        has_unread <= push || unread != 1;
      end
      if (push != pop) begin
        level <= push ? level + 1 : level - 1;
        in_ready <= pop || level != DEPTH - 1;
      end
    end
endmodule
