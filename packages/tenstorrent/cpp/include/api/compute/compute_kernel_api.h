// The whole compute API. Every other include path of a compute kernel leads here.
#pragma once

#include "anytile/tensix/fpu.hpp"
#include "anytile/tensix/llk.hpp"
#include "anytile/tensix/older.hpp"
#include "anytile/tensix/sfpu.hpp"
#include "anytile/tensix/topk.hpp"
#include "anytile/tensix/unsimulated.hpp"
#include "api/compute/common.h"
