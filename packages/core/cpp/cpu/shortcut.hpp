#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "operands.hpp"
#include "program.hpp"

namespace anytile::cpu {

// Takes the place of core's `Memory` behind a temporary or a small result, as it is far quicker to make.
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
// anything more, a copy or an error message, it does nothing and gives no result.
class Shortcut {
 public:
  // An array's shape and its position in ARRAY_TYPES. A scalar has no shape, and the address of its class.
  using Spec = std::pair<std::vector<Size>, Size>;

  // Where one of a program's arrays lies.
  struct Feed {
    Size array;   // among the inputs, the results, the constants and the temporaries, in that order
    Size offset;  // in bytes
  };

  // A feed, an integer input, the bytes that each unit of that moves it by, and the most units.
  using Slide = std::tuple<Size, Size, Int64, Int64>;

  // A temporary that must hold only zeros.
  struct Check {
    Size array;
    nanobind::object error;
    std::string message;
  };

  struct Step {
    nanobind::object program;
    std::vector<Feed> feeds;
    std::vector<Slide> slides;
    std::vector<Scalar> scalars;
    std::vector<std::pair<Size, Size>> scalar_arguments;  // a scalar, and the input that replaces it
    std::vector<Size> grid;
    Size elements;
    std::vector<Check> checks;
    std::vector<Size> frees;
  };

  struct Route {
    std::vector<Spec> results;
    bool always_tuple;
    std::vector<Size> updated;  // the inputs that it changes in place, which are its last results
    std::vector<std::pair<Size, bool>> read;  // an input, and whether a result may be its very memory
    std::vector<nanobind::object> constants;
    std::vector<Size> temporary_bytes;
    std::vector<Step> steps;
  };

  using Inspector = decltype(&cpu::inspect);

  explicit Shortcut(nanobind::object device) : device_(std::move(device)) {}

  void add(const std::vector<Spec>& inputs, Route route);
  void clear() { routes_.clear(); }
  std::optional<nanobind::object> call(const nanobind::tuple& inputs, nanobind::handle out,
                                       Inspector inspect = cpu::inspect) const;

 private:
  nanobind::object allocate(const Spec& spec) const;
  nanobind::object allocate(const Route& route) const;
  static void run(const Route& route, std::span<const Operand> operands);

  nanobind::object device_;
  std::map<Key, std::shared_ptr<const Route>> routes_;
};

}  // namespace anytile::cpu
