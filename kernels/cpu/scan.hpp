// Running sums and products. Floats run in double, so their error does not grow with the length.
#pragma once

#include "routine.hpp"

namespace anytile::cpu {

template <class Element, class Result, class Total, bool multiplies>
void scan(const Launch& launch) {
  // Neighbouring rows take turns, which hides the latency, and shares cache lines if they are columns.
  constexpr Size together = 16, turn = 16;
  const Space<1> space(launch, 0);
  const Size rows = space.places(), length = space.size(0);
  const Size grain = round_up(divide_up(task_elements(8), length), together);
  const Int64 from_step = space.stride(0, 0), to_step = space.stride(1, 0);

  launch.pool->for_each(divide_up(rows, grain), [&](Size task) {
    for (Size first = task * grain; first < smaller(rows, (task + 1) * grain); first += together) {
      const Size count = smaller(together, rows - first);
      struct {
        const Element* from;
        Result* to;
        Total total;
      } runs[together];
      for (Size i = 0; i < count; ++i) {
        runs[i] = {space.at<const Element>(0, first + i), space.at<Result>(1, first + i), multiplies};
      }
      for (Size done = 0; done < length; done += turn) {
        if (done && done % (1 << 16) == 0 && launch.pool->stopped()) return;
        for (Size i = 0; i < count; ++i) {
          auto [from, to, total] = runs[i];
          for (Int64 k = done; k < Int64(smaller(length, done + turn)); ++k) {
            const Total term = value_of(from + k * from_step);
            total = multiplies ? total * term : total + term;
            store(to[k * to_step], total);
          }
          runs[i].total = total;
        }
      }
    }
  });
}

}  // namespace anytile::cpu
