// The program of the shared design's cores. It runs a block kernel that arrives as code, ahead of its data.
//
// An instruction is an `Op` and its operands, a word each. An operand is a number, or the address of a word
// in `memory`: of a cell, which holds an integer, of a register, which holds a vector, or of an instruction.
// A block is four numbers, as `Block` takes them. In a register, a condition is 0 or 1.
#include "attention.h"

namespace kernels {

// anytile's assembler reads these names from here.
enum class Op : int32 {
  // Control.
  pause,  // the first four fields of the next State
  enter,  // counter, start, stop, exit: starts a loop, or skips it
  next,   // counter, step, stop, body
  own,    // cell, table: this column's entry
  // Memory: register, block, row, column.
  load_bfloat16,
  load_one_bfloat16,
  load_down_bfloat16,
  store_bfloat16,
  store_one_bfloat16,
  store_down_bfloat16,
  load_word,
  load_one_word,
  load_down_word,
  store_word,
  store_one_word,
  store_down_word,
  // Reductions, whose totals take four registers.
  start_add,  // totals
  start_maximum,
  start_minimum,
  include_add,  // totals, register, bound, counter, the lanes that a count stands for
  include_maximum,
  include_minimum,
  finish_add,  // register, totals, bound
  finish_maximum,
  finish_minimum,
  // Routines.
  add_products,  // sums, left and its two bounds, right and its two, whether that is transposed
  weigh,         // as in attention.h
  // The rest make a register from up to three others, and have four operands.
  broadcast,      // from a cell
  counting_from,  // from a cell
  where,
  float_add,
  float_subtract,
  float_multiply,
  float_divide,
  float_minimum,
  float_maximum,
  float_negative,
  float_absolute,
  float_sqrt,
  float_exp,
  float_log,
  float_less,
  float_less_equal,
  float_equal,
  float_is_set,
  float_as_integer,
  float_round_to_bfloat16,
  integer_add,
  integer_subtract,
  integer_multiply,
  integer_floor_divide,
  integer_minimum,
  integer_maximum,
  integer_less,
  integer_less_equal,
  integer_equal,
  integer_bitwise_and,
  integer_bitwise_or,
  integer_bitwise_xor,
  integer_is_set,
  integer_as_number,
};

// Only a core's MLIR can acquire an object, so the interpreter pauses, and leaves this for it.
struct State {
  int32 takes, gives;  // objects
  int32 address;       // where they go, or come from
  int32 resume;
  int32 unused[4];
  int32 column;
};

using Factor = Block<bfloat16, Rows::dense>;
using Pairs = aie::vector<bfloat16, 2 * lanes>;

inline int32 least(int32 a, int32 b) { return a < b ? a : b; }

// A product of few rows waits for its weights, so it reads them as they came. aie::mmul would need squares.
__attribute__((noinline, flatten)) inline void add_products_with_rows(const Block<float> sums,
                                                                      const Factor left, const Factor right) {
  const int depth = least(left.columns, right.columns), whole = depth / Pairs::size() * Pairs::size();
  const auto in_tail = aie::mask<Pairs::size()>::from_uint32((1u << (depth - whole)) - 1);
  const auto tail = [&](const bfloat16* row) {
    const auto terms = aie::load_unaligned_v<Pairs::size()>(row + whole);
    return aie::select(aie::zeros<bfloat16, Pairs::size()>(), terms, in_tail);
  };
  for (int row = 0; row < left.rows; ++row) {
    for (int column = 0; column < right.rows; ++column) {
      const bfloat16 *a = left.at(row, 0), *b = right.at(column, 0);
      auto terms = aie::zeros<accfloat, Pairs::size()>();
      for (int k = 0; k < whole; k += Pairs::size()) {
        terms = aie::mac(terms, aie::load_unaligned_v<Pairs::size()>(a + k),
                         aie::load_unaligned_v<Pairs::size()>(b + k));
      }
      if (whole < depth) terms = aie::mac(terms, tail(a), tail(b));
      const auto halves = terms.to_vector<float>();
      const Value total =
          across_lanes<Value, add>(add(halves.extract<lanes>(0), halves.extract<lanes>(1)), lanes);
      sums.store_one(row, column, add(sums.load_one(row, column), total));
    }
  }
}

__attribute__((noinline, flatten)) inline void add_products_with_columns(const Block<float> sums,
                                                                         const Factor left,
                                                                         const Factor right) {
  const int depth = least(left.columns, right.rows);
  for (int row = 0; row < left.rows; ++row) {
    for (int column = 0; column < right.columns; column += lanes) {
      auto terms = aie::zeros<accfloat, lanes>();
      for (int k = 0; k < depth; ++k) {
        terms = aie::mac(terms, aie::load_unaligned_v<lanes>(right.at(k, column)),
                         aie::broadcast<bfloat16, lanes>(*left.at(row, k)));
      }
      add_to_row(sums, row, column,
                 without_padding(terms.to_vector<float>(), right.columns - column, constant(0)));
    }
  }
}

// One instruction's operands, which are read in order.
class Operands {
 public:
  Operands(int32* memory, int32 start) : memory_(memory), next_(memory + start) {}

  const int32* rest() const { return next_; }
  void jump(int32 target) { next_ = memory_ + target; }

  int32 number() { return *next_++; }
  int32* address() { return memory_ + number(); }
  int32& cell() { return *address(); }
  Bits vector() { return aie::load_v<lanes>(address()); }

  template <class T, Rows layout = Rows::padded>
  Block<T, layout> block() {
    next_ += 4;
    return {memory_, next_ - 4};
  }
  Factor factor() {
    const Factor whole = block<bfloat16, Rows::dense>();
    const int32 rows = cell();
    return whole.within(rows, cell());
  }
  template <class Reduction>
  Reduction& totals() {
    static_assert(sizeof(Reduction) <= 4 * sizeof(Bits));
    return *reinterpret_cast<Reduction*>(address());
  }

 private:
  int32* memory_;
  const int32* next_;
};

inline void set(int32* to, Bits v) { aie::store_v(to, v); }
inline void set(int32* to, Value v) { set(to, bits(v)); }
inline void set(int32* to, Condition v) { set(to, as_integer(v)); }

enum class Access { load, load_one, load_down, store, store_one, store_down };

template <class T>
inline void access(Access how, Operands& operands) {
  int32* const vector = operands.address();
  const auto block = operands.block<T, Rows::dense>();
  const int32 row = operands.cell(), column = operands.cell();
  const auto value = [&] {
    return aie::load_v<lanes>(vector).cast_to<typename decltype(block.load(0, 0))::value_type>();
  };
  switch (how) {
    case Access::load:
      return set(vector, block.load(row, column));
    case Access::load_one:
      return set(vector, block.load_one(row, column));
    case Access::load_down:
      return set(vector, block.load_down(row, column));
    case Access::store:
      return block.store(row, column, value());
    case Access::store_one:
      return block.store_one(row, column, value());
    case Access::store_down:
      return block.store_down(row, column, value());
  }
}

template <class Reduction>
inline void include(Operands& operands) {
  Reduction& totals = operands.totals<Reduction>();
  const Value terms = from_bits(operands.vector());
  const int32 bound = operands.cell(), counter = operands.cell();
  totals.include(terms, (bound - counter) * operands.number());
}

template <class Reduction>
inline void finish(Operands& operands) {
  int32* const to = operands.address();
  const Reduction& totals = operands.totals<Reduction>();
  set(to, totals.finish(operands.cell()));
}

inline void compute(Op op, Operands& operands) {
  int32 *const to = operands.address(), *const first = operands.address();
  const int32 *const second = operands.address(), *const third = operands.address();
  if (op == Op::broadcast) return set(to, integer(*first));
  if (op == Op::counting_from) return set(to, counting_from(*first));
  const Bits a = aie::load_v<lanes>(first), b = aie::load_v<lanes>(second);
  const Value x = from_bits(a), y = from_bits(b);
  switch (op) {
    case Op::where:
      return set(to, where(is_set(a), b, aie::load_v<lanes>(third)));
    case Op::float_add:
      return set(to, add(x, y));
    case Op::float_subtract:
      return set(to, subtract(x, y));
    case Op::float_multiply:
      return set(to, multiply(x, y));
    case Op::float_divide:
      return set(to, divide(x, y));
    case Op::float_minimum:
      return set(to, minimum(x, y));
    case Op::float_maximum:
      return set(to, maximum(x, y));
    case Op::float_negative:
      return set(to, negative(x));
    case Op::float_absolute:
      return set(to, absolute(x));
    case Op::float_sqrt:
      return set(to, sqrt(x));
    case Op::float_exp:
      return set(to, exp(x));
    case Op::float_log:
      return set(to, log(x));
    case Op::float_less:
      return set(to, less(x, y));
    case Op::float_less_equal:
      return set(to, less_equal(x, y));
    case Op::float_equal:
      return set(to, equal(x, y));
    case Op::float_is_set:
      return set(to, is_set(x));
    case Op::float_as_integer:
      return set(to, as_integer(x));
    case Op::float_round_to_bfloat16:
      return set(to, round_to_bfloat16(x));
    case Op::integer_add:
      return set(to, add(a, b));
    case Op::integer_subtract:
      return set(to, subtract(a, b));
    case Op::integer_multiply:
      return set(to, multiply(a, b));
    case Op::integer_floor_divide:
      return set(to, floor_divide(a, b));
    case Op::integer_minimum:
      return set(to, minimum(a, b));
    case Op::integer_maximum:
      return set(to, maximum(a, b));
    case Op::integer_less:
      return set(to, less(a, b));
    case Op::integer_less_equal:
      return set(to, less_equal(a, b));
    case Op::integer_equal:
      return set(to, equal(a, b));
    case Op::integer_bitwise_and:
      return set(to, bitwise_and(a, b));
    case Op::integer_bitwise_or:
      return set(to, bitwise_or(a, b));
    case Op::integer_bitwise_xor:
      return set(to, bitwise_xor(a, b));
    case Op::integer_is_set:
      return set(to, is_set(a));
    case Op::integer_as_number:
      return set(to, as_number(a));
    default:
      __builtin_unreachable();
  }
}

extern "C" void interpret(int32* memory, State* state) {
  const RoundToNearest rounding;
  for (Operands operands(memory, state->resume);;) {
    switch (const Op op = Op(operands.number())) {
      case Op::pause:
        aie::store_v(&state->takes, aie::load_unaligned_v<8>(operands.rest()));
        return;
      case Op::enter: {
        int32& counter = operands.cell();
        counter = operands.cell();
        const int32 stop = operands.cell(), exit = operands.number();
        if (counter >= stop) operands.jump(exit);
        break;
      }
      case Op::next: {
        int32& counter = operands.cell();
        counter += operands.number();
        const int32 stop = operands.cell(), body = operands.number();
        if (counter < stop) operands.jump(body);
        break;
      }
      case Op::own: {
        int32& cell = operands.cell();
        cell = operands.address()[state->column];
        break;
      }
      case Op::load_bfloat16... Op::store_down_bfloat16:
        access<bfloat16>(Access(int32(op) - int32(Op::load_bfloat16)), operands);
        break;
      case Op::load_word... Op::store_down_word:
        access<int32>(Access(int32(op) - int32(Op::load_word)), operands);
        break;
      case Op::start_add:
        operands.totals<RowSum>() = {};
        break;
      case Op::start_maximum:
        operands.totals<RowMax>() = {};
        break;
      case Op::start_minimum:
        operands.totals<RowMin>() = {};
        break;
      case Op::include_add:
        include<RowSum>(operands);
        break;
      case Op::include_maximum:
        include<RowMax>(operands);
        break;
      case Op::include_minimum:
        include<RowMin>(operands);
        break;
      case Op::finish_add:
        finish<RowSum>(operands);
        break;
      case Op::finish_maximum:
        finish<RowMax>(operands);
        break;
      case Op::finish_minimum:
        finish<RowMin>(operands);
        break;
      case Op::add_products: {
        const auto sums = operands.block<float>();
        const Factor left = operands.factor(), right = operands.factor();
        (operands.number() ? add_products_with_rows : add_products_with_columns)(sums, left, right);
        break;
      }
      case Op::weigh: {
        const auto peaks = operands.block<float>(), totals = operands.block<float>(),
                   sums = operands.block<float>();
        const auto weights = operands.block<bfloat16>();
        const auto scores = operands.block<float>();
        const Value scale = from_bits(operands.vector());
        const int32 seen = operands.cell();
        weigh(peaks, totals, sums, weights, scores, scale, seen, operands.number());
        break;
      }
      default:
        compute(op, operands);
    }
  }
}

inline void copy(int32* __restrict to, const int32* __restrict from, int32 words) {
  for (int i = 0; i < words; i += lanes) aie::store_v(to + i, aie::load_v<lanes>(from + i));
}

extern "C" void take_object(const int32* object, int32 words, int32* memory, State* state) {
  copy(memory + state->address, object, words);
  state->address += words;
}

extern "C" void give_object(int32* object, int32 words, const int32* memory, State* state) {
  copy(object, memory + state->address, words);
  state->address += words;
}

}  // namespace kernels
