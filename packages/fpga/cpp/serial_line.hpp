// Clocks a simulated board, and plays the USB bridge at the far end of its serial port, bit by bit.
#pragma once

#include <anytile_rtl/model.hpp>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string_view>

namespace anytile::fpga {

class SerialLine {
 public:
  SerialLine(std::unique_ptr<anytile_rtl::Model> board, double clocks_per_bit);

  // Queues bytes, which leave as `read` runs the clock.
  void write(std::string_view bytes);
  // Runs until a byte arrives, or until nothing has been left to send for `patience` clocks.
  std::optional<std::uint8_t> read(std::int64_t patience);

  std::int64_t clocks() const { return clocks_; }

 private:
  // Where one direction is in its ten bits.
  struct Frame {
    bool is_active = false;
    double start = 0;
    int bit = 0;
    unsigned bits = 0;
  };

  bool next_level();
  std::optional<std::uint8_t> sample(bool level);

  std::unique_ptr<anytile_rtl::Model> board_;
  std::uint32_t *to_board_, *from_board_;
  double clocks_per_bit_;
  std::int64_t clocks_ = 0;
  std::deque<std::uint8_t> queued_;
  Frame sending_, receiving_;
};

}  // namespace anytile::fpga
