#pragma once

#include "chip.hpp"

namespace anytile::tensix {

// For a transfer at the page's address: faults if its accessor has another page size or layout than its
// buffer.
void check_accessor(const AccessedPage&, Site, Chip::Endpoint, uint32_t bytes);

}  // namespace anytile::tensix
