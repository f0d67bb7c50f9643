// Formats and modes as kernels spell them, for messages.
#pragma once

#include "anytile/tensix/calls.hpp"

namespace anytile::tensix {

const char* format_name(DataFormat);

struct Spelling {
  char call[64], init[64];

  explicit Spelling(Mode);
};

}  // namespace anytile::tensix
