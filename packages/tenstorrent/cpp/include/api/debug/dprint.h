// Printing from a kernel, as `DPRINT("{}\n", x)` or the older `DPRINT << x << ENDL()`.
#pragma once

#include "anytile/tensix/kernel.hpp"

using tensix::SliceRange;

inline constexpr bool TSLICE_INPUT_CB = true, TSLICE_OUTPUT_CB = false;
inline constexpr bool TSLICE_RD_PTR = true, TSLICE_WR_PTR = false;

template <int max_bytes = 64>
struct TileSlice : tensix::Slice {
#ifdef COMPILE_FOR_TRISC
  TileSlice(uint32_t cb, uint32_t index, SliceRange part, bool end_rows = true, bool untilize = true)
      : Slice{{cb, index}, part, false, end_rows, untilize} {}
#else
  TileSlice(uint32_t cb, uint32_t index, SliceRange part, bool, bool pointer = TSLICE_WR_PTR,
            bool end_rows = true, bool untilize = true)
      : Slice{{cb, index}, part, pointer == TSLICE_WR_PTR, end_rows, untilize} {}
#endif
};
using TSLICE = TileSlice<>;

namespace anytile::tensix {

template <typename T>
Printable printable(const T& value) {
  if constexpr (requires { value.kind; }) {
    return value;
  } else if constexpr (requires { value.ends_rows; }) {
    return {.kind = Printable::slice, .pointer = static_cast<const Slice*>(&value)};
  } else if constexpr (requires { static_cast<const char*>(value); }) {
    return {.kind = Printable::text, .pointer = static_cast<const char*>(value)};
  } else if constexpr (requires { *value; } || __is_enum(T)) {
    return {.kind = Printable::unsigned_integer, .integer = (long long)value};
  } else if constexpr (__is_same(const volatile T, const volatile char)) {
    return {.kind = Printable::character, .integer = value};
  } else if constexpr (!requires { value % 2; }) {
    return {.kind = Printable::real, .number = value};
  } else {
    return {.kind = value < 0 ? Printable::signed_integer : Printable::unsigned_integer,
            .integer = static_cast<long long>(value)};
  }
}

template <typename... Values>
void print_all(Site at, const char* format, const Values&... values) {
  const Printable list[] = {printable(values)..., {}};
  print_formatted(at, format, list, sizeof...(values));
}

struct Stream {
  template <typename T>
  Stream operator<<(const T& value) const {
    print({}, printable(value));
    return {};
  }
};

}  // namespace anytile::tensix

inline float BF16(uint16_t bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); }
inline float bf16_t(uint16_t bits) { return BF16(bits); }
inline float F32(float value) { return value; }
inline uint32_t U32(uint32_t value) { return value; }
inline char ENDL() { return '\n'; }
inline tensix::Printable SETW(int width) { return {tensix::Printable::width, width}; }
inline tensix::Printable SETPRECISION(int digits) { return {tensix::Printable::precision, digits}; }
inline tensix::Printable FIXED() { return {tensix::Printable::notation, 'f'}; }
inline tensix::Printable DEFAULTFLOAT() { return {tensix::Printable::notation, 'g'}; }
inline tensix::Printable HEX() { return {tensix::Printable::notation, 'x'}; }
inline tensix::Printable OCT() { return {tensix::Printable::notation, 'o'}; }
inline tensix::Printable DEC() { return {tensix::Printable::notation, 'd'}; }

// With no parenthesis after it, the name is this object and not the macro.
inline constexpr tensix::Stream DPRINT;
#define DPRINT(...) ::anytile::tensix::print_all({__FILE__, __LINE__}, __VA_ARGS__)
#define DEVICE_PRINT DPRINT

// The forms for one processor take a format and its values, or statements of the older kind. A macro cannot
// tell those apart, so the build says which the kernel has.
#ifdef ANYTILE_PRINTS_STATEMENTS
#define ANYTILE_PRINT_HERE(...) __VA_ARGS__
#else
#define ANYTILE_PRINT_HERE(...) DPRINT(__VA_ARGS__)
#endif

#ifdef TRISC_UNPACK
#define DPRINT_UNPACK ANYTILE_PRINT_HERE
#else
#define DPRINT_UNPACK(...)
#endif
#ifdef TRISC_MATH
#define DPRINT_MATH ANYTILE_PRINT_HERE
#else
#define DPRINT_MATH(...)
#endif
#ifdef TRISC_PACK
#define DPRINT_PACK ANYTILE_PRINT_HERE
#else
#define DPRINT_PACK(...)
#endif
#ifdef COMPILE_FOR_BRISC
#define DPRINT_DATA0 ANYTILE_PRINT_HERE
#else
#define DPRINT_DATA0(...)
#endif
#ifdef COMPILE_FOR_NCRISC
#define DPRINT_DATA1 ANYTILE_PRINT_HERE
#else
#define DPRINT_DATA1(...)
#endif

#define DEVICE_PRINT_UNPACK DPRINT_UNPACK
#define DEVICE_PRINT_MATH DPRINT_MATH
#define DEVICE_PRINT_PACK DPRINT_PACK
#define DEVICE_PRINT_DATA0 DPRINT_DATA0
#define DEVICE_PRINT_DATA1 DPRINT_DATA1

namespace anytile::tensix {

template <typename Element, typename Convert>
void print_pages(uint32_t address, uint32_t elements, uint32_t pages, uint32_t first, Convert convert) {
  const auto* next = reinterpret_cast<volatile Element*>(uintptr_t{address}) + first * elements;
  for (uint32_t page = first; page < first + pages; ++page) {
    DPRINT("{}:", page);
    for (uint32_t index = 0; index < elements; ++index) DPRINT(" {}", convert(*next++));
    DPRINT("\n");
  }
}

}  // namespace anytile::tensix

namespace tt::data_movement::common {
inline void print_bf16_pages(uint32_t address, uint32_t elements, uint32_t pages, uint32_t first = 0) {
  tensix::print_pages<uint16_t>(address, elements, pages, first, BF16);
}
inline void print_f32_pages(uint32_t address, uint32_t elements, uint32_t pages, uint32_t first = 0) {
  tensix::print_pages<float>(address, elements, pages, first, F32);
}
inline void print_u32_pages(uint32_t address, uint32_t elements, uint32_t pages, uint32_t first = 0) {
  tensix::print_pages<uint32_t>(address, elements, pages, first, U32);
}
}  // namespace tt::data_movement::common

namespace tt::compute::common {
inline void print_full_tile(uint32_t cb, uint32_t tile = 0, bool untilize = false) {
  DPRINT << tensix::Slice{{cb, tile}, {0, 32, 1, 0, 32, 1}, false, true, untilize};
}
}  // namespace tt::compute::common
