// What travels between the units of a kernel, and how a loop walks over it.
//
// The files of this folder are both C++, for Vitis HLS, and OpenCL C. A kernel defines LANES, the elements
// that it handles in a clock, and ELEMENT_BITS, which is 16 for bfloat16 and 32 for float32.
#pragma once

typedef unsigned long Count;
typedef unsigned char Condition;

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

static inline float round_to_bfloat16(float value) { return from_bits(bfloat16_bits(value) << 16); }

// An element is kept as its bits, and widened to a float for arithmetic.
#if ELEMENT_BITS == 16
typedef unsigned short Element;

static inline float widen(Element element) { return from_bits((unsigned)element << 16); }
static inline Element narrow(float value) { return (Element)bfloat16_bits(value); }
#else
typedef unsigned Element;

static inline float widen(Element element) { return from_bits(element); }
static inline Element narrow(float value) { return to_bits(value); }
#endif

// One word of a stream. A row starts a new word, so its last word may have lanes that hold nothing.
typedef struct {
  Element lane[LANES];
} Elements;

typedef struct {
  float lane[LANES];
} Floats;

typedef struct {
  Condition lane[LANES];
} Conditions;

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
