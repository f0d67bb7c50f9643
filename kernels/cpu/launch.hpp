// What the device hands to a kernel, which exports `extern "C" void run(const Launch&)`.
#pragma once

#include "anytile/pool.hpp"
#include "anytile/scalar.hpp"

#define ANYTILE_INLINE [[gnu::always_inline]] inline
#define ANYTILE_BODY __attribute__((always_inline))  // for a lambda that is the body of a loop

namespace anytile::cpu {

// Working memory for the calling thread, aligned to a cache line. A thread holds one piece at a time.
class Allocator {
 public:
  // Null if there is not enough, in which case the task gives up and the device reports it.
  virtual void* acquire(Size bytes) = 0;
  virtual void release() = 0;

 protected:
  ~Allocator() = default;
};

// The width of a generated kernel's blocks: what one program of a map works on, and one round of a fold.
constexpr Size program_width = 4096;

union Scalar {
  float real;
  Int64 integer;
};

// A kernel starts by naming its arrays and scalars.
struct Launch {
  void* const* arrays;
  const Scalar* scalars;
  const Size* grid;  // the programs along each axis
  Size elements;     // the points of the iteration space, which say how much work there is
  Size cache_bytes;  // a core's second-level cache
  const Pool* pool;
  Allocator* allocator;

  template <class Element>
  Element* array(int index) const {
    return static_cast<Element*>(arrays[index]);
  }

  // A NaN loses its payload, which rounding to bf16 could carry into the exponent.
  template <class T>
  T scalar(int index) const {
    if constexpr (!__is_same(T, float)) return T(scalars[index].integer);
    return scalars[index].real == scalars[index].real ? scalars[index].real : not_a_number;
  }

  // The place of a program among the first `rank` axes of the grid, in row-major order.
  void place(Size program, int rank, Int64* id) const {
    for (int axis = rank - 1; axis > 0; program /= grid[axis--]) id[axis] = program % grid[axis];
    id[0] = program;
  }
};

template <class T>
class Scratch {
 public:
  Scratch(const Launch& launch, Size count)
      : allocator_(*launch.allocator), data_(static_cast<T*>(allocator_.acquire(count * sizeof(T)))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { allocator_.release(); }

  T* data() const { return data_; }

 private:
  Allocator& allocator_;
  T* data_;
};

constexpr Size smaller(Size a, Size b) { return a < b ? a : b; }
constexpr Size larger(Size a, Size b) { return a < b ? b : a; }
constexpr Size divide_up(Size a, Size b) { return (a + b - 1) / b; }
constexpr Size round_up(Size a, Size b) { return divide_up(a, b) * b; }

// The elements worth handing to a thread, a few microseconds' work, when a vector of them costs about
// `cost` instructions.
constexpr Size task_elements(Size cost) { return round_up(Size{1 << 17} / (cost + 8), 1024); }

}  // namespace anytile::cpu
