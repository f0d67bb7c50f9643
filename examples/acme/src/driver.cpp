// The chip's driver, which runs a kernel's programs one after another.
#include <vector>

#include "anytile/scalar.hpp"

using anytile::Int64;
using Program = void(void** arrays, void** scalars, const Int64* id);

extern "C" void dispatch(Program* program, void** arrays, void** scalars, const Int64* grid, int rank) {
  std::vector<Int64> id(rank);
  while (id[0] < grid[0]) {
    program(arrays, scalars, id.data());
    for (int axis = rank - 1; ++id[axis] == grid[axis] && axis > 0; --axis) id[axis] = 0;
  }
}
