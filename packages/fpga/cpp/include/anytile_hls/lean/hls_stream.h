// For generated kernels, which need none of the standard headers that make a compile slow.
#pragma once

#include "anytile_hls/stream.hpp"
