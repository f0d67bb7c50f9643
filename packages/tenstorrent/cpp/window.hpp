// Which core's L1 a kernel's pointers reach.
#pragma once

namespace anytile::tensix {

// A timed launch changes cores at nearly every transfer, most kernels use no pointer, and a new mapping costs
// more than a transfer does. So after this, a core's L1 is mapped only once it has used one.
void map_l1_on_demand();

void enter_core(int number);

}  // namespace anytile::tensix
