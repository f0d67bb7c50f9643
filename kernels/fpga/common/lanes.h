// What travels between the units of a kernel, and how a loop walks over it.
//
// The files of this folder are both C++, for Vitis HLS, and OpenCL C. A kernel defines LANES, the elements
// that it handles in a clock.
#pragma once

typedef unsigned long Count;
typedef signed char Int8;
typedef unsigned char UInt8;
typedef short Int16;
typedef int Int32;
typedef long Int64;

// C has no cast that looks like a call.
#define Int8(x) ((Int8)(x))
#define UInt8(x) ((UInt8)(x))
#define Int16(x) ((Int16)(x))
#define Int32(x) ((Int32)(x))
#define Int64(x) ((Int64)(x))

#define infinity from_bits(0x7f800000u)
#define not_a_number from_bits(0x7fc00000u)

typedef union {
  float value;
  unsigned bits;
} FloatBits;

static inline float from_bits(unsigned bits) {
  FloatBits both;
  both.bits = bits;
  return both.value;
}

static inline unsigned to_bits(float value) {
  FloatBits both;
  both.value = value;
  return both.bits;
}

// To nearest, ties to even. A NaN stays one, whatever its payload.
static inline unsigned bfloat16_bits(float value) {
  const unsigned bits = to_bits(value);
  const bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
  return (is_nan ? bits | 0x00400000u : bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
}

static inline float from_bfloat16(unsigned bits) { return from_bits(bits << 16); }
static inline float round_to_bfloat16(float value) { return from_bfloat16(bfloat16_bits(value)); }

// Memory and streams hold elements as their bits.
typedef unsigned char Bits8;
typedef unsigned short Bits16;
typedef unsigned Bits32;
typedef unsigned long Bits64;

// One word of a stream. A row starts a new word, so its last word may have lanes that hold nothing.
typedef struct {
  Bits8 lane[LANES];
} Word8;

typedef struct {
  Bits16 lane[LANES];
} Word16;

typedef struct {
  Bits32 lane[LANES];
} Word32;

typedef struct {
  Bits64 lane[LANES];
} Word64;

typedef struct {
  float lane[LANES];
} Floats;

// A row of a block, in elements. Of its `width`, the first `count` are inside the array.
typedef struct {
  Int64 first, stride;
  int count, width;
} Run;

typedef struct {
  Count rows, columns;
} Shape;

// A word's place in a shape. One loop covers all the rows, so that the pipeline never drains between them.
typedef struct {
  Count row, column;
  Count word;    // within the row
  Count offset;  // of its first element, in row-major memory
} Cursor;

static inline Cursor start(void) {
  const Cursor at = {0, 0, 0, 0};
  return at;
}

static inline bool ends_row(Cursor at, Shape shape) { return at.column + LANES >= shape.columns; }

static inline int lanes_used(Cursor at, Shape shape) {
  return ends_row(at, shape) ? (int)(shape.columns - at.column) : LANES;
}

static inline Cursor advance(Cursor at, Shape shape) {
  const bool wraps = ends_row(at, shape);
  const Cursor next = {at.row + wraps, wraps ? 0 : at.column + LANES, wraps ? 0 : at.word + 1,
                       at.offset + lanes_used(at, shape)};
  return next;
}
