#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <memory>
#include <vector>

#include "operands.hpp"
#include "program.hpp"

namespace anytile::cpu {

// Takes the place of core's `Memory` behind a small result, where making one would take longer than the call.
class SmallMemory {
 public:
  static constexpr Size most_bytes = 1 << 20, alignment = 64;

  explicit SmallMemory(Size bytes) : padded_(new char[bytes + alignment]), bytes_(bytes) {}

  char* data() const { return padded_.get() + -reinterpret_cast<std::uintptr_t>(padded_.get()) % alignment; }
  Size size() const { return bytes_; }

 private:
  std::unique_ptr<char[]> padded_;
  Size bytes_;
};

// Repeats a kind of call that the general path, in Python, has checked and compiled. For one that needs
// anything more, a copy or an error message, it does nothing and returns None.
class Shortcut {
 public:
  // An array's shape and its position in ARRAY_TYPES. A scalar has no shape, and the address of its class.
  using Spec = std::pair<std::vector<Size>, Size>;

  // Where one of the program's arrays lies.
  struct Feed {
    Size operand;  // among the inputs, then the results
    Size offset;   // in bytes
    bool may_be_result;
  };

  struct Route {
    std::vector<Spec> results;
    bool always_tuple;
    nanobind::object program;
    std::vector<Feed> arrays;
    std::vector<Scalar> scalars;
    std::vector<std::pair<Size, Size>> scalar_arguments;  // a scalar, and the input that replaces it
    std::vector<Size> grid;
    Size elements;
  };

  explicit Shortcut(nanobind::object device) : device_(std::move(device)) {}

  void add(const std::vector<Spec>& inputs, Route route);
  void clear() { routes_.clear(); }
  nanobind::object call(const nanobind::tuple& inputs, nanobind::handle out) const;

 private:
  nanobind::object allocate(const Spec& spec) const;
  nanobind::object allocate(const Route& route) const;

  nanobind::object device_;
  std::map<Key, std::shared_ptr<const Route>> routes_;
};

}  // namespace anytile::cpu
