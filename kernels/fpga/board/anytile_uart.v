// A serial port with 8 data bits, no parity and one stop bit. A bit need not last a whole number of clocks.
module anytile_uart #(
  parameter CLOCK_HZ = 25_000_000,
  parameter BAUD = 3_000_000
) (
  input clk,
  input rx,
  output tx,
  output reg [7:0] rx_data,
  output reg rx_valid = 0,
  input [7:0] tx_data,
  input tx_valid,
  output tx_ready
);
  // A phase gains this much on each clock, and overflows once a bit.
  localparam [15:0] STEP = (64'd65536 * BAUD + CLOCK_HZ / 2) / CLOCK_HZ;

  reg [1:0] synchronized = 2'b11;
  reg [15:0] rx_phase = 0;
  reg [3:0] rx_left = 0;  // bits of the frame, with the start and stop bits
  wire level = synchronized[1];
  wire [16:0] rx_next = rx_phase + STEP;

  always @(posedge clk) begin
    synchronized <= {synchronized[0], rx};
    rx_valid <= 0;
    if (rx_left == 0) begin
      rx_phase <= 16'h8000 + STEP;  // the edge is seen up to a clock late, and bits are sampled in the middle
      if (!level) rx_left <= 10;
    end else begin
      rx_phase <= rx_next[15:0];
      if (rx_next[16]) begin
        rx_left <= rx_left == 10 && level ? 0 : rx_left - 1;  // a start bit that short was noise
        if (rx_left == 1) rx_valid <= level;
        else rx_data <= {level, rx_data[7:1]};
      end
    end
  end

  reg [8:0] tx_bits = ~9'd0;
  reg [15:0] tx_phase = 0;
  reg [3:0] tx_left = 0;
  wire [16:0] tx_next = tx_phase + STEP;
  assign tx = tx_bits[0];
  assign tx_ready = tx_left == 0;

  always @(posedge clk)
    if (tx_ready) begin
      tx_phase <= STEP / 2;  // so that each edge falls on the nearest clock
      if (tx_valid) {tx_left, tx_bits} <= {4'd10, tx_data, 1'b0};
    end else begin
      tx_phase <= tx_next[15:0];
      if (tx_next[16]) {tx_left, tx_bits} <= {tx_left - 4'd1, 1'b1, tx_bits[8:1]};
    end
endmodule
