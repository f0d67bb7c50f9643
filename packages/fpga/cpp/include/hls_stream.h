#pragma once

// Designs count on Xilinx's header to include these.
#include <iostream>
#include <queue>
#include <sstream>
#include <string>
#include <typeinfo>

#include "anytile_hls/stream.hpp"
