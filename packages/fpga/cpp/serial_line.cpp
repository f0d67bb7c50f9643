#include "serial_line.hpp"

#include <anytile/sim.hpp>

namespace anytile::fpga {
namespace {

constexpr int stop_bit = 9;
constexpr int clocks_between_heartbeats = 256;

}  // namespace

SerialLine::SerialLine(std::unique_ptr<anytile_rtl::Model> board, double clocks_per_bit)
    : board_(std::move(board)),
      to_board_(board_->find("ftdi_txd")),
      from_board_(board_->find("ftdi_rxd")),
      clocks_per_bit_(clocks_per_bit) {}

void SerialLine::write(std::string_view bytes) { queued_.insert(queued_.end(), bytes.begin(), bytes.end()); }

std::optional<std::uint8_t> SerialLine::read(std::int64_t patience) {
  for (std::int64_t waited = 0; waited < patience; waited += !sending_.is_active) {
    *to_board_ = next_level();
    board_->settle();
    const auto byte = sample(*from_board_);
    board_->tick();
    if (++clocks_ % clocks_between_heartbeats == 0) sim::progress();
    if (byte) return byte;
  }
  return std::nullopt;
}

bool SerialLine::next_level() {
  Frame& frame = sending_;
  if (!frame.is_active) {
    frame.start = clocks_;
  } else if (clocks_ >= frame.start + (frame.bit + 1) * clocks_per_bit_ && frame.bit++ == stop_bit) {
    frame.is_active = false;
    frame.start += (stop_bit + 1) * clocks_per_bit_;  // the next byte follows with no gap
  }
  if (!frame.is_active && !queued_.empty()) {
    frame = {.is_active = true, .start = frame.start, .bits = 1u << stop_bit | queued_.front() << 1};
    queued_.pop_front();
  }
  return !frame.is_active || (frame.bits >> frame.bit & 1);
}

std::optional<std::uint8_t> SerialLine::sample(bool level) {
  Frame& frame = receiving_;
  if (!frame.is_active && !level) frame = {.is_active = true, .start = static_cast<double>(clocks_)};
  // A level holds for the whole of its clock, so this is the clock in which the middle of the bit falls.
  if (!frame.is_active || clocks_ + 1 <= frame.start + (frame.bit + 0.5) * clocks_per_bit_)
    return std::nullopt;
  frame.bits |= unsigned{level} << frame.bit;
  if (frame.bit++ < stop_bit) return std::nullopt;
  frame.is_active = false;
  if (frame.bits & 1 || !level) return std::nullopt;  // a framing error
  return static_cast<std::uint8_t>(frame.bits >> 1);
}

}  // namespace anytile::fpga
