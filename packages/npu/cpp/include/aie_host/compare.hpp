// Comparisons, and the operations that choose between lanes.
#pragma once

#include <utility>

#include "vector.hpp"

namespace aie {

namespace detail {

// There is no float32 comparison, so Peano compares the difference with zero. Equal infinities then have no
// order, and numbers whose difference is subnormal are equal.
template <class T, class V, class Compare>
AIE_HOST_INLINE auto compare(V x, V y, Compare holds) {
  if constexpr (std::is_same_v<T, float>) {
    return holds(flush(flush(x) - flush(y)), V{});
  } else {
    return holds(flush(x), flush(y));
  }
}

template <class T, class V>
AIE_HOST_INLINE V larger(V x, V y) {
  return compare<T>(x, y, [](V a, V b) AIE_HOST_LAMBDA { return a < b; }) ? y : x;
}

template <class T, class V>
AIE_HOST_INLINE V smaller(V x, V y) {
  return compare<T>(x, y, [](V a, V b) AIE_HOST_LAMBDA { return a >= b; }) ? y : x;
}

}  // namespace detail

#define AIE_HOST_COMPARISON(name, op, of_lanes)                               \
  template <class A, class B>                                                 \
    requires detail::Operands<A, B>                                           \
  AIE_HOST_INLINE auto name(const A& a, const B& b) {                         \
    using V = detail::vector_among<A, B>;                                     \
    return detail::binary<mask<V::size()>>(                                   \
        [](auto p, auto q) AIE_HOST_LAMBDA {                                  \
          return detail::compare<typename V::value_type>(                     \
              p, q, [](auto x, auto y) AIE_HOST_LAMBDA { return of_lanes; }); \
        },                                                                    \
        a, b);                                                                \
  }                                                                           \
  template <Elem T>                                                           \
    requires detail::is_floating_point_v<T>                                   \
  bool name(T a, T b) {                                                       \
    return a op b;                                                            \
  }
AIE_HOST_COMPARISON(lt, <, x < y)
AIE_HOST_COMPARISON(le, <=, x <= y)
AIE_HOST_COMPARISON(gt, >, x > y)
AIE_HOST_COMPARISON(ge, >=, x >= y)
AIE_HOST_COMPARISON(eq, ==, x == y)
AIE_HOST_COMPARISON(neq, !=, (x < y) | (x > y))  // so it is false for NaN
#undef AIE_HOST_COMPARISON

template <class A, class B>
  requires detail::Operands<A, B>
bool equal(const A& a, const B& b) {
  return eq(a, b).full();
}

template <class A, class B>
  requires detail::Operands<A, B>
bool not_equal(const A& a, const B& b) {
  return !equal(a, b);
}

// Takes `a` where the mask is clear, and `b` where it is set.
template <class A, class B, unsigned N>
  requires detail::Operands<A, B> || (Elem<A> && Elem<B>)
AIE_HOST_INLINE auto select(const A& a, const B& b, const mask<N>& chosen) {
  using V = std::conditional_t<Elem<A> && Elem<B>, vector<A, N>, detail::vector_among<A, B>>;
  detail::count_op(V::bits());
  return detail::lanewise<V>(
      [](auto x, auto y, auto m)
          AIE_HOST_LAMBDA { return detail::convert<detail::lane_of<decltype(x < y)>>(m) ? y : x; },
      detail::unwidened(detail::spread<V>(a)), detail::unwidened(detail::spread<V>(b)), chosen);
}

template <class A, class B>
  requires detail::Operands<A, B>
AIE_HOST_INLINE auto max(const A& a, const B& b) {
  using T = typename detail::vector_among<A, B>::value_type;
  return detail::binary([](auto x, auto y) AIE_HOST_LAMBDA { return detail::larger<T>(x, y); }, a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
AIE_HOST_INLINE auto min(const A& a, const B& b) {
  using T = typename detail::vector_among<A, B>::value_type;
  return detail::binary([](auto x, auto y) AIE_HOST_LAMBDA { return detail::smaller<T>(x, y); }, a, b);
}

template <Elem T>
  requires detail::is_floating_point_v<T>
T max(T a, T b) {
  return a < b ? b : a;
}

template <Elem T>
  requires detail::is_floating_point_v<T>
T min(T a, T b) {
  return a >= b ? b : a;
}

// The mask says where the second operand was taken.
template <Vector V>
AIE_HOST_INLINE std::pair<V, mask<V::size()>> max_cmp(const V& a, const V& b) {
  return {max(a, b), lt(a, b)};
}

template <Vector V>
AIE_HOST_INLINE std::pair<V, mask<V::size()>> min_cmp(const V& a, const V& b) {
  return {min(a, b), ge(a, b)};
}

template <Vector V, class Low, class High>
AIE_HOST_INLINE V clamp(const V& v, const Low& low, const High& high) {
  return min(max(v, low), high);
}

namespace detail {

// Combines the upper half of the lanes with the lower until one is left, as the chip does with shifts.
template <class Lane, Vector V, class Combine>
AIE_HOST_INLINE Lane reduce(const V& v, Combine combine) {
  Lane lanes[V::size()];
  for (unsigned i = 0; i < V::size(); ++i) lanes[i] = v.lane(i);
  for (unsigned half = V::size() / 2; half != 0; half /= 2) {
    count_move(register_bits);
    count_op(register_bits);
    core.stalls += vector_latency;  // each step needs the last
    for (unsigned i = 0; i < half; ++i) lanes[i] = combine(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}

}  // namespace detail

template <class T, unsigned N>
T reduce_max(const vector<T, N>& v) {
  using Part = detail::Simd<detail::working_t<T>, 4>;
  return detail::reduce<T>(v, [](T x, T y) { return T(detail::larger<T>(Part{x}, Part{y})[0]); });
}

template <class T, unsigned N>
T reduce_min(const vector<T, N>& v) {
  using Part = detail::Simd<detail::working_t<T>, 4>;
  return detail::reduce<T>(v, [](T x, T y) { return T(detail::smaller<T>(Part{x}, Part{y})[0]); });
}

}  // namespace aie
