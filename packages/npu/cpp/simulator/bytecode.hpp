// What the MLIR of a core, or of the runtime sequence, is lowered to: instructions over 64-bit registers.
//
// An integer is kept sign-extended, a float as a double that its own type can hold, and an object as its
// number. In the comments `to`, `a`, `b` and `c` are registers, and `#a` is the field itself.
#pragma once

#include <cstdint>

namespace anytile::npu {

// clang-format off
#define ANYTILE_NPU_OPCODES(X)                                                                              \
  X(halt) X(move) X(select) /* to = c ? a : b */                                                            \
  X(go_to) X(jump_unless) /* to instruction #c, unless a */                                                 \
  X(loop) /* to += a, and jump to #c while that is below b */                                               \
  X(scale_add) /* to = a * #c + b */                                                                        \
  /* Integers of 64 - #c bits. */                                                                           \
  X(add) X(subtract) X(multiply) X(bit_and) X(bit_or) X(bit_xor) X(shift_left) X(shift_right)               \
  X(shift_right_unsigned) X(divide) X(divide_unsigned) X(divide_floor) X(divide_ceiling)                    \
  X(divide_ceiling_unsigned) X(remainder) X(remainder_unsigned) X(minimum) X(maximum) X(minimum_unsigned)   \
  X(maximum_unsigned) X(absolute) X(sign_extend) X(zero_extend)                                             \
  /* True if a relates to b in one of the ways in the mask #c: less 1, equal 2, greater 4, unordered 8. */  \
  X(compare) X(compare_unsigned) X(compare_float)                                                           \
  /* Floats, rounded to the Storage #c. */                                                                  \
  X(add_float) X(subtract_float) X(multiply_float) X(divide_float) X(negate_float)                          \
  X(minimum_float) X(maximum_float) X(minimum_number) X(maximum_number) X(absolute_float) X(square_root)    \
  X(round_float) X(integer_to_float) X(unsigned_to_float) X(float_to_integer) X(float_bits) X(bits_float)   \
  /* The Storage #c at byte b of object a; `to` is the value. */                                            \
  X(load) X(store)                                                                                          \
  X(copy) /* #c bytes; the list at #b is two objects, each with an offset */                                \
  /* A core's. */                                                                                           \
  X(call) /* function #a, with the list at #b */                                                            \
  X(acquire) X(release) /* #b objects of window #a */                                                       \
  X(object) /* to = the held object #b of window #a */                                                      \
  X(wait_for_lock) X(take_lock) X(give_lock) /* lock #a, and the value b */                                 \
  X(put_word) X(get_word) /* a to its stream, or `to` from it */                                            \
  X(event) /* number #a, for the timeline */                                                                \
  /* The sequence's. */                                                                                     \
  X(set_lock) /* lock #a to b */                                                                            \
  X(configure) /* to = a task for channel #a, from the list at #b */                                        \
  X(start) X(await) X(free) /* the task a */                                                                \
  X(transfer) /* configures and starts a task that holds no descriptor */                                   \
  X(await_token) /* from channel #a */                                                                      \
  X(sync) /* a token from the channel that the list at #b gives: column, row, direction, number */          \
  X(write_registers) /* the #c words in the list at #b, from the address a on, under the mask `to` */       \
  X(patch) /* the register at a, with the address of argument #c plus b */
// clang-format on

enum class Opcode : std::int32_t {
#define ANYTILE_NPU_ENUMERATOR(name) name,
  ANYTILE_NPU_OPCODES(ANYTILE_NPU_ENUMERATOR)
#undef ANYTILE_NPU_ENUMERATOR
};

enum class Storage : std::int32_t { bit, int8, int16, int32, int64, bfloat16, float32, float64 };

struct Instruction {
  Opcode opcode;
  std::int32_t to, a, b, c;
  std::int32_t site;
};

union Word {
  std::int64_t integer;
  double real;
  void* pointer;
};

}  // namespace anytile::npu
