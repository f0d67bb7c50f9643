// An m_axi port whose bursts the design requests itself. An access that no request covers hangs a card, so
// it is a fault.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>

#include "anytile_hls/runtime.hpp"
#include "ap_int.h"

namespace hls {

template <class Word>
class burst_maxi {
  using Site = anytile::hls::Site;

 public:
  burst_maxi(Word* memory) : memory_(reinterpret_cast<char*>(memory)) {}

  void read_request(std::size_t first, unsigned words) {
    read_request_unaligned<Word>(first * sizeof(Word), words);
  }
  void write_request(std::size_t first, unsigned words) {
    write_request_unaligned<Word>(first * sizeof(Word), words);
  }

  // These two start at any byte, and count in items of any type.
  template <class Item>
  void read_request_unaligned(std::size_t offset, unsigned items) {
    if (items) port_->reads.push_back({offset, items * sizeof(Item)});
  }
  template <class Item>
  void write_request_unaligned(std::size_t offset, unsigned items) {
    if (items) port_->writes.push_back({offset, items * sizeof(Item)});
    ++port_->unanswered;
  }

  template <class Item = Word>
  Item read(Site site = Site::here()) {
    Item item;
    __builtin_memcpy((void*)&item, next(port_->reads, sizeof item, "read", site), sizeof item);
    return item;
  }

  template <class Item = Word>
  void write(const std::common_type_t<Item>& item, ap_int<sizeof(Item)> byte_enables = -1,
             Site site = Site::here()) {
    char* to = next(port_->writes, sizeof item, "write", site);
    for (std::size_t byte = 0; byte < sizeof item; ++byte) {
      if (byte_enables[byte]) to[byte] = reinterpret_cast<const char*>(&item)[byte];
    }
  }

  void write_response(Site site = Site::here()) {
    if (port_->unanswered == port_->writes.size()) {
      anytile::hls::fault(site, "waits for a write response, but no requested burst has been written whole");
    }
    --port_->unanswered;
  }

 private:
  struct Burst {
    std::size_t offset, bytes;
  };

  struct Port {
    std::deque<Burst> reads, writes;
    std::size_t unanswered = 0;
  };

  char* next(std::deque<Burst>& bursts, std::size_t bytes, const char* verb, Site site) {
    if (bursts.empty() || bursts.front().bytes < bytes) {
      anytile::hls::fault(site, "%ss more than %s_request asked for; on a card it would wait for ever", verb,
                          verb);
    }
    Burst& burst = bursts.front();
    char* address = memory_ + burst.offset;
    burst = {burst.offset + bytes, burst.bytes - bytes};
    if (burst.bytes == 0) bursts.pop_front();
    return address;
  }

  char* memory_;
  std::shared_ptr<Port> port_ = std::make_shared<Port>();  // copies are the same port
};

}  // namespace hls
