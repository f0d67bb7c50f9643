// A kernel's side of a transfer's time: issuing it, and its turn at the network. Untimed, these do nothing.
#pragma once

#include "chip.hpp"

namespace anytile::tensix {

// Waits until the kernel's command has been taken, and it may touch what other kernels share.
void time_issue(Processor&, Route, bool reads, uint64_t address);

Journey time_read(Processor&, Route, Chip::Endpoint from, uint64_t source, uint32_t bytes);
Journey time_write(Processor&, Route, Chip::Endpoint to, uint32_t offset, uint32_t bytes);

class MulticastTimes : public Journey {
 public:
  MulticastTimes(Processor&, Route, const Core& start, const Core& end, uint32_t receivers, uint32_t bytes);

  Cycles landed_at(const Core& peer) const;

 private:
  int noc_;
  Node from_;
  Network::Multicast cast_;
};

}  // namespace anytile::tensix
