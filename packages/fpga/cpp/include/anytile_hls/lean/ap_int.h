// As much of Vitis HLS's ap_uint as a generated kernel needs: a wide word, and ranges of up to 64 of its
// bits. It has no arithmetic. Copying one from or to a port's memory is what the simulator counts as an
// access.
#pragma once

#include <cstdint>

#include "anytile_hls/runtime.hpp"

template <int Width>
class ap_uint {
  static_assert(Width > 0 && Width % 64 == 0, "the simulator's ap_uint is a multiple of 64 bits wide");
  using Site = anytile::hls::Site;

 public:
  class Range {
   public:
    Range(ap_uint& word, int high, int low) : word_(word), low_(low), bits_(high - low + 1) {}
    Range(const Range&) = default;

    Range& operator=(unsigned long long value) {
      if (is_whole_bytes()) {
        __builtin_memcpy(first_byte(), &value, bits_ / 8);
        return *this;
      }
      const std::uint64_t kept = value & mask();
      const int limb = low_ / 64, shift = low_ % 64;
      word_.limbs_[limb] = (word_.limbs_[limb] & ~(mask() << shift)) | kept << shift;
      if (shift + bits_ > 64) {
        word_.limbs_[limb + 1] = (word_.limbs_[limb + 1] & ~(mask() >> (64 - shift))) | kept >> (64 - shift);
      }
      return *this;
    }
    Range& operator=(const Range& other) { return *this = other.to_uint64(); }

    unsigned long long to_uint64() const {
      if (is_whole_bytes()) {
        std::uint64_t value = 0;
        __builtin_memcpy(&value, first_byte(), bits_ / 8);
        return value;
      }
      const int limb = low_ / 64, shift = low_ % 64;
      std::uint64_t value = word_.limbs_[limb] >> shift;
      if (shift + bits_ > 64) value |= word_.limbs_[limb + 1] << (64 - shift);
      return value & mask();
    }
    unsigned to_uint() const { return static_cast<unsigned>(to_uint64()); }
    operator unsigned long long() const { return to_uint64(); }

   private:
    bool is_whole_bytes() const { return low_ % 8 == 0 && bits_ % 8 == 0; }
    char* first_byte() const { return reinterpret_cast<char*>(word_.limbs_) + low_ / 8; }
    std::uint64_t mask() const { return ~std::uint64_t{0} >> (64 - bits_); }

    ap_uint& word_;
    int low_, bits_;
  };

  ap_uint() { __builtin_memset(limbs_, 0xff, sizeof limbs_); }
  ap_uint(unsigned long long value) : limbs_{value} {}
  ap_uint(const ap_uint& other) { *this = other; }

  ap_uint& operator=(const ap_uint& other) {
    anytile::hls::copying(this, &other, sizeof limbs_);
    __builtin_memmove(limbs_, other.limbs_, sizeof limbs_);
    return *this;
  }

  Range range(int high, int low, Site site = Site::here()) {
    if (low < 0 || high < low || high >= Width || high - low >= 64) {
      anytile::hls::fault(site,
                          "takes range(%d, %d) of an ap_uint<%d>; it must be 1 to 64 bits inside the word",
                          high, low, Width);
    }
    return {*this, high, low};
  }
  const Range range(int high, int low, Site site = Site::here()) const {
    return const_cast<ap_uint*>(this)->range(high, low, site);
  }
  Range operator()(int high, int low) { return range(high, low); }
  const Range operator()(int high, int low) const { return range(high, low); }

 private:
  std::uint64_t limbs_[Width / 64];
};
