// Look-up tables.
#pragma once

#include "elementary.hpp"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

// For parallel access, a table holds every 16 bytes twice over, or every 32 on AIE2p. Four at a time take two
// such tables.
template <unsigned Accesses, class Offset, class Slope = Offset>
class lut {
  static_assert(Accesses == 4, "the chip looks up four entries at a time; use aie::lut<4, ...>");

 public:
  using offset_type = Offset;
  using slope_type = Slope;

  AIE_HOST_INLINE lut(unsigned entries, const void* ab, const void* cd,
                      detail::Site site = detail::Site::here())
      : entries(entries), copies_{static_cast<const char*>(ab), static_cast<const char*>(cd)} {
    const uintptr_t past = (reinterpret_cast<uintptr_t>(ab) | reinterpret_cast<uintptr_t>(cd)) % 32;
    detail::require(
        past == 0,
        "aie::lut: declare the tables alignas(aie::vector_decl_align), so that the address modulo 32 is 0",
        long(past), site);
  }

  // Each lane reads one of the four copies, so a table that lacks its repeats goes wrong here too.
  template <class Entry, unsigned N>
  AIE_HOST_INLINE vector<Entry, N> read(const vector<int32, N>& indices, unsigned entry_bytes,
                                        unsigned field = 0) const {
    detail::core.loads += N / 2;
    const auto offsets = detail::lanewise<vector<int32, N>>(
        [&](auto index) AIE_HOST_LAMBDA {
          const auto linear = index * int(entry_bytes);
          return linear + (linear & -run_bytes) + int(field);
        },
        indices);
    vector<Entry, N> found;

#pragma GCC unroll 4
    for (unsigned i = 0; i < N; i += 4) {
#pragma GCC unroll 4
      for (unsigned copy = 0; copy < 4; ++copy) {
        const char* entry = copies_[copy / 2] + copy % 2 * run_bytes + offsets.lane(i + copy);
        found.set_lane(i + copy, *reinterpret_cast<const Entry*>(entry));
      }
    }
    return found;
  }

  unsigned entries;

 private:
  static constexpr int run_bytes = detail::is_aie2p ? 32 : 16;

  const char* copies_[2];
};

template <class Index, class Table, lut_oor_policy Policy = lut_oor_policy::saturate>
class parallel_lookup {
  using Value = typename Table::offset_type;
  static constexpr unsigned entry_bytes = sizeof(Value) < 2 ? 2 : sizeof(Value);

 public:
  AIE_HOST_INLINE parallel_lookup(const Table& table, unsigned step_bits = 0, unsigned bias = 0)
      : table_(table), step_bits_(int(step_bits)), bias_(int(bias)) {}

  template <unsigned N>
  AIE_HOST_INLINE vector<Value, N> fetch(const vector<Index, N>& input) const {
    // The chip shifts the input down to a byte address, and that shift obeys the rounding mode.
    const int address_bits = int(detail::least(__builtin_ctz(2 * entry_bytes), step_bits_));
    const int last = int(table_.entries) - 1;
    const auto indices = detail::lanewise<vector<int32, N>>(
        [&](auto x) AIE_HOST_LAMBDA {
          const auto index = (detail::shift_round(x, step_bits_ - address_bits) >> address_bits) + bias_;
          return Policy == lut_oor_policy::saturate ? detail::clamp_lanes(index, 0, last) : index & last;
        },
        input);
    return table_.template read<Value>(indices, entry_bytes);
  }

  template <unsigned N, unsigned M>
    requires(N < M)
  AIE_HOST_INLINE vector<Value, N> fetch(const vector<Index, M>& input) const {
    return fetch(input.template extract<N>(0));
  }

 private:
  Table table_;
  int step_bits_;
  int bias_;
};

// Each entry is a slope and then an offset. A bfloat16 slope is the upper half of a float32.
template <class T, class Table>
class linear_approx {
  using Offset = typename Table::offset_type;

 public:
  linear_approx(const Table& table, unsigned step_bits, int bias = 0, int shift_offset = 0)
      : table_(table), step_bits_(int(step_bits)), bias_(bias), shift_offset_(shift_offset) {}

  template <unsigned N>
  auto compute(const vector<T, N>& input) const {
    constexpr unsigned entry_bytes = 2 * sizeof(Offset);
    const int last = int(table_.entries) - 1;
    const auto within = [&](auto step) AIE_HOST_LAMBDA {
      return detail::clamp_lanes(step, -bias_, last - bias_) + bias_;
    };
    if constexpr (std::is_same_v<T, bfloat16>) {
      const auto indices = detail::lanewise<vector<int32, N>>(within, to_fixed_floor(input, -step_bits_));
      const accum<accfloat, N> offsets(table_.template read<float>(indices, entry_bytes, sizeof(float)));
      return mac(offsets, table_.template read<bfloat16>(indices, entry_bytes, sizeof(bfloat16)), input);
    } else {
      const auto indices =
          detail::lanewise<vector<int32, N>>([&](auto x) { return within(x >> step_bits_); }, input);
      const accum<std::conditional_t<sizeof(T) == 1, acc32, acc64>, N> offsets(
          table_.template read<Offset>(indices, entry_bytes, sizeof(Offset)), shift_offset_);
      return mac(offsets, table_.template read<Offset>(indices, entry_bytes),
                 bit_and(T((1 << step_bits_) - 1), input));
    }
  }

 private:
  Table table_;
  int step_bits_;
  int bias_;
  int shift_offset_;
};

}  // namespace aie
