// The helpers with which hosts make and convert their data.
#include <tt-metalium/tilize_utils.hpp>

#include "../block_floats.hpp"

std::vector<uint32_t> pack_bfloat16_vec_into_uint32_vec(const std::vector<bfloat16>& values) {
  std::vector<uint32_t> words(values.size() / 2);
  std::memcpy(words.data(), values.data(), words.size() * sizeof(uint32_t));
  return words;
}

std::vector<bfloat16> unpack_uint32_vec_into_bfloat16_vec(const std::vector<uint32_t>& words) {
  std::vector<bfloat16> values(words.size() * 2);
  std::memcpy(static_cast<void*>(values.data()), words.data(), words.size() * sizeof(uint32_t));
  return values;
}

std::vector<bfloat16> create_random_vector_of_bfloat16_native(std::size_t bytes, float range, int seed,
                                                              float offset) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<float> uniform(0, range);
  std::vector<bfloat16> values(bytes / sizeof(bfloat16));
  std::ranges::generate(values, [&] { return uniform(generator) + offset; });
  return values;
}

std::vector<uint32_t> create_random_vector_of_bfloat16(std::size_t bytes, int range, int seed, float offset) {
  return pack_bfloat16_vec_into_uint32_vec(
      create_random_vector_of_bfloat16_native(bytes, range, seed, offset));
}

std::vector<uint32_t> create_constant_vector_of_bfloat16(std::size_t bytes, float value) {
  if (bytes < 2 * sizeof(uint32_t))
    return {bfloat16(value).to_uint16()};  // Metalium fills only half a lone word
  return std::vector(bytes / sizeof(uint32_t), pack_two_bfloat16_into_uint32({value, value}));
}

std::vector<bfloat16> create_identity_matrix(int rows, int columns, int ones) {
  std::vector<bfloat16> matrix(rows * columns);
  for (int i = 0; i < ones; ++i) matrix.at(i * columns + i) = 1;
  return matrix;
}

bool is_close(float a, float b, float relative, float absolute) {
  const float gap = std::fabs(a - b);
  return gap <= absolute || gap <= relative * std::max(std::fabs(a), std::fabs(b));
}

namespace anytile::metalium {
namespace {

tensix::TileShape block_float_tile(bool short_exponent, const OptionalTile& tile) {
  TT_FATAL(!short_exponent,
           "the simulator has only the block floats with 8-bit exponents; pass is_exp_a = false");
  const tensix::TileShape shape = tile ? tile->shape : tensix::TileShape{};
  TT_FATAL(shape.elements() <= tensix::tile_elements, "a tile is at most 32 x 32");
  return shape;
}

uint32_t stored_at(tensix::TileShape shape, bool row_major, uint32_t at) {
  return row_major ? shape.index(at / shape.columns, at % shape.columns) : at;
}

}  // namespace

std::vector<uint32_t> pack_block_floats(tt::DataFormat format, std::vector<float> values, bool row_major,
                                        bool short_exponent, const OptionalTile& tile) {
  const tensix::TileShape shape = block_float_tile(short_exponent, tile);
  const uint32_t count = shape.elements(), words = tensix::tile_bytes(format, shape) / sizeof(uint32_t);
  TT_FATAL(values.size() % count == 0, "{} values are not whole tiles of {}", values.size(), count);
  std::vector<uint32_t> packed(values.size() / count * words);
  for (std::size_t each = 0; each < values.size() / count; ++each) {
    uint32_t faces[tensix::tile_elements];
    for (uint32_t at = 0; at < count; ++at)
      faces[stored_at(shape, row_major, at)] = std::bit_cast<uint32_t>(values[each * count + at]);
    encode_block_floats(faces, count, format, tensix::BlockRounding::host,
                        reinterpret_cast<std::byte*>(&packed[each * words]));
  }
  return packed;
}

std::vector<float> unpack_block_floats(tt::DataFormat format, std::span<const uint32_t> packed,
                                       bool row_major, bool short_exponent, const OptionalTile& tile) {
  const tensix::TileShape shape = block_float_tile(short_exponent, tile);
  const uint32_t count = shape.elements(), words = tensix::tile_bytes(format, shape) / sizeof(uint32_t);
  TT_FATAL(packed.size() % words == 0, "{} words are not whole tiles of {}", packed.size(), words);
  std::vector<float> values;
  for (std::size_t first = 0; first < packed.size(); first += words) {
    uint32_t faces[tensix::tile_elements];
    decode_block_floats(reinterpret_cast<const std::byte*>(&packed[first]), count, format, faces);
    for (uint32_t at = 0; at < count; ++at)
      values.push_back(std::bit_cast<float>(faces[stored_at(shape, row_major, at)]));
  }
  return values;
}

}  // namespace anytile::metalium

namespace tt::tt_metal {

std::ostream& operator<<(std::ostream& out, MathFidelity fidelity) {
  return fidelity == MathFidelity::LoFi ? out << "LoFi" : out << "HiFi" << static_cast<int>(fidelity);
}

std::ostream& operator<<(std::ostream& out, TensorMemoryLayout layout) {
  static constexpr std::array names = {"INTERLEAVED",   "",          "HEIGHT_SHARDED", "WIDTH_SHARDED",
                                       "BLOCK_SHARDED", "ND_SHARDED"};
  return out << "TensorMemoryLayout::" << names.at(static_cast<int>(layout));
}

}  // namespace tt::tt_metal
