// The card's DDR, as a kernel's m_axi ports see it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "anytile/sim.hpp"

namespace anytile::hls {

class Memory {
 public:
  static constexpr std::size_t beat_bytes = 64;
  static constexpr int max_ports = 16;
  // A U250 has four banks of DDR4-2400. At a 300 MHz kernel clock, each gives a beat a cycle.
  static constexpr int banks = 4;

  static constexpr std::size_t padded(std::size_t bytes) {
    return (bytes + beat_bytes - 1) / beat_bytes * beat_bytes;
  }

  void reset() {
    count_ = 0;
    moved_ = 0;
    total_ = &sim::engine().add_link("DDR", banks * beat_bytes);
    for (sim::Link*& bank : banks_) bank = &sim::engine().add_link("a DDR bank", beat_bytes);
  }

  void add_port(const char* name, const void* data, std::size_t bytes) {
    ports_[count_++] = {name, reinterpret_cast<std::uintptr_t>(data), padded(bytes)};
  }

  void copying(const void* to, const void* from, std::size_t bytes) {
    access(from, bytes, "reads");
    access(to, bytes, "writes");
  }

  // The banks have limited the rate. This is for the report, which compares the traffic with all four's
  // limit.
  void report_traffic() { total_->transfer(0, moved_, banks * beat_bytes); }

 private:
  struct Port {
    const char* name;
    std::uintptr_t begin;
    std::size_t bytes;
  };

  [[gnu::noinline]] void access(const void* address, std::size_t bytes, const char* verb) {
    const Port* overrun = nullptr;
    for (const Port* port = ports_; port < ports_ + count_; ++port) {
      const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - port->begin;
      if (offset < port->bytes) {
        sim::Actor& process = *sim::current;
        sim::Link& bank = *banks_[(port - ports_) % banks];  // as the Makefile connects them
        moved_ += bytes;
        // A beat that goes through at once takes only the cycle that its loop has already paid for.
        process.stall_until(bank.transfer(process.now, bytes, beat_bytes) - 1, "DDR");
        return;
      }
      if (offset == port->bytes) overrun = port;
    }
    if (overrun) {
      sim::fault({}, "%s past the end of %s, which has %zu beats of 64 bytes; check the loop's bound", verb,
                 overrun->name, overrun->bytes / beat_bytes);
    }
  }

  Port ports_[max_ports];
  int count_;
  std::uint64_t moved_;
  sim::Link* total_;
  sim::Link* banks_[banks];
};

inline Memory memory;

}  // namespace anytile::hls
