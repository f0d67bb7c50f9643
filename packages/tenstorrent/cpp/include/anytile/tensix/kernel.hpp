// What every Metalium kernel has without an include: arguments, circular buffers and the chip's constants.
// The ANYTILE_ macros describe the chip and the program, and come with each build.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <cstddef>
#include <initializer_list>
#include <new>

#include "anytile/tensix/calls.hpp"
#include "anytile/tensix/names.hpp"

#define tt_l1_ptr
#define tt_reg_ptr
#define FORCE_INLINE inline __attribute__((always_inline))
#define ALWI inline __attribute__((always_inline))

// The watcher's marks do nothing. The profiler's show on a report's timeline.
#define WAYPOINT(...)
#define PAUSE()
#define WATCHER_RING_BUFFER_PUSH(...)
#define ANYTILE_JOIN(left, right) left##right
#define ANYTILE_ZONE(number, name) const ::anytile::tensix::Zone ANYTILE_JOIN(anytile_zone_, number)(name);
#define DeviceZoneScopedN(name) ANYTILE_ZONE(__COUNTER__, name)
#define DeviceZoneScopedMainN(name) DeviceZoneScopedN(name)
#define DeviceTimestampedData(name, ...) ::anytile::sim::event(name);
#define DeviceRecordEvent(id) ::anytile::sim::event("event " #id);
#define ASSERT(condition, ...) \
  ((condition) ? void() : ::anytile::sim::fault({__FILE__, __LINE__}, "ASSERT(%s) failed", #condition))

namespace tensix = anytile::tensix;
using tensix::DataFormat;
using uint = unsigned int;

// As a last parameter that defaults to `{}`, the line of the call.
struct SourceLine : anytile::sim::Site {
  struct NotAnArgument {};
  constexpr SourceLine(NotAnArgument = {}, const char* path = __builtin_FILE(), int number = __builtin_LINE())
      : Site{path, number} {}
};

// The same, for the inits to which Metalium lets a caller pass a `call_line`.
struct CallLine : SourceLine {
  constexpr CallLine(SourceLine at) : SourceLine(at) {}
  constexpr CallLine(uint32_t = 0, const char* path = __builtin_FILE(), int number = __builtin_LINE())
      : SourceLine({}, path, number) {}
};

namespace ckernel {

using tensix::PoolType;
using tensix::ReduceDim;

inline constexpr uint32_t TILE_HEIGHT = 32, TILE_WIDTH = 32, TILE_R_DIM = 32, TILE_C_DIM = 32;
inline constexpr uint32_t FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_R_DIM = 16, FACE_C_DIM = 16;

template <typename T>
T load_blocking(volatile T* from) {
  return *from;
}
template <typename T, typename Value>
void store_blocking(volatile T* to, Value value) {
  *to = static_cast<T>(value);
}

using tensix::BriscThreadId, tensix::UnpackThreadId, tensix::MathThreadId, tensix::PackThreadId;
using tensix::ThreadId;

#ifdef COMPILE_FOR_TRISC
inline constexpr auto own_thread = ThreadId(UnpackThreadId + COMPILE_FOR_TRISC);
#else
inline constexpr auto own_thread = BriscThreadId;
#endif

inline void mailbox_write(uint8_t to, uint32_t word, SourceLine at = {}) {
#ifdef COMPILE_FOR_NCRISC
  anytile::sim::fault(at, "writes to a mailbox, but only data-movement processor 0 has any");
#endif
  tensix::post(at, own_thread, ThreadId(to), word);
}
inline uint32_t mailbox_read(uint8_t from, SourceLine at = {}) {
  return tensix::collect(at, ThreadId(from), own_thread);
}

}  // namespace ckernel

namespace tt {
enum DstMode : uint8_t { Full, Half, Tile };
}

#define L1_ALIGNMENT 16
#define DRAM_ALIGNMENT ANYTILE_DRAM_ALIGNMENT
#define NUM_DRAM_BANKS ANYTILE_DRAM_BANKS
#define NUM_L1_BANKS ANYTILE_L1_BANKS
#define MEM_L1_SIZE ANYTILE_L1_SIZE
#define MEM_ZEROS_BASE ::anytile::tensix::zeros_address
#define MEM_ZEROS_SIZE ::anytile::tensix::zeros_size

inline constexpr uint32_t NUM_CIRCULAR_BUFFERS = ANYTILE_CIRCULAR_BUFFERS;

namespace anytile::tensix {

struct Zone {
  explicit Zone(const char* name) { sim::begin_zone(name); }
  Zone(const Zone&) = delete;
  ~Zone() { sim::end_zone(); }
};

struct NamedArgument {
  const char* name;
  uint32_t value;
};

// Each list ends in a spare entry, since an array cannot be empty.
inline constexpr uint32_t compile_arguments[] = {ANYTILE_COMPILE_ARGS 0};
inline constexpr NamedArgument named_arguments[] = {ANYTILE_NAMED_ARGS{nullptr, 0}};
inline constexpr uint8_t formats[ANYTILE_CIRCULAR_BUFFERS] = {ANYTILE_FORMATS};
inline constexpr TileShape tile_shapes[ANYTILE_CIRCULAR_BUFFERS] = {ANYTILE_TILE_SHAPES};

constexpr TileShape shape_of(uint32_t cb) {
  return cb < ANYTILE_CIRCULAR_BUFFERS ? tile_shapes[cb] : TileShape{};
}

constexpr bool same_text(const char* a, const char* b) {
  for (; *a && *a == *b; ++a) ++b;
  return *a == *b;
}

// Not constexpr, so that a compiler names it when a constant expression gets here.
[[noreturn]] inline void named_args_has_no_such_name(Site at, const char* name) {
  sim::fault(at, "asks for the compile-time argument \"%s\", which is not in named_args", name);
}

}  // namespace anytile::tensix

inline constexpr struct CompileTimeArgs {
  constexpr size_t size() const { return sizeof tensix::compile_arguments / sizeof(uint32_t) - 1; }
  constexpr const uint32_t* data() const { return tensix::compile_arguments; }
  constexpr uint32_t back() const { return data()[size() - 1]; }
  constexpr uint32_t operator[](size_t index) const { return data()[index]; }
} kernel_compile_time_args;

template <uint32_t index>
constexpr uint32_t get_ct_arg() {
  static_assert(index < kernel_compile_time_args.size(),
                "the kernel reads a compile-time argument past the end of compile_args");
  return tensix::compile_arguments[index];
}
#define get_compile_time_arg_val(index) get_ct_arg<index>()

constexpr uint32_t get_named_compile_time_arg_val(const char* name, SourceLine at = {}) {
  for (const tensix::NamedArgument& each : tensix::named_arguments) {
    if (each.name && tensix::same_text(each.name, name)) return each.value;
  }
  tensix::named_args_has_no_such_name(at, name);
}

template <typename T>
T get_arg_val(int index, SourceLine at = {}) {
  static_assert(sizeof(T) == 4, "a run-time argument has 32 bits");
  return __builtin_bit_cast(T, tensix::argument(at, false, index));
}
template <typename T>
T get_common_arg_val(int index, SourceLine at = {}) {
  static_assert(sizeof(T) == 4, "a run-time argument has 32 bits");
  return __builtin_bit_cast(T, tensix::argument(at, true, index));
}
inline uint32_t get_arg_addr(int index, SourceLine at = {}) {
  return tensix::argument_address(at, false, index);
}
inline uint32_t get_common_arg_addr(int index, SourceLine at = {}) {
  return tensix::argument_address(at, true, index);
}

inline uint8_t get_absolute_logical_x() { return tensix::position().x; }
inline uint8_t get_absolute_logical_y() { return tensix::position().y; }
inline uint8_t get_relative_logical_x() { return tensix::position().relative_x; }
inline uint8_t get_relative_logical_y() { return tensix::position().relative_y; }
inline uint8_t my_x[2], my_y[2];

inline void cb_reserve_back(uint32_t cb, uint32_t pages, SourceLine at = {}) {
  tensix::reserve(at, cb, pages);
}
inline void cb_push_back(uint32_t cb, uint32_t pages, SourceLine at = {}) { tensix::push(at, cb, pages); }
inline void cb_wait_front(uint32_t cb, uint32_t pages, SourceLine at = {}) { tensix::wait(at, cb, pages); }
inline void cb_pop_front(uint32_t cb, uint32_t pages, SourceLine at = {}) { tensix::pop(at, cb, pages); }
inline bool cb_pages_reservable_at_back(uint32_t cb, uint32_t pages, SourceLine at = {}) {
  return tensix::try_reserve(at, cb, pages);
}
inline bool cb_pages_available_at_front(uint32_t cb, uint32_t pages, SourceLine at = {}) {
  return tensix::try_wait(at, cb, pages);
}
inline uint32_t get_write_ptr(uint32_t cb, SourceLine at = {}) { return tensix::pointer(at, cb, true); }
inline uint32_t get_read_ptr(uint32_t cb, SourceLine at = {}) { return tensix::pointer(at, cb, false); }

constexpr DataFormat get_dataformat(uint32_t cb) {
  return cb < NUM_CIRCULAR_BUFFERS ? DataFormat{tensix::formats[cb]} : DataFormat::Invalid;
}
constexpr int32_t get_tile_size(uint32_t cb) {
  return tensix::tile_bytes(get_dataformat(cb), tensix::shape_of(cb));
}
constexpr uint32_t get_tile_hw(uint32_t cb) { return tensix::shape_of(cb).elements(); }
constexpr uint32_t get_tile_num_faces(uint32_t cb) { return tensix::shape_of(cb).faces(); }

// The tables that Metalium generates for each build, by circular buffer.
namespace anytile::tensix {

template <auto entry>
struct Table {
  constexpr auto operator[](uint32_t cb) const { return entry(cb); }
};

constexpr uint8_t stored_format(uint32_t cb) { return static_cast<uint8_t>(get_dataformat(cb)); }

// What the unpacker turns it into.
constexpr uint8_t register_format(uint32_t cb) {
  if (get_dataformat(cb) != DataFormat::Float32 || (ANYTILE_UNPACK_TO_DST >> cb & 1))
    return stored_format(cb);
  return static_cast<uint8_t>(ANYTILE_FP32_DST ? DataFormat::Tf32 : DataFormat::Float16_b);
}

constexpr uint8_t rows_of(uint32_t cb) { return shape_of(cb).rows; }
constexpr uint8_t columns_of(uint32_t cb) { return shape_of(cb).columns; }
constexpr uint8_t face_rows_of(uint32_t cb) { return shape_of(cb).face_rows(); }
constexpr uint8_t has_partial_faces(uint32_t cb) { return rows_of(cb) < tile_side; }
constexpr uint8_t is_narrow(uint32_t cb) { return columns_of(cb) < tile_side; }
constexpr uint8_t faces_down(uint32_t cb) { return rows_of(cb) / face_rows_of(cb); }
constexpr uint8_t faces_across(uint32_t cb) { return columns_of(cb) / face_side; }

}  // namespace anytile::tensix

inline constexpr tensix::Table<tensix::stored_format> unpack_src_format, pack_dst_format;
inline constexpr tensix::Table<tensix::register_format> unpack_dst_format;
inline constexpr tensix::Table<tensix::rows_of> unpack_tile_r_dim, pack_tile_r_dim;
inline constexpr tensix::Table<tensix::columns_of> unpack_tile_c_dim, pack_tile_c_dim;
inline constexpr tensix::Table<tensix::face_rows_of> unpack_tile_face_r_dim, pack_tile_face_r_dim;
inline constexpr tensix::Table<tensix::faces_down> unpack_num_faces_r_dim, pack_num_faces_r_dim;
inline constexpr tensix::Table<tensix::faces_across> unpack_num_faces_c_dim, pack_num_faces_c_dim;
inline constexpr tensix::Table<get_tile_num_faces> unpack_tile_num_faces, pack_tile_num_faces;
inline constexpr tensix::Table<tensix::has_partial_faces> unpack_partial_face, pack_partial_face;
inline constexpr tensix::Table<tensix::is_narrow> unpack_narrow_tile, pack_narrow_tile;
inline constexpr tensix::Table<get_tile_size> unpack_tile_size, pack_tile_size;

// Only a later chip has several threads in a kernel.
constexpr uint32_t get_num_threads() { return 1; }
constexpr uint32_t get_my_thread_id() { return 0; }
inline void sync_threads() {}

#ifdef COMPILE_FOR_TRISC
inline constexpr uint32_t cb_addr_shift = 4;
#else
inline constexpr uint32_t cb_addr_shift = 0;
#endif

namespace anytile::tensix {

// A circular buffer's read or write pointer. A copy of one is only its value.
class RingPointer {
 public:
  RingPointer(SourceLine at, uint32_t cb, bool back) : at_(at), cb_(cb), back_(back) {}
  RingPointer(const RingPointer& other) : value_(other), is_copy_(true) {}

  operator uint32_t() const {
    if (is_copy_) return value_;
    const Ring found = ring(at_, cb_);
    return (back_ ? found.back : found.front) >> cb_addr_shift;
  }
  RingPointer& operator=(uint32_t to) {
    is_copy_ ? void(value_ = to) : move_pointer(at_, cb_, back_, to << cb_addr_shift);
    return *this;
  }
  RingPointer& operator=(const RingPointer& other) { return *this = uint32_t{other}; }
  RingPointer& operator+=(uint32_t more) { return *this = *this + more; }
  RingPointer& operator-=(uint32_t less) { return *this = *this - less; }

 private:
  Site at_{};
  uint32_t cb_ = 0, value_ = 0;
  bool back_ = false, is_copy_ = false;
};

struct PackedTiles {
  Site at;
  uint32_t cb;

  void operator=(uint32_t tiles) const { rewind_packer(at, cb, tiles); }
};

}  // namespace anytile::tensix

// The sizes are const, so that a kernel which would resize a buffer does not compile.
struct LocalCBInterface {
  const uint32_t fifo_size, fifo_limit, fifo_page_size, fifo_num_pages;
#ifdef ANYTILE_PLAIN_POINTERS  // for a kernel that needs them to be integers, as a reinterpret_cast does
  const uint32_t fifo_rd_ptr, fifo_wr_ptr;
#else
  tensix::RingPointer fifo_rd_ptr, fifo_wr_ptr;
#endif
  tensix::PackedTiles fifo_wr_tile_ptr;
};

inline LocalCBInterface& get_local_cb_interface(uint32_t cb, SourceLine at = {}) {
  alignas(LocalCBInterface) static char places[NUM_CIRCULAR_BUFFERS][sizeof(LocalCBInterface)];
  const tensix::Ring ring = tensix::ring(at, cb);
  const uint32_t size = ring.pages * ring.page_size;
  return *new (places[cb]) LocalCBInterface{size >> cb_addr_shift,
                                            (ring.address + size) >> cb_addr_shift,
                                            ring.page_size >> cb_addr_shift,
                                            ring.pages,
                                            tensix::RingPointer(at, cb, false),
                                            tensix::RingPointer(at, cb, true),
                                            {at, cb}};
}

// The simulator sees a kernel's loads, so a polling loop yields whether or not it calls this.
inline void invalidate_l1_cache() { asm volatile("" ::: "memory"); }
inline void clobber_all_memory() { invalidate_l1_cache(); }
// _simulator/scalar_cost.py puts these in a kernel's text. A count that stayed in a register would make a
// loop that is stuck look like one that is getting on.
[[gnu::always_inline, gnu::artificial]] constexpr void anytile_spend(uint32_t issued, uint32_t stalled) {
  if (!__builtin_is_constant_evaluated()) tensix::spend_on_scalars(issued + stalled);
}

inline void riscv_wait(uint32_t cycles) { tensix::spend(cycles); }

constexpr bool is_power_of_2(uint32_t n) { return n != 0 && (n & (n - 1)) == 0; }
constexpr uint32_t align_power_of_2(uint32_t address, uint32_t to) { return (address + to - 1) & ~(to - 1); }
constexpr uint32_t align(uint32_t address, uint32_t to) { return (address + to - 1) / to * to; }

void kernel_main();

extern "C" __attribute__((visibility("default"))) void anytile_tensix_main() {
  const tensix::Position here = tensix::position();
  my_x[0] = my_x[1] = here.noc_x;
  my_y[0] = my_y[1] = here.noc_y;
  kernel_main();
}
