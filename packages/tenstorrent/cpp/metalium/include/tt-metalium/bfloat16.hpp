#pragma once

#include <bit>
#include <random>
#include <tt-metalium/base_types.hpp>

constexpr uint16_t fp32_to_bf16_bits_round_to_nearest_even(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

class bfloat16 {
 public:
  bfloat16() = default;
  template <typename T>
    requires std::is_arithmetic_v<T>
  constexpr bfloat16(T value) : bits_(fp32_to_bf16_bits_round_to_nearest_even(static_cast<float>(value))) {}

  static bfloat16 truncate(float value) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xffff0000);
  }

  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }
  constexpr bool operator==(bfloat16 other) const { return to_float() == other.to_float(); }
  constexpr auto operator<=>(bfloat16 other) const { return to_float() <=> other.to_float(); }

  bfloat16 operator+(bfloat16 other) const { return to_float() + other.to_float(); }
  bfloat16 operator-(bfloat16 other) const { return to_float() - other.to_float(); }
  bfloat16 operator*(bfloat16 other) const { return to_float() * other.to_float(); }
  bfloat16 operator/(bfloat16 other) const { return to_float() / other.to_float(); }
  bfloat16& operator+=(bfloat16 other) { return *this = *this + other; }
  bfloat16& operator-=(bfloat16 other) { return *this = *this - other; }
  bfloat16& operator*=(bfloat16 other) { return *this = *this * other; }
  bfloat16& operator/=(bfloat16 other) { return *this = *this / other; }

  // These are from older releases.
  static constexpr std::size_t SIZEOF = 2;
  constexpr float to_float() const { return *this; }
  constexpr uint16_t to_uint16() const { return bits_; }

  // Metalium prints the bits.
  friend std::ostream& operator<<(std::ostream& out, bfloat16 value) { return out << value.bits_; }

 private:
  uint16_t bits_;
};

inline uint32_t pack_two_bfloat16_into_uint32(std::pair<bfloat16, bfloat16> pair) {
  return pair.first.to_uint16() | uint32_t{pair.second.to_uint16()} << 16;
}
std::vector<uint32_t> pack_bfloat16_vec_into_uint32_vec(const std::vector<bfloat16>&);
std::vector<bfloat16> unpack_uint32_vec_into_bfloat16_vec(const std::vector<uint32_t>&);

// Uniform, from `offset` to `offset + range`.
std::vector<bfloat16> create_random_vector_of_bfloat16_native(std::size_t bytes, float range, int seed,
                                                              float offset = 0);
std::vector<uint32_t> create_random_vector_of_bfloat16(std::size_t bytes, int range, int seed,
                                                       float offset = 0);
std::vector<uint32_t> create_constant_vector_of_bfloat16(std::size_t bytes, float value);
std::vector<bfloat16> create_identity_matrix(int rows, int columns, int ones);

bool is_close(float a, float b, float relative = 0.01f, float absolute = 0.001f);
