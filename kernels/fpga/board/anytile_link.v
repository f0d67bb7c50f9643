// Answers the host's requests, one at a time. Frames are those of RFC 1662: flags, escapes and a CRC-32.
//
//   request:  number (4 bytes)  channel (1 byte)        bytes for that channel
//   reply:    number (4 bytes)  status (STATUS_BYTES)   bytes from that channel
//
// A damaged request gets no reply. One with the number of the last gets the same bytes again, and does nothing.
module anytile_link #(
  parameter STATUS_BYTES = 1,
  parameter PAYLOAD_BYTES = 1024
) (
  input clk,
  input [7:0] rx_data,
  input rx_valid,
  output [7:0] tx_data,
  output tx_valid,
  input tx_ready,  // low for at least a clock after each byte

  input [8*STATUS_BYTES-1:0] status,
  output reg [7:0] channel,
  output is_writing,  // for at least a clock, even if the request has no bytes
  output reg [7:0] write_data,
  output reg write_valid = 0,
  input [7:0] read_data,
  input read_valid,
  output read_ready
);
  localparam [7:0] FLAG = 8'h7E, ESCAPE = 8'h7D, FLIP = 8'h20;
  localparam [31:0] INTACT = 32'hDEBB20E3;  // the CRC of any frame that ends in its own
  localparam ADDRESS_BYTES = 5, CRC_BYTES = 4, HEADER_BYTES = 4 + STATUS_BYTES;
  localparam SHORTEST = ADDRESS_BYTES + CRC_BYTES, LONGEST = SHORTEST + PAYLOAD_BYTES;
  localparam LISTEN = 0, WRITE = 1, READ = 2, OPEN = 3, HEADER = 4, PAYLOAD = 5, CHECK = 6, CLOSE = 7;

  function [31:0] crc_after(input [31:0] previous, input [7:0] data);
    integer n;
    begin
      crc_after = previous ^ data;
      for (n = 0; n < 8; n = n + 1) crc_after = crc_after >> 1 ^ {32{crc_after[0]}} & 32'hEDB88320;
    end
  endfunction

  reg [2:0] state = LISTEN;
  reg [31:0] crc = ~32'd0, number, answered = 0;
  reg is_escaped = 0;
  reg [$clog2(LONGEST + 2)-1:0] at = 0, request_bytes, reply_bytes = 0;
  (* no_rw_check *) reg [7:0] request[0:PAYLOAD_BYTES+CRC_BYTES-1];
  (* no_rw_check *) reg [7:0] reply[0:PAYLOAD_BYTES-1];
  reg [8*HEADER_BYTES-1:0] header;
  reg [7:0] reply_byte;

  wire [7:0] received = is_escaped ? rx_data ^ FLIP : rx_data;
  assign is_writing = state == WRITE;
  assign read_ready = state == READ && reply_bytes != PAYLOAD_BYTES;

  wire [7:0] sending = state == HEADER ? header[7:0] : state == PAYLOAD ? reply_byte : ~crc[7:0];
  wire must_escape = !is_escaped && (sending == FLAG || sending == ESCAPE);
  assign tx_valid = state >= OPEN;
  assign tx_data = state == OPEN || state == CLOSE ? FLAG : must_escape ? ESCAPE : is_escaped ? sending ^ FLIP : sending;

  always @(posedge clk) begin
    write_data <= request[at];
    write_valid <= is_writing && at != request_bytes;
    reply_byte <= reply[state == PAYLOAD ? at : 0];
    case (state)
      LISTEN:
        if (rx_valid) begin
          is_escaped <= rx_data == ESCAPE;
          if (rx_data == FLAG) begin
            if (crc == INTACT && at >= SHORTEST && at <= LONGEST) state <= number == answered ? OPEN : WRITE;
            request_bytes <= at - SHORTEST;
            at <= 0;
            crc <= ~32'd0;
          end else if (rx_data != ESCAPE && at <= LONGEST) begin
            if (at < ADDRESS_BYTES) {channel, number} <= {received, channel, number[31:8]};
            else if (at < LONGEST) request[at - ADDRESS_BYTES] <= received;
            at <= at + 1;
            crc <= crc_after(crc, received);
          end
        end
      WRITE: begin
        answered <= number;
        reply_bytes <= 0;
        at <= at + 1;
        if (at == request_bytes) state <= READ;
      end
      READ:
        if (read_valid && read_ready) begin
          reply[reply_bytes] <= read_data;
          reply_bytes <= reply_bytes + 1;
        end else state <= OPEN;
      OPEN: begin
        header <= {status, number};
        at <= 0;
        if (tx_ready) state <= HEADER;
      end
      HEADER, PAYLOAD, CHECK:
        if (tx_ready) begin
          is_escaped <= must_escape;
          if (!must_escape) begin
            header <= header >> 8;
            crc <= state == CHECK ? crc >> 8 : crc_after(crc, sending);
            at <= at + 1;
            if (at + 1 == (state == HEADER ? HEADER_BYTES : state == PAYLOAD ? reply_bytes : CRC_BYTES)) begin
              state <= state == HEADER && reply_bytes == 0 ? CHECK : state + 1;
              at <= 0;
            end
          end
        end
      CLOSE: begin
        crc <= ~32'd0;
        if (tx_ready) state <= LISTEN;
      end
    endcase
  end
endmodule
