// The card's DDR. A U250 has four banks of DDR4-2400, and at a 300 MHz kernel clock each gives a beat a
// cycle.
#include "state.hpp"

namespace anytile::hls {
namespace {

constexpr std::size_t beat_bytes = 64;
constexpr std::size_t bank_count = 4;

}  // namespace

std::size_t Memory::padded(std::size_t bytes) { return (bytes + beat_bytes - 1) / beat_bytes * beat_bytes; }

void Memory::add_port(const Array& array) {
  if (!total_) total_ = &sim::engine().add_link("DDR", bank_count * beat_bytes);
  if (banks_.size() < bank_count) banks_.push_back(&sim::engine().add_link("a DDR bank", beat_bytes));
  ports_.push_back(array);
  ports_.back().bytes = padded(array.bytes);
}

void Memory::access(const void* address, std::size_t bytes, const char* verb) {
  const Array* overrun = nullptr;
  for (std::size_t n = 0; n < ports_.size(); ++n) {
    const Array& port = ports_[n];
    const auto offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(port.data);
    if (offset < port.bytes) {
      sim::Actor& actor = *self().actor;
      sim::Link& bank = *banks_[n % bank_count];  // as the Makefile connects them
      moved_ += bytes;
      // A beat that goes through at once takes only the cycle that its loop has already paid for.
      actor.stall_until(std::max<sim::Cycles>(bank.transfer(actor.now, bytes, beat_bytes), 1) - 1, "DDR");
      return;
    }
    if (offset == port.bytes) overrun = &port;
  }
  if (overrun) {
    sim::fault({}, "%s past the end of %s, which has %zu beats of 64 bytes; check the loop's bound", verb,
               overrun->name, overrun->bytes / beat_bytes);
  }
}

// The banks have limited the rate. This is for the report, which compares the traffic with all four's limit.
void Memory::report_traffic() {
  if (total_) total_->book(0, moved_, bank_count * beat_bytes);
}

void copying(const void* to, const void* from, std::size_t bytes) {
  state.memory.access(from, bytes, "reads");
  state.memory.access(to, bytes, "writes");
}

}  // namespace anytile::hls
