#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>

namespace anytile::cpu {
namespace {

namespace nb = nanobind;

// Version 1 of `DLPackExchangeAPI`, as far as is needed.
struct Exchange {
  std::uint32_t major, minor;
  void *previous, *allocate, *share, *wrap;
  int (*view)(PyObject* tensor, nb::dlpack::dltensor* found);
};

const Exchange* exchange_of(nb::handle type) {
  static nb::handle last_type;
  static const Exchange* last;
  if (type.is(last_type)) return last;
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return nullptr;
  const auto* found =
      static_cast<const Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (found->major != 1 || !found->view) return nullptr;
  last_type.dec_ref();
  last_type = type.inc_ref();
  return last = found;
}

}  // namespace

bool inspect_exchanged(nb::handle value, nb::handle device, bool written, Operand& operand, Key& key) {
  if (PyLong_CheckExact(value.ptr())) return inspect(value, device, written, operand, key);
  const Exchange* const exchange = exchange_of(value.type());
  nb::dlpack::dltensor tensor;
  if (!exchange || exchange->view(value.ptr(), &tensor) != 0) {
    PyErr_Clear();  // the general path says what is wrong
    return false;
  }
  const auto type = std::ranges::find_if(known.types, [&](const Known::Type& each) {
    return each.code == tensor.dtype.code && 8 * each.bytes == tensor.dtype.bits && tensor.dtype.lanes == 1;
  });
  if (type == known.types.end() || tensor.device.device_type != nb::device::cpu::value) return false;
  std::int64_t elements = 1;
  for (int axis = tensor.ndim; axis--; elements *= tensor.shape[axis]) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != elements) return false;
  }
  operand = {.data = static_cast<char*>(tensor.data) + tensor.byte_offset,
             .bytes = elements * type->bytes,
             .type = Size(type - known.types.begin()),
             .scalar = 0,
             .is_tensor = false};
  key.insert(key.end(), {operand.type, Size(tensor.ndim)});
  key.insert(key.end(), tensor.shape, tensor.shape + tensor.ndim);
  return operand.data && reinterpret_cast<std::uintptr_t>(operand.data) % type->bytes == 0;
}

}  // namespace anytile::cpu
