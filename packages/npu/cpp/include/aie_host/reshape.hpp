// Operations that move lanes and leave their values alone.
#pragma once

#include <utility>

#include "vector.hpp"

namespace aie {
namespace detail {

template <class Result, class Source>
AIE_HOST_INLINE Result shuffled(Source source) {
  count_move(Result::bits());
  return gather<Result>(source);
}

AIE_HOST_INLINE void check_chunk(unsigned chunk, unsigned most, Site site) {
  require(chunk - 1 < most && (chunk & (chunk - 1)) == 0,
          "the chunk size must be a power of two that fits the vector", chunk, site);
}

// Where lane i of the even (0) or odd (1) chunks comes from.
AIE_HOST_INLINE unsigned alternate(unsigned i, unsigned chunk, unsigned odd) {
  return 2 * i - (i & (chunk - 1)) + odd * chunk;
}

}  // namespace detail

template <template <class, unsigned> class Family, class T, unsigned N, class... Rest>
  requires(Vector<Family<T, N>> || Accum<Family<T, N>>) && (std::is_same_v<Family<T, N>, Rest> && ...)
AIE_HOST_INLINE auto concat(const Family<T, N>& first, const Rest&... rest) {
  auto whole = first.template grow<N * (1 + sizeof...(Rest))>();
  unsigned index = 0;
  (whole.insert(++index, rest), ...);
  return whole;
}

template <Vector V>
AIE_HOST_INLINE auto concat(const std::pair<V, V>& halves) {
  return concat(halves.first, halves.second);
}

// Repeats piece `index`, of `Piece` lanes.
template <unsigned Piece, class T, unsigned N = native_vector_length_v<T>, unsigned M>
AIE_HOST_INLINE vector<T, N> broadcast_vector(const vector<T, M>& v, unsigned index,
                                              detail::Site site = detail::Site::here()) {
  detail::count_move(vector<T, N>::bits());
  return v.template extract<Piece>(index, site).template grow_replicate<N>();
}

template <Vector V>
V reverse(const V& v) {
  return detail::shuffled<V>([&](unsigned i) { return v.lane(V::size() - 1 - i); });
}

template <Vector V>
AIE_HOST_INLINE V shuffle_down_fill(const V& v, const V& fill, unsigned n,
                                    detail::Site site = detail::Site::here()) {
  detail::require(n <= V::size(), "a shuffle's distance must be at most the vector's lanes", n, site);
  const auto both = concat(v, fill);
  return detail::shuffled<V>([&](unsigned i) { return both.lane(i + n); });
}

template <Vector V>
AIE_HOST_INLINE V shuffle_up_fill(const V& v, const V& fill, unsigned n,
                                  detail::Site site = detail::Site::here()) {
  detail::require(n <= V::size(), "a shuffle's distance must be at most the vector's lanes", n, site);
  return shuffle_down_fill(fill, v, V::size() - n);
}

// The lanes that a plain shuffle brings in are undefined on the chip, and zero here.
#define AIE_HOST_SHUFFLE(name, with_fill, fill)                                              \
  template <Vector V>                                                                        \
  AIE_HOST_INLINE V name(const V& v, unsigned n, detail::Site site = detail::Site::here()) { \
    return with_fill(v, detail::spread<V>(fill), n, site);                                   \
  }
AIE_HOST_SHUFFLE(shuffle_down, shuffle_down_fill, V())
AIE_HOST_SHUFFLE(shuffle_down_rotate, shuffle_down_fill, v)
AIE_HOST_SHUFFLE(shuffle_down_replicate, shuffle_down_fill, v.lane(V::size() - 1))
AIE_HOST_SHUFFLE(shuffle_up, shuffle_up_fill, V())
AIE_HOST_SHUFFLE(shuffle_up_rotate, shuffle_up_fill, v)
AIE_HOST_SHUFFLE(shuffle_up_replicate, shuffle_up_fill, v.lane(0))
#undef AIE_HOST_SHUFFLE

namespace detail {

// Of 8 x 8 halfwords, as a matmul's blocks are: interleaving the two halves three times transposes them.
template <Vector V>
AIE_HOST_INLINE V transposed_square(const V& v) {
  count_move(V::bits());
  using Row = Simd<uint16_t, 8>;
  struct Square {
    Row rows[8];
  } square = copy_bits<Square>(v);
#pragma GCC unroll 3
  for (unsigned round = 0; round < 3; ++round) {
    const Square last = square;
#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; ++i) {
      const Row a = last.rows[i], b = last.rows[i + 4];
      square.rows[2 * i] = Row{a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
      square.rows[2 * i + 1] = Row{a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    }
  }
  return copy_bits<V>(square);
}

}  // namespace detail

template <Vector V>
V transpose(const V& v, unsigned rows, unsigned columns, detail::Site site = detail::Site::here()) {
  detail::require(rows * columns == V::size(), "transpose: rows times columns must be the vector's lanes",
                  rows * columns, site);
  if constexpr (V::size() == 64 && V::bytes() == 128) {
    if (rows == 8) return detail::transposed_square(v);
  }
  const unsigned row_bits = __builtin_ctz(rows);
  return detail::shuffled<V>(
      [&](unsigned i) { return v.lane((i & (rows - 1)) * columns + (i >> row_bits)); });
}

template <class T, unsigned N>
vector<T, N / 2> filter_even(const vector<T, N>& v, unsigned chunk = 1,
                             detail::Site site = detail::Site::here()) {
  detail::check_chunk(chunk, N / 2, site);
  return detail::shuffled<vector<T, N / 2>>(
      [&](unsigned i) { return v.lane(detail::alternate(i, chunk, 0)); });
}

template <class T, unsigned N>
vector<T, N / 2> filter_odd(const vector<T, N>& v, unsigned chunk = 1,
                            detail::Site site = detail::Site::here()) {
  detail::check_chunk(chunk, N / 2, site);
  return detail::shuffled<vector<T, N / 2>>(
      [&](unsigned i) { return v.lane(detail::alternate(i, chunk, 1)); });
}

template <Vector V>
std::pair<V, V> interleave_unzip(const V& a, const V& b, unsigned chunk,
                                 detail::Site site = detail::Site::here()) {
  const auto both = concat(a, b);
  return {filter_even(both, chunk, site), filter_odd(both, chunk, site)};
}

template <Vector V>
std::pair<V, V> interleave_zip(const V& a, const V& b, unsigned chunk,
                               detail::Site site = detail::Site::here()) {
  constexpr unsigned lanes = V::size();
  detail::check_chunk(chunk, lanes, site);
  detail::count_move(2 * V::bits());
  vector<typename V::value_type, 2 * lanes> both;
  for (unsigned i = 0; i < lanes; ++i) {
    both.set_lane(detail::alternate(i, chunk, 0), a.lane(i));
    both.set_lane(detail::alternate(i, chunk, 1), b.lane(i));
  }
  return {both.template extract<lanes>(0), both.template extract<lanes>(1)};
}

}  // namespace aie
