// bfp8 and bfp4: a sign and a magnitude for each element, under the largest exponent of its sixteen.
#pragma once

#include <cstddef>

#include "anytile/tensix/formats.hpp"

namespace anytile::tensix {

enum class BlockRounding {
  host,            // once, with ties to even
  packer,          // to 7 bits and then under the shared exponent, with ties away; bfp4 drops bits after that
  precise_packer,  // the same, but from a truncated bfloat16
};

// Each converts one tile of `count` float32 words, in the order of its faces.
void encode_block_floats(const uint32_t* words, uint32_t count, DataFormat, BlockRounding, std::byte* tile);
void decode_block_floats(const std::byte* tile, uint32_t count, DataFormat, uint32_t* words);

}  // namespace anytile::tensix
