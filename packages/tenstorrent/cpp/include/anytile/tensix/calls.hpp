// The calls by which a compiled kernel reaches the simulator. The Metalium headers are thin wrappers over
// them, so that kernels compile quickly and the checks and the arithmetic are compiled once.
#pragma once

#include <cstdint>

#include "anytile/sim.hpp"
#include "anytile/tensix/formats.hpp"

#pragma GCC visibility push(default)
namespace anytile::tensix {

using sim::Site;
using std::uint16_t;
using std::uint64_t;

// The part of L1 below the circular buffers. Linux maps nothing under 64 KiB.
inline constexpr uint32_t zeros_address = 0x10000;
inline constexpr uint32_t zeros_size = 512;

// ---- Every kernel

struct Position {
  uint8_t x, y, noc_x, noc_y, relative_x, relative_y;
};

struct Ring {
  uint32_t address, pages, page_size, front, back;
};

Position position();
uint32_t argument(Site, bool common, int index);
uint32_t argument_address(Site, bool common, int index);
void spend(uint32_t cycles);
void spend_on_scalars(uint32_t cycles);
// For a call that kernels name in branches that they seldom take, and that the simulator cannot carry out.
[[noreturn]] void unsimulated(const char* call);

void reserve(Site, uint32_t cb, uint32_t pages);
void push(Site, uint32_t cb, uint32_t pages);
void wait(Site, uint32_t cb, uint32_t pages);
void pop(Site, uint32_t cb, uint32_t pages);
bool try_reserve(Site, uint32_t cb, uint32_t pages);
bool try_wait(Site, uint32_t cb, uint32_t pages);
Ring ring(Site, uint32_t cb);
uint32_t pointer(Site, uint32_t cb, bool back);
void move_pointer(Site, uint32_t cb, bool back, uint32_t address);
void rewind_packer(Site, uint32_t cb, uint32_t tiles_packed);
// Gives every thread of a compute kernel the value that its unpack thread has.
uint32_t from_unpack_thread(Site, uint32_t value);

// A core's RISC-Vs pass words to one another, all but the second data-movement one.
enum ThreadId : uint8_t { BriscThreadId, UnpackThreadId, MathThreadId, PackThreadId };
void post(Site, ThreadId from, ThreadId to, uint32_t word);
uint32_t collect(Site, ThreadId from, ThreadId to);

// The semaphores between a compute kernel's threads. They count to 15, and stop at either end.
enum class SemaphoreStep { post, get, wait_on_zero, wait_on_max };
void init_thread_semaphore(Site, uint32_t index, uint32_t value, uint32_t max);
void step_thread_semaphore(Site, uint32_t index, SemaphoreStep);

// ---- Data movement

// A NoC address has 36 bits of offset, then x and y, then the first corner of a multicast.
inline constexpr int offset_bits = 36;
inline constexpr int coordinate_bits = 6;

constexpr uint64_t noc_address(uint64_t x, uint64_t y, uint32_t offset) {
  return (y << coordinate_bits | x) << offset_bits | offset;
}

inline constexpr uint32_t max_transaction = 15, any_transaction = ~0u;

struct Route {
  uint8_t noc;
  uint32_t transaction = 0;
  bool posted = false;  // a write that is not acknowledged, and that only its own kind of flush waits for
  bool linked = false;  // a multicast that holds its path for the next

  bool operator==(const Route&) const = default;
};

enum class Barrier { reads, writes_flushed, writes, atomics };

uint64_t bank_address(Site, bool dram, uint32_t bank, uint32_t offset);
uint64_t page_address(bool dram, uint32_t base, uint32_t stride, uint32_t page, uint32_t offset);
// Returns `address`, which a sharded accessor has worked out.
uint64_t sharded_page_address(uint64_t address, bool dram, uint32_t base, uint32_t stride, uint32_t page,
                              uint32_t offset);
void read(Site, uint64_t source, uint32_t destination, uint32_t bytes, Route);
void write(Site, uint32_t source, uint64_t destination, uint32_t bytes, Route);
void multicast(Site, uint32_t source, uint64_t rectangle, uint32_t bytes, uint32_t count, bool loopback,
               Route);
void write_word(Site, uint64_t destination, uint32_t value, uint8_t byte_mask, Route);
void write_zeros(Site, uint32_t destination, uint32_t bytes);
void tag_writes(Site, Route);
void increment(Site, uint64_t destination, uint32_t amount, bool posted, Route);
void increment_all(Site, uint64_t rectangle, uint32_t amount, uint32_t count, bool posted, Route);
void barrier(Site, Barrier, Route);

uint32_t semaphore_address(Site, uint32_t id);
void semaphore_set(Site, const volatile void* word, uint32_t value);
void semaphore_wait(Site, const volatile void* word, uint32_t value, bool at_least);

// ---- Compute

enum class EltwiseBinaryType : uint8_t { ELWMUL, ELWDIV, ELWADD, ELWSUB, ELWLESS };
enum class EltwiseBinaryReuseDestType : uint8_t { NONE, DEST_TO_SRCA, DEST_TO_SRCB };
enum class BroadcastType : uint8_t { NONE, COL, ROW, SCALAR };
enum class PoolType : uint8_t { SUM, AVG, MAX, MIN };
enum class ReduceDim : uint8_t { REDUCE_ROW, REDUCE_COL, REDUCE_SCALAR };
enum class VectorMode : uint8_t { None = 0, R = 1, C = 2, RC = 4 };
enum class ReluType : uint8_t { NO_RELU, ZERO_RELU, MIN_THRESHOLD_RELU, MAX_THRESHOLD_RELU };

// What an init sets the unpackers and the matrix unit up to do. They hold one such setting at a time.
struct Mode {
  enum Kind : uint8_t { none, copy, eltwise, matmul, reduce, transpose, tilize, untilize };

  Kind kind = none;
  EltwiseBinaryType operation = EltwiseBinaryType::ELWADD;
  BroadcastType broadcast = BroadcastType::NONE;
  EltwiseBinaryReuseDestType reuse = EltwiseBinaryReuseDestType::NONE;
  PoolType pool = PoolType::SUM;
  ReduceDim dimension = ReduceDim::REDUCE_ROW;

  bool operator==(const Mode&) const = default;
};

struct ModeOptions {
  bool accumulate = false;
  bool swap_faces = false;
  bool transpose_faces = false;
  bool compensated = false;  // whether to start from column 16 of the operand that is broadcast
  uint8_t phases = 0;        // of a matmul, if not those of the kernel's fidelity
};

enum class Port { source_a, source_b, packer };
enum class DstStep { acquire, commit, wait, release };

struct TileAt {
  uint32_t cb, index;
};

// A grid of tiles in Dst, and where it goes in rows that are `full_columns` tiles wide.
struct RowBlock {
  uint32_t rows, columns, full_columns, block_index, first_dst;
};

void start_compute(Site, uint32_t source_a, uint32_t source_b, uint32_t output);
bool compute_started();
void reconfigure(Site, Port, uint32_t cb);
void reconfigure_if_different(Site, Port, uint32_t old_cb, uint32_t new_cb);
void init(Site, Mode, ModeOptions = {});
void uninit(Site, Mode::Kind);
// The LLK sets each thread up by itself. These are the math thread's and the packer's halves of an init.
void init_math(Site, Mode, ModeOptions = {});
void mask_packer(Site, Mode reduction);
void step_dst(Site, DstStep);

void copy(Site, Mode, TileAt source, uint32_t dst);
void eltwise(Site, Mode, TileAt a, TileAt b, uint32_t dst, uint32_t broadcast_row = 0);
// In a block, one operand stays in its register for `reuses` products.
void matmul(Site, TileAt left, TileAt right, uint32_t dst, uint32_t reuses = 1);
void reduce(Site, Mode, TileAt source, TileAt scaler, uint32_t dst);
// The source is a tile's share of rows that are `tiles` wide.
void reduce_untilized(Site, Mode, TileAt source, uint32_t tiles, TileAt scaler, uint32_t dst);
// Until it ends, this keeps each row's maximum in the top row of a face, and starts from what is there.
void max_of_rows(Site, TileAt first, uint32_t tiles, uint32_t scaler, uint32_t dst);
void transpose_dst(Site, uint32_t dst);
void tilize(Site, TileAt source, uint32_t tiles, TileAt destination);
void untilize(Site, uint32_t source, uint32_t tiles, uint32_t destination);

void pack(Site, uint32_t dst, uint32_t cb);
void pack_at(Site, uint32_t dst, TileAt destination);
void pack_rows(Site, RowBlock, uint32_t cb);
void set_pack_width(Site, uint32_t tiles);
void set_pack_accumulation(Site, bool enabled);
void set_pack_relu(Site, ReluType, uint32_t threshold);

// clang-format off
enum class Sfpu : uint8_t {
  // Of one value, and up to three parameters.
  identity, fill, abs, negative, sign, signbit, square, recip, sqrt, rsqrt, cbrt,
  exp, exp_approx, exp2, expm1, log, log1p, log_with_base, tanh, sigmoid, silu, gelu, gelu_approx, gelu_tanh,
  erf, erfc, sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh,
  floor, ceil, trunc, frac, round, isinf, isposinf, isneginf, isnan, isfinite,
  relu_min, relu_max, leaky_relu, clamp, elu, selu, celu, softplus, softsign, hardsigmoid, heaviside,
  threshold, typecast, tanh_derivative, gelu_derivative, mish, tanhshrink, softshrink, hardshrink,
  // Of two values; the second may be a parameter.
  add, sub, rsub, mul, div, rdiv, power, max, min, atan2, eq, ne, lt, le, gt, ge, mask, mask_posinf,
  rpow, xlogy, logaddexp, logaddexp2, fmod, remainder,
  add_int, sub_int, rsub_int, mul_int, max_int, min_int, eq_int, ne_int, lt_int, le_int, gt_int, ge_int,
  bitwise_and, bitwise_or, bitwise_xor, left_shift, right_shift, logical_right_shift,
  floor_div_int, trunc_div_int, remainder_int, fmod_int,
  // Of three.
  where, lerp, addcmul, addcdiv, normalize,
  // Across lanes.
  reduce, cumsum, topk,
};
// clang-format on

struct SfpuCall {
  static constexpr uint32_t unused = ~0u;

  const char* caller;
  Sfpu operation;
  uint32_t out;
  uint32_t a = out;
  uint32_t b = unused;  // then the first parameter takes its place
  uint32_t c = unused;
  uint32_t parameters[3] = {};
  bool nearest_even = false;
  DataFormat format = DataFormat::Int32;  // of an integer operation
  VectorMode faces = VectorMode::RC;
  BroadcastType broadcast = BroadcastType::NONE;  // of `b` and `c`
  uint32_t vectors = 8;                           // from the start of each face
};

// Whether the SFPU calls that follow are the pack thread's, on the part of Dst that it holds.
void give_sfpu_to_packer(bool);

void init_sfpu(Site, const char* caller, Sfpu, uint32_t scale = 0x3f800000);
void sfpu(Site, const SfpuCall&);
void sfpu_cumsum(Site, uint32_t dst, bool first);
void sfpu_reduce(Site, PoolType, ReduceDim, DataFormat, uint32_t dst, uint32_t columns, uint32_t rows);

// Top-k's sorting network works down each column of two tiles of Dst. Their indices are in the next two.
struct Sorting {
  enum Ties : uint8_t { as_they_fall, lower_index_is_less, lower_index_is_greater };

  uint32_t dst;
  bool ascending;
  Ties ties;
  bool has_indices;
};

void sort_phases(Site, Sorting, int first_phase, int last_phase, int first_step, int last_step);
// With `tag_bits`, each value first takes its rank in its low bits.
void merge_sorted(Site, Sorting, uint32_t round, uint32_t k, uint32_t tag_bits);
void rebuild_sorted(Site, Sorting, uint32_t round, uint32_t k, uint32_t log_k, bool skips_second);

// What readies values and indices for the network, or for the packer.
struct KeyChange {
  enum Kind : uint8_t { fuse, separate, stamp, strip, drop_minus_zero, raise_low_half, swap_halves };

  Kind kind;
  uint32_t dst, tiles = 1;
  bool largest = false;
  uint32_t tag_bits = 16, first_rank = 0;
};
void change_keys(Site, KeyChange);

// ---- SFPI: the SFPU's registers, of 32 lanes, and its instructions

inline constexpr uint32_t lane_count = 32;
struct Lanes {
  uint32_t words[lane_count];
};

// clang-format off
enum class LaneOp : uint8_t {
  multiply_add, add, subtract, bitwise_and, bitwise_or, bitwise_xor, shift, arithmetic_shift, blend, min, max,
  float_abs, int_abs, leading_zeros, add_exponent, swap_sign_form, to_float, to_bf16, to_integer, gather,
};
// clang-format on
enum class LaneTest : uint8_t { negative, zero };
enum class LaneFormat : uint8_t { real, words, sign_magnitude };

Lanes apply(LaneOp, const Lanes& a, const Lanes& b, const Lanes& c);
Lanes fill_lanes(uint32_t first, uint32_t step = 0);
uint32_t test_lanes(LaneTest, const Lanes&);
void assign_lanes(Lanes& to, const Lanes& from, uint32_t enabled);
// A tile of Dst is 32 vectors. Each has the even or the odd columns of four rows of a face.
Lanes load_lanes(uint32_t vector, LaneFormat);
void store_lanes(uint32_t vector, LaneFormat, const Lanes&, uint32_t enabled);
// A row of a tile as one vector, in the order that transposing four registers gives.
Lanes load_row(uint32_t dst, uint32_t row);
// It also clears the three rows below.
void store_row(uint32_t dst, uint32_t row, const Lanes&);
// One of Metalium's routines, rounded as it is for Dst.
Lanes apply_routine(const SfpuCall&, const Lanes&);
void begin_sfpi(Site);
void overwrite_sfpu_constants();

// ---- Printing

struct SliceRange {
  uint8_t h0, h1, hs, w0, w1, ws;

  static constexpr SliceRange hw0_32_16() { return {0, 32, 16, 0, 32, 16}; }
  static constexpr SliceRange hw0_32_8() { return {0, 32, 8, 0, 32, 8}; }
  static constexpr SliceRange hw0_32_4() { return {0, 32, 4, 0, 32, 4}; }
  static constexpr SliceRange h0_w0_32() { return {0, 1, 1, 0, 32, 1}; }
  static constexpr SliceRange h0_32_w0() { return {0, 32, 1, 0, 1, 1}; }
  static constexpr SliceRange hw041() { return {0, 4, 1, 0, 4, 1}; }
};

struct Slice {
  TileAt tile;
  SliceRange range;
  bool from_back, ends_rows, untilized;
};

struct Printable {
  enum Kind { signed_integer, unsigned_integer, real, character, text, slice, width, precision, notation };

  Kind kind;
  long long integer = 0;
  double number = 0;
  const void* pointer = nullptr;
};

void print(Site, const Printable&);
void print_formatted(Site, const char* format, const Printable* values, uint32_t count);

}  // namespace anytile::tensix
#pragma GCC visibility pop
