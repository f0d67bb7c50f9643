// The running core: its generation, its mode registers, and the count of what it issues.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <anytile/aie_core.hpp>
#include <anytile/scalar_work.hpp>
#include <anytile/sim.hpp>

#if __AIE_ARCH__ != 20 && __AIE_ARCH__ != 21
#error "these headers model AIE2 (-D__AIE_ARCH__=20) and AIE2p (-D__AIE_ARCH__=21)"
#endif

#define AIE_HOST_INLINE inline __attribute__((always_inline))
#define AIE_HOST_LAMBDA __attribute__((always_inline))

namespace aie::detail {

using anytile::sim::Site;

inline constexpr bool is_aie2p = __AIE_ARCH__ == 21;
inline constexpr unsigned register_bits = 512;
inline constexpr unsigned vector_latency = 6;
inline constexpr unsigned bus_bits = is_aie2p ? 512 : 256;

__attribute__((visibility("hidden"))) inline anytile::aie::CoreState core;

// With the scalar work that the kernel's text has counted.
inline anytile::aie::CoreState& counted_core() {
  const anytile::sim::ScalarWork work = anytile::sim::take_scalar_work();
  core.scalar_ops += work.issued;
  core.stalls += work.stalled;
  return core;
}

// A trial runs on data that the design never had, so what goes wrong in one only ends it.
template <class... Values>
[[noreturn, gnu::cold]] void fault(Site site, const char* format, Values... values) {
  if (core.is_trial) __builtin_trap();
  anytile::sim::fault(site, format, values..., nullptr);  // never no values, which -Wformat-security refuses
}

template <class... Values>
[[gnu::cold]] void warn(const char* format, Values... values) {
  if (!core.is_trial) anytile::sim::warn(format, values...);
}

constexpr unsigned units(unsigned amount, unsigned unit) { return (amount + unit - 1) / unit; }

AIE_HOST_INLINE void count_load(unsigned bits) { core.loads += units(bits, bus_bits); }
AIE_HOST_INLINE void count_store(unsigned bits) { core.stores += units(bits, bus_bits); }
AIE_HOST_INLINE void count_op(unsigned bits) { core.vector_ops += units(bits, register_bits); }
AIE_HOST_INLINE void count_move(unsigned bits) { core.moves += units(bits, register_bits); }

// At the time that the call has come to, though its cycles go on the clock only when it returns.
inline void mark(const char* name) {
  anytile::sim::Actor* const actor = anytile::sim::current;
  if (!actor || core.is_trial) return;
  const uint64_t so_far = anytile::aie::CoreState(counted_core()).take_cycles();
  actor->now += so_far;
  anytile::sim::event(name);
  actor->now -= so_far;
}

// A rule on an argument that AMD's headers leave unchecked in a release build.
AIE_HOST_INLINE void require(bool holds, const char* rule, long actual, Site site) {
  if (!holds) [[unlikely]] {
    fault(site, "%s, but it is %ld", rule, actual);
  }
}

}  // namespace aie::detail

extern "C" __attribute__((weak)) anytile::aie::CoreState* anytile_aie_core() {
  return &aie::detail::counted_core();
}

namespace aie {

// Bit 0 rounds up, bit 1 mirrors that for negative values, bit 2 flips it for odd ones, and bit 3 applies
// all this to ties alone, rounding the rest to nearest.
enum class rounding_mode : unsigned {
  floor = 0,
  ceil = 1,
  symmetric_floor = 2,
  symmetric_ceil = 3,
  negative_inf = 8,
  positive_inf = 9,
  symmetric_zero = 10,
  symmetric_inf = 11,
  conv_even = 12,
  conv_odd = 13,
};

enum class saturation_mode : unsigned { none = 0, truncate = 1, saturate = 1, symmetric = 3 };

AIE_HOST_INLINE rounding_mode get_rounding() { return rounding_mode(detail::core.rounding); }
AIE_HOST_INLINE void set_rounding(rounding_mode mode) { detail::core.rounding = unsigned(mode); }
AIE_HOST_INLINE rounding_mode swap_rounding(rounding_mode mode) {
  const rounding_mode previous = get_rounding();
  set_rounding(mode);
  return previous;
}

AIE_HOST_INLINE saturation_mode get_saturation() { return saturation_mode(detail::core.saturation); }
AIE_HOST_INLINE void set_saturation(saturation_mode mode) { detail::core.saturation = unsigned(mode); }
AIE_HOST_INLINE saturation_mode swap_saturation(saturation_mode mode) {
  const saturation_mode previous = get_saturation();
  set_saturation(mode);
  return previous;
}

struct tile_id {
  uint16_t row;
  uint16_t col;
};

class tile {
 public:
  static tile current() { return {}; }

  tile_id global_id() const {
    const anytile::sim::Place place = anytile::sim::current->place();
    return {uint16_t(place.row), uint16_t(place.col)};
  }
  // Modelled cycles, those of the present call included.
  uint64_t cycles() const {
    anytile::aie::CoreState so_far = detail::counted_core();
    return anytile::sim::current->now + so_far.take_cycles();
  }

  rounding_mode get_rounding() const { return aie::get_rounding(); }
  void set_rounding(rounding_mode mode) { aie::set_rounding(mode); }
  saturation_mode get_saturation() const { return aie::get_saturation(); }
  void set_saturation(saturation_mode mode) { aie::set_saturation(mode); }
};

struct arch {
  enum ArchVersion : unsigned {
    AIE = 10,
    AIE_ML = 20,
    XDNA_1 = 20,
    XDNA_2 = 21,
    XDNA1 = 20,
    XDNA2 = 21,
    AIE_MLv2 = 22
  };
  enum ArchGeneration : unsigned { Gen1 = 1, Gen2 = 2 };

  static constexpr ArchVersion version = ArchVersion(__AIE_ARCH__);
  static constexpr ArchGeneration generation = Gen2;

  template <class... Choices>
  static constexpr bool is(Choices... choices) {
    return ((unsigned(choices) == version || unsigned(choices) == generation) || ...);
  }
};

inline constexpr unsigned vector_decl_align = detail::bus_bits / 8;

}  // namespace aie
