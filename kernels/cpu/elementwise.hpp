// Spreads a hand-written kernel on contiguous arrays over the pool.
#pragma once

#include "block.hpp"

namespace anytile::cpu {

// Calls `body(block)` on every block. For `cost`, see `task_elements`.
template <class Body>
void for_each_element(const Launch& launch, Size cost, const Body& body) {
  const Size size = launch.elements, grain = task_elements(cost);
  launch.pool->for_each(divide_up(size, grain), [=, &body](Size task) {
    const Body local = body;  // no store can alias a copy, so its pointers stay in registers
    for_each_block(task * grain, smaller(grain, size - task * grain), local);
  });
}

}  // namespace anytile::cpu
