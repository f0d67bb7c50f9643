// A core's own streams: the cascade to and from its neighbours, and its ports on the switch.
#pragma once

#include "intrinsics.hpp"

// Only a library that uses the cascade has this symbol, which the simulator looks for.
extern "C" [[gnu::noinline, gnu::visibility("default")]] inline void anytile_aie_cascade() {
  asm volatile("");
}

namespace aie::detail {

using StreamKind = anytile::aie::Ports::Kind;

// Another core may be waiting for this, so what the call has issued so far goes on the clock first.
inline anytile::aie::Ports& ports(Site site) {
  if (!core.ports) fault(site, "only a core of a design has streams");
  if (!core.is_trial) anytile::sim::current->now += counted_core().take_cycles();
  core.moves = 1;
  return *core.ports;
}

template <class V>
void put(StreamKind kind, const V& value, bool last, Site site) {
  static_assert(sizeof value % 4 == 0, "a stream carries 32-bit words");
  ports(site).put(kind, &value, sizeof value, last, site);
}

template <class V>
V get(StreamKind kind, Site site) {
  V value;
  ports(site).get(kind, &value, sizeof value, site);
  return value;
}

}  // namespace aie::detail

template <class V>
void put_mcd(const V& value, int enable = 1, aie::detail::Site site = aie::detail::Site::here()) {
  anytile_aie_cascade();
  if (enable) aie::detail::put(aie::detail::StreamKind::cascade, value, false, site);
}

template <class V>
void put_ms(const V& value, int last = 0, aie::detail::Site site = aie::detail::Site::here()) {
  aie::detail::put(aie::detail::StreamKind::stream, value, last, site);
}

#define AIE_HOST_GET(name, Type, kind)                                                                      \
  template <class V = Type>                                                                                 \
  V name(aie::detail::Site site = aie::detail::Site::here()) {                                              \
    if constexpr (aie::detail::StreamKind::kind == aie::detail::StreamKind::cascade) anytile_aie_cascade(); \
    return aie::detail::get<V>(aie::detail::StreamKind::kind, site);                                        \
  }
AIE_HOST_GET(get_ss, int, stream)
AIE_HOST_GET(get_ss_int, int, stream)
AIE_HOST_GET(get_ss_uint, unsigned, stream)
AIE_HOST_GET(get_ss_float, float, stream)
AIE_HOST_GET(get_scd_v64int8, v64int8, cascade)
AIE_HOST_GET(get_scd_v32int16, v32int16, cascade)
AIE_HOST_GET(get_scd_v16int32, v16int32, cascade)
AIE_HOST_GET(get_scd_v32int32, v32int32, cascade)
AIE_HOST_GET(get_scd_v32bfloat16, v32bfloat16, cascade)
AIE_HOST_GET(get_scd_v16acc32, v16acc32, cascade)
AIE_HOST_GET(get_scd_v32acc32, v32acc32, cascade)
AIE_HOST_GET(get_scd_v8acc64, v8acc64, cascade)
AIE_HOST_GET(get_scd_v16acc64, v16acc64, cascade)
AIE_HOST_GET(get_scd_v16accfloat, v16accfloat, cascade)
#undef AIE_HOST_GET
