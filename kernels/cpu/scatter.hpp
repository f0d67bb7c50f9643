// Updates of an array at computed places, one after another, so that those which meet do so as atomics would.
#pragma once

#include "routine.hpp"

namespace anytile::cpu {

constexpr auto is_below = [](auto a, auto b) { return (a < 0) == (b < 0) ? a < b : b < 0; };  // if unsigned

constexpr auto add_update = [](auto old, auto value, auto) { return old + value; };
constexpr auto fadd_update = add_update;
constexpr auto mul_update = [](auto old, auto value, auto) { return old * value; };
constexpr auto and_update = [](auto old, auto value, auto) { return old & value; };
constexpr auto or_update = [](auto old, auto value, auto) { return old | value; };
constexpr auto xor_update = [](auto old, auto value, auto) { return old ^ value; };
constexpr auto max_update = [](auto old, auto value, auto) { return maximum(old, value); };
constexpr auto min_update = [](auto old, auto value, auto) { return minimum(old, value); };
constexpr auto umax_update = [](auto old, auto value, auto) { return is_below(old, value) ? value : old; };
constexpr auto umin_update = [](auto old, auto value, auto) { return is_below(value, old) ? value : old; };
constexpr auto exch_update = [](auto, auto value, auto) { return value; };
constexpr auto cas_update = [](auto old, auto value, auto expected) { return old == expected ? value : old; };

// The result is the updated array, or with `gives_old`, what each update found.
template <class Element, class Result, auto update, bool gives_old>
void scatter(const Launch& launch) {
  enum { source_array, value_array, expected_array, offset_array, result_array };
  const Space<2> space(launch, 0);
  const Int64 length = space.size(0), count = space.size(1);
  const Scratch<Element> copy(launch, length);
  Element* const held = copy.data();
  if (!held) return;
  for (Int64 i = 0; i < length; ++i) held[i] = space.element<const Element>(source_array, 0, i);
  for (Int64 i = 0; i < count && !(i % (1 << 20) == 0 && launch.pool->stopped()); ++i) {
    const Int64 offset = space.element<const Int64>(offset_array, 1, i);
    const auto old = offset < 0 ? decltype(value_of(held)){} : value_of(held + offset);
    if constexpr (gives_old) store(space.element<Result>(result_array, 1, i), old);
    if (offset < 0) continue;
    store(held[offset], update(old, value_of(&space.element<const Element>(value_array, 1, i)),
                               value_of(&space.element<const Element>(expected_array, 1, i))));
  }
  for (Int64 i = 0; !gives_old && i < length; ++i)
    store(space.element<Result>(result_array, 0, i), value_of(held + i));
}

}  // namespace anytile::cpu
