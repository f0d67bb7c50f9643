#pragma once

#include "operands.hpp"

namespace anytile::cpu {

// As `inspect`, for a number or a tensor whose class has DLPack's C exchange API. That runs no Python, and so
// suits a model's hundreds of weights, but it sees nothing of autograd.
bool inspect_exchanged(nanobind::handle value, nanobind::handle device, bool written, Operand& operand,
                       Key& key);

}  // namespace anytile::cpu
