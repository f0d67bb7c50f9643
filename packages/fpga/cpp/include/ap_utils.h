#pragma once

#include "anytile_hls/runtime.hpp"

inline void ap_wait_n(int clocks) { anytile::hls::initiate(clocks); }
inline void ap_wait() { ap_wait_n(1); }
