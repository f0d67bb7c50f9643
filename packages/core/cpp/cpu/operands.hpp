#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

#include "anytile/pool.hpp"

namespace anytile::cpu {

// For each operand in turn: its type, as in `Shortcut::Spec`, its rank, then its shape.
using Key = std::vector<Size>;

struct Operand {
  char* data;
  Size bytes, type;
  double scalar;
  bool is_tensor;

  bool overlaps(const Operand& other) const {
    return data < other.data + other.bytes && other.data < data + bytes;
  }
};

// Finds the memory of a Buffer of `device`, a contiguous NumPy array or a contiguous PyTorch tensor, or the
// value of a number, and appends its part of `key`. False for anything that a kernel cannot use as it is.
bool inspect(nanobind::handle value, nanobind::handle device, bool written, Operand& operand, Key& key);

// Tells autograd that a tensor is about to be written.
void mark_changed(nanobind::handle tensor);

// The Python objects that a call needs, looked up once. They are never released, as static destructors run
// after Python has gone.
struct Known {
  struct Type {
    nanobind::handle dtype;
    Size bytes;
    std::uint8_t code;  // DLPack's
  };
  std::vector<Type> types;
  nanobind::handle buffer, array, numpy_scalar;
  nanobind::handle address, allocate, array_struct, closed, device, dtype, memory, out, shape, shortcut;
};
extern Known known;

void look_up_known();

char* address_of(nanobind::handle buffer);

}  // namespace anytile::cpu
