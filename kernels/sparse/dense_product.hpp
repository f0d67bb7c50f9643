// A sparse matrix times a dense matrix, and sums along axes. The dense operand `x` and the result `y`
// are row-major, and have the type that sums are taken in.
#pragma once

#include "tensor.hpp"

namespace anytile::sparse {

#if defined(__AVX512F__)
inline constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
inline constexpr int vector_bytes = 32;
#else
inline constexpr int vector_bytes = 16;
#endif

// Columns `column` to `columns` of one row of the result, in strips of `bytes` whose sums stay in registers.
// What is left over goes to narrower strips.
template <int bytes, class Csr, class Sum>
[[gnu::always_inline]] inline void row_in_strips(const Csr& a, Range entries, Index last_entry, const Sum* x,
                                                 Sum* y, Index column, Index columns) {
  constexpr int piece_bytes = bytes < vector_bytes ? bytes : vector_bytes, pieces = bytes / piece_bytes;
  constexpr Index width = bytes / sizeof(Sum), lookahead = 16;
  using Piece = Vector<Sum, piece_bytes>;
  const Index count = entries.last - entries.first;
  const bool is_narrow =
      count > 2 && a.coordinates()[entries.last - 1] - a.coordinates()[entries.first] < 2 * count;
  for (; column + width <= columns; column += width) {
    Piece sums[pieces] = {};
    prefetch_stream(y + column);
    prefetch_stream(y + column + width / 2);
    for (Index n = entries.first; n < entries.last; ++n) {
      // The rows of `x` come in no order that the hardware could foresee. In a band, only the last is new.
      if (!is_narrow || n + 1 == entries.last) {
        const Index later = a.coordinates()[n + lookahead < last_entry ? n + lookahead : last_entry];
        const Index row = is_narrow ? a.coordinates()[n] + lookahead : later;
        const char* wanted = reinterpret_cast<const char*>(x + row * columns + column);
#pragma GCC unroll 4
        for (int offset = 0; offset < bytes; offset += 64) __builtin_prefetch(wanted + offset);
        __builtin_prefetch(wanted + bytes - 1);
      }

      const Sum value = promote<Sum>(a.values[n]);
      const char* strip = reinterpret_cast<const char*>(x + a.coordinates()[n] * columns + column);
#pragma GCC unroll 8
      for (int p = 0; p < pieces; ++p) {
        Piece piece;
        __builtin_memcpy(&piece, strip + p * piece_bytes, piece_bytes);
        sums[p] += value * piece;
      }
    }
#pragma GCC unroll 8
    for (int p = 0; p < pieces; ++p)
      __builtin_memcpy(y + column + p * (width / pieces), &sums[p], piece_bytes);
  }
  if constexpr (width > 1) {
    if (column < columns) row_in_strips<bytes / 2>(a, entries, last_entry, x, y, column, columns);
  }
}

// For real numbers.
template <class Csr, class Sum>
Index times_matrix(const Pool& pool, Index parts, const Csr& matrix, const Sum* x, Sum* y, Index columns) {
  for_rows(pool, parts, matrix, [=](Range rows) {
    const Csr a = matrix;
    const Index last_entry = a.positions()[a.segments()] - 1;
    for (Index row = rows.first; row < rows.last; ++row) {
      prefetch_stream(a.values + a.positions()[row]);
      prefetch_stream(a.coordinates() + a.positions()[row]);
      row_in_strips<128>(a, a.entries_of(row), last_entry, x, y + row * columns, 0, columns);
    }
  });
  return 0;
}

// For any format and type: each entry adds to its row of `y`, which starts as zeros. There may be several
// parts only if no row is in two.
template <bool is_vector, class Matrix, class Sum>
Index scatter_products(const Pool& pool, Index parts, const Matrix& matrix, const Sum* x, Sum* y,
                       Index columns) {
  pool.for_each(parts, [=](Index part) {
    const Matrix a = matrix;
    const Index width = is_vector ? 1 : columns;
    a.walk(part, parts, [&](const Point<2>& point, Index position) {
      const Sum value = promote<Sum>(a.values[position]);
      const Sum* from = x + point.along[1] * width;
      Sum* to = y + point.along[0] * width;
#pragma omp simd
      for (Index column = 0; column < width; ++column) to[column] = to[column] + value * from[column];
    });
  });
  return 0;
}

// Sums over every axis but `kept`, on the same terms.
template <int kept, class Source, class Sum>
Index scatter_sums(const Pool& pool, Index parts, const Source& source, Sum* y) {
  pool.for_each(parts, [=](Index part) {
    const Source a = source;
    a.walk(part, parts, [&](const auto& point, Index position) {
      y[point.along[kept]] = y[point.along[kept]] + promote<Sum>(a.values[position]);
    });
  });
  return 0;
}

}  // namespace anytile::sparse
