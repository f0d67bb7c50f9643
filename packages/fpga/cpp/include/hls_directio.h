// Scalar ports that change while a design runs. A testbench queues their values, as it does in Vitis.
#pragma once

#include "hls_stream.h"

namespace hls {

template <class Value>
class directio : public stream<Value> {
  using Site = anytile::hls::Site;

 public:
  directio(const char* name = nullptr, Site site = Site::here())
      : stream<Value>(name, 0, this->wires, site) {}

  bool valid(Site site = Site::here()) { return !this->empty(site); }
  bool ready(Site site = Site::here()) { return !this->full(site); }
};

template <class Value>
using ap_hs = directio<Value>;
template <class Value>
using ap_vld = directio<Value>;
template <class Value>
using ap_ack = directio<Value>;
template <class Value>
using ap_none = directio<Value>;

}  // namespace hls
