// A fixed number of elements, with arithmetic on each.
#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <initializer_list>

namespace hls {

// Vitis aligns a vector to its size. Here that would crash on a testbench's memory from malloc.
template <class Element, std::size_t Count>
class vector {
 public:
  using value_type = Element;

  vector() = default;
  vector(const Element& value) { elements_.fill(value); }
  vector(const std::array<Element, Count>& elements) : elements_(elements) {}
  vector(std::initializer_list<Element> elements) {
    assert(elements.size() == Count);
    for (std::size_t index = 0; index < Count; ++index) elements_[index] = elements.begin()[index];
  }

  Element& operator[](std::size_t index) { return elements_[index]; }
  const Element& operator[](std::size_t index) const { return elements_[index]; }
  static constexpr std::size_t size() { return Count; }
  auto begin() { return elements_.begin(); }
  auto begin() const { return elements_.begin(); }
  auto end() { return elements_.end(); }
  auto end() const { return elements_.end(); }

#define ANYTILE_ELEMENTWISE(op)                                                               \
  vector& operator op## = (const vector& other) {                                             \
    for (std::size_t index = 0; index < Count; ++index) elements_[index] op## = other[index]; \
    return *this;                                                                             \
  }                                                                                           \
  friend vector operator op(vector left, const vector& right) { return left op## = right; }
#define ANYTILE_COMPARISON(op)                                       \
  friend bool operator op(const vector& left, const vector& right) { \
    return left.elements_ op right.elements_;                        \
  }
#define ANYTILE_REDUCTION(name, op)                                                \
  Element reduce_##name() const {                                                  \
    Element total = elements_[0];                                                  \
    for (std::size_t index = 1; index < Count; ++index) total op elements_[index]; \
    return total;                                                                  \
  }

  // clang-format off
  ANYTILE_ELEMENTWISE(+) ANYTILE_ELEMENTWISE(-) ANYTILE_ELEMENTWISE(*) ANYTILE_ELEMENTWISE(/)
  ANYTILE_ELEMENTWISE(%) ANYTILE_ELEMENTWISE(&) ANYTILE_ELEMENTWISE(|) ANYTILE_ELEMENTWISE(^)
  ANYTILE_ELEMENTWISE(<<) ANYTILE_ELEMENTWISE(>>)
  ANYTILE_COMPARISON(==) ANYTILE_COMPARISON(!=) ANYTILE_COMPARISON(<) ANYTILE_COMPARISON(<=)
  ANYTILE_COMPARISON(>) ANYTILE_COMPARISON(>=)
  ANYTILE_REDUCTION(add, +=) ANYTILE_REDUCTION(mult, *=) ANYTILE_REDUCTION(and, &=) ANYTILE_REDUCTION(or, |=)
  ANYTILE_REDUCTION(xor, ^=)
#undef ANYTILE_ELEMENTWISE
#undef ANYTILE_COMPARISON
#undef ANYTILE_REDUCTION

  vector& operator++() { return *this += Element(1); }
  // clang-format on
  vector& operator--() { return *this -= Element(1); }

 private:
  std::array<Element, Count> elements_;
};

}  // namespace hls
