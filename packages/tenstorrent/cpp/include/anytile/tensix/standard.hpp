// The standard headers that Metalium's bring in, and that kernels rely on. Nothing here depends on a kernel's
// settings, so it can be precompiled.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "anytile/tensix/calls.hpp"

#define ANYTILE_STANDARD_HEADERS
