#pragma once

namespace hls {

// The simulator keeps a process's accesses in order anyway.
template <class... Objects>
void fence(Objects&&...) {}

}  // namespace hls
