#include "operands.hpp"

#include <nanobind/ndarray.h>

#include <span>

namespace anytile::cpu {

Known known;

namespace {

namespace nb = nanobind;

// What NumPy's `__array_struct__` holds. Unlike the buffer protocol and DLPack, it works for bfloat16.
struct ArrayInterface {
  static constexpr int contiguous = 0x1, aligned = 0x100, writable = 0x400;

  int two, rank;
  char kind;
  int item_bytes, flags;
  Py_intptr_t *shape, *strides;
  void* data;
};

struct Torch {
  std::vector<nb::handle> dtypes;
  nb::handle tensor, increment_version;
  nb::handle data_ptr, is_contiguous, is_cpu, is_neg, requires_grad;
} torch;

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }
nb::handle kept(nb::handle owner, const char* name) { return nb::getattr(owner, name).release(); }
char* as_address(nb::handle number) { return reinterpret_cast<char*>(nb::cast<std::uintptr_t>(number)); }

// Starts an array's part of the key. False if no kernel takes its type.
bool add_type(nb::handle value, bool is_torch, Operand& operand, Key& key) {
  const nb::object dtype = nb::getattr(value, known.dtype);
  for (Size type = known.types.size(); type--;) {
    if (!dtype.is(is_torch ? torch.dtypes[type] : known.types[type].dtype)) continue;
    operand.bytes = known.types[type].bytes;
    key.push_back(operand.type = type);
    return true;
  }
  return false;
}

void add_shape(nb::handle value, Operand& operand, Key& key) {
  const nb::tuple shape = nb::borrow<nb::tuple>(nb::getattr(value, known.shape));
  key.push_back(shape.size());
  for (const nb::handle length : shape) operand.bytes *= key.emplace_back(nb::cast<Size>(length));
}

bool inspect_number(nb::handle value, Operand& operand, Key& key) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (number == -1.0 && PyErr_Occurred()) throw nb::python_error();
  operand = {nullptr, 0, reinterpret_cast<Size>(value.type().ptr()), number, false};
  key.insert(key.end(), {operand.type, 0});
  return true;
}

bool inspect_buffer(nb::handle value, Operand& operand, Key& key) {
  if (!add_type(value, false, operand, key)) return false;
  add_shape(value, operand, key);
  operand.data = address_of(value);
  return true;
}

bool inspect_array(nb::handle value, bool written, Operand& operand, Key& key) {
  if (!add_type(value, false, operand, key)) return false;
  const nb::object capsule = nb::getattr(value, known.array_struct);
  const auto& array = *static_cast<const ArrayInterface*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  key.push_back(array.rank);
  for (const Size length : std::span(array.shape, array.rank)) operand.bytes *= key.emplace_back(length);
  operand.data = static_cast<char*>(array.data);
  const int needed =
      ArrayInterface::contiguous | ArrayInterface::aligned | (written ? ArrayInterface::writable : 0);
  return (array.flags & needed) == needed;
}

// PyTorch is known only once the user has imported it.
bool is_tensor(nb::handle value) {
  if (!torch.tensor) {
    const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    if (!module || !nb::getattr(module, "Tensor").is(value.type())) return false;
    std::vector<nb::handle> dtypes;
    for (const Known::Type& type : known.types) dtypes.push_back(kept(module, nb::str(type.dtype).c_str()));
    torch = {.dtypes = dtypes,
             .tensor = kept(module, "Tensor"),
             .increment_version = kept(module.attr("autograd").attr("graph"), "increment_version"),
             .data_ptr = interned("data_ptr"),
             .is_contiguous = interned("is_contiguous"),
             .is_cpu = interned("is_cpu"),
             .is_neg = interned("is_neg"),
             .requires_grad = interned("requires_grad")};
  }
  return value.type().is(torch.tensor);
}

bool inspect_tensor(nb::handle value, Operand& operand, Key& key) {
  const bool plain = value.attr(torch.is_cpu).is(Py_True) && value.attr(torch.requires_grad).is(Py_False) &&
                     value.attr(torch.is_contiguous)().is(Py_True) && value.attr(torch.is_neg)().is(Py_False);
  if (!plain || !add_type(value, true, operand, key)) return false;
  const Size item_bytes = operand.bytes;
  add_shape(value, operand, key);
  operand.data = as_address(value.attr(torch.data_ptr)());
  return operand.data && reinterpret_cast<std::uintptr_t>(operand.data) % item_bytes == 0;
}

}  // namespace

bool inspect(nb::handle value, nb::handle device, bool written, Operand& operand, Key& key) {
  operand.is_tensor = false;
  try {
    if (value.type().is(known.buffer)) {
      return nb::getattr(value, known.device).is(device) && inspect_buffer(value, operand, key);
    }
    if (value.type().is(known.array)) return inspect_array(value, written, operand, key);
    if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()) ||
        PyType_IsSubtype(Py_TYPE(value.ptr()), reinterpret_cast<PyTypeObject*>(known.numpy_scalar.ptr()))) {
      return !written && inspect_number(value, operand, key);
    }
    return (operand.is_tensor = is_tensor(value)) && inspect_tensor(value, operand, key);
  } catch (const nb::python_error& error) {
    // Such as a tensor with no storage. The general path says what is wrong with it.
    if (!error.matches(PyExc_Exception)) throw;
    return false;
  }
}

char* address_of(nb::handle buffer) {
  return as_address(nb::getattr(nb::getattr(buffer, known.memory), known.address));
}

void mark_changed(nb::handle tensor) { torch.increment_version(tensor); }

void look_up_known() {
  std::vector<Known::Type> types;
  for (const nb::handle dtype : kept(nb::module_::import_("anytile._dtypes"), "ARRAY_TYPES")) {
    using enum nb::dlpack::dtype_code;
    const char kind = *nb::str(dtype.attr("kind")).c_str();
    const auto code = kind == 'b'   ? Bool
                      : kind == 'i' ? Int
                      : kind == 'u' ? UInt
                      : kind == 'f' ? Float
                                    : Bfloat;
    types.push_back({dtype, nb::cast<Size>(dtype.attr("itemsize")), std::uint8_t(code)});
  }
  known = {.types = types,
           .buffer = kept(nb::module_::import_("anytile._backend.buffer"), "HostBuffer"),
           .array = kept(nb::module_::import_("numpy"), "ndarray"),
           .numpy_scalar = kept(nb::module_::import_("numpy"), "generic"),
           .address = interned("address"),
           .allocate = interned("allocate"),
           .array_struct = interned("__array_struct__"),
           .closed = interned("closed"),
           .device = interned("device"),
           .dtype = interned("dtype"),
           .memory = interned("memory"),
           .out = interned("out"),
           .shape = interned("shape"),
           .shortcut = interned("shortcut")};
}

}  // namespace anytile::cpu
