// Each of a kernel's ports has a FIFO of bytes. A word is {tlast, tkeep, tdata}, in whole bytes, the lowest first.

module anytile_input_port #(
  parameter WORD_BYTES = 3,
  parameter FIFO_BYTES = 2048
) (
  input clk,
  input rst,
  input [7:0] data,
  input push,  // the host sends no more than there is room for
  output [15:0] level,
  output reg [8*WORD_BYTES-1:0] word,
  output valid,
  input ready,
  output is_moving
);
  reg [$clog2(WORD_BYTES + 1)-1:0] filled = 0;
  wire [$clog2(FIFO_BYTES + 1)-1:0] held;
  wire [7:0] next;
  wire has_next;
  anytile_fifo #(.WIDTH(8), .DEPTH(FIFO_BYTES)) fifo(
    .clk(clk), .rst(rst), .in_data(data), .in_valid(push), .in_ready(),
    .out_data(next), .out_valid(has_next), .out_ready(!valid), .level(held)
  );
  assign level = held;
  assign valid = filled == WORD_BYTES;
  assign is_moving = push || (valid ? ready : has_next);

  always @(posedge clk)
    if (rst || valid && ready) filled <= 0;
    else if (has_next && !valid) begin
      word <= {next, word[8*WORD_BYTES-1:8]};
      filled <= filled + 1;
    end
endmodule

module anytile_output_port #(
  parameter WORD_BYTES = 3,
  parameter FIFO_BYTES = 2048
) (
  input clk,
  input rst,
  input [8*WORD_BYTES-1:0] word,
  input valid,
  output ready,
  output [7:0] data,
  output has_data,
  input pop,
  output [15:0] level,
  output is_moving
);
  reg [8*WORD_BYTES-1:0] rest;
  reg [$clog2(WORD_BYTES + 1)-1:0] left = 0;
  wire [$clog2(FIFO_BYTES + 1)-1:0] held;
  wire has_room;
  anytile_fifo #(.WIDTH(8), .DEPTH(FIFO_BYTES)) fifo(
    .clk(clk), .rst(rst), .in_data(rest[7:0]), .in_valid(!ready), .in_ready(has_room),
    .out_data(data), .out_valid(has_data), .out_ready(pop), .level(held)
  );
  assign level = held;
  assign ready = left == 0;
  assign is_moving = ready ? valid : has_room;

  always @(posedge clk)
    if (rst) left <= 0;
    else if (ready && valid) begin
      rest <= word;
      left <= WORD_BYTES;
    end else if (!ready && has_room) begin
      rest <= rest >> 8;
      left <= left - 1;
    end
endmodule
