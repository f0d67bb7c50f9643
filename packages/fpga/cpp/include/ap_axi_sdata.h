// A word of an AXI4-Stream, with its side channels.
#pragma once

#include <climits>
#include <cstddef>

#include "ap_int.h"

#define AXIS_ENABLE_DATA 0x01
#define AXIS_ENABLE_DEST 0x02
#define AXIS_ENABLE_ID 0x04
#define AXIS_ENABLE_KEEP 0x08
#define AXIS_ENABLE_LAST 0x10
#define AXIS_ENABLE_STRB 0x20
#define AXIS_ENABLE_USER 0x40
#define AXIS_ENABLE_SIDE_BAND 0x7e
#define AXIS_ENABLE_ALL 0x7f

namespace anytile {
namespace hls {

template <class Data>
constexpr auto bits_of(int) -> decltype(Data::width + 0) {
  return Data::width;
}

template <class Data>
constexpr int bits_of(long) {
  return sizeof(Data) * CHAR_BIT;
}

}  // namespace hls
}  // namespace anytile

namespace hls {

// Every signal is a member, whether it is enabled or not. One of no width has a bit.
template <class Data, std::size_t UserBits = 0, std::size_t IdBits = 0, std::size_t DestBits = 0,
          unsigned Enabled = AXIS_ENABLE_KEEP | AXIS_ENABLE_LAST | AXIS_ENABLE_STRB, bool IsStrict = false>
struct axis {
  Data data;
  ap_uint<(anytile::hls::bits_of<Data>(0) + 7) / 8> keep, strb;
  ap_uint<UserBits ? UserBits : 1> user;
  ap_uint<1> last;
  ap_uint<IdBits ? IdBits : 1> id;
  ap_uint<DestBits ? DestBits : 1> dest;

#define ANYTILE_SIGNAL(name)                         \
  decltype(name) get_##name() const { return name; } \
  void set_##name(const decltype(name)& value) { name = value; }
  // clang-format off
  ANYTILE_SIGNAL(data) ANYTILE_SIGNAL(keep) ANYTILE_SIGNAL(strb) ANYTILE_SIGNAL(user) ANYTILE_SIGNAL(last)
  ANYTILE_SIGNAL(id) ANYTILE_SIGNAL(dest)
#undef ANYTILE_SIGNAL

  void keep_all() { keep = -1; }
  // clang-format on
};

template <class Data, unsigned Enabled = AXIS_ENABLE_KEEP | AXIS_ENABLE_LAST, bool IsStrict = true>
using axis_data = axis<Data, 0, 0, 0, Enabled | AXIS_ENABLE_DATA, IsStrict>;

template <std::size_t UserBits, unsigned Enabled = AXIS_ENABLE_LAST, bool IsStrict = true>
using axis_user = axis<ap_uint<1>, UserBits, 0, 0, Enabled | AXIS_ENABLE_USER, IsStrict>;

}  // namespace hls

template <std::size_t Bits, std::size_t UserBits = 0, std::size_t IdBits = 0, std::size_t DestBits = 0,
          unsigned Enabled = AXIS_ENABLE_KEEP | AXIS_ENABLE_LAST | AXIS_ENABLE_STRB, bool IsStrict = false>
using ap_axis = hls::axis<ap_int<Bits>, UserBits, IdBits, DestBits, Enabled, IsStrict>;

template <std::size_t Bits, std::size_t UserBits = 0, std::size_t IdBits = 0, std::size_t DestBits = 0,
          unsigned Enabled = AXIS_ENABLE_KEEP | AXIS_ENABLE_LAST | AXIS_ENABLE_STRB, bool IsStrict = false>
using ap_axiu = hls::axis<ap_uint<Bits>, UserBits, IdBits, DestBits, Enabled, IsStrict>;

template <std::size_t Bits, std::size_t UserBits, std::size_t IdBits, std::size_t DestBits>
using qdma_axis = ap_axiu<Bits, UserBits, IdBits, DestBits>;
