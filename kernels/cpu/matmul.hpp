// The interface of patches.hpp, which is compiled once for each type and shared by all kernels that use it.
#pragma once

#include "types.hpp"

namespace anytile::cpu {

// Rows of a product are handed over in runs that start at a multiple of this.
constexpr Size product_width = 32;

// The sums come in the order that the right operand is cheapest to widen in: see `Pair`.
template <class Element>
constexpr bool is_interleaved = __is_same(Element, BFloat16);

template <class Element>
ANYTILE_INLINE Pair load_factors(Block block, const Element* row) {
  if constexpr (__is_same(Element, Float16)) {
    return load(block, row, 1);
  } else {
    return block.load(row);
  }
}

// The left operand is contiguous along its rows, and the right along its rows or its columns.
template <class Element>
struct Product {
  const Element* left;
  const Element* right;
  Size rows, columns, inner;
  int batch_rank;              // the grid's first axes
  const Int64* left_strides;   // along each of those, then its rows
  const Int64* right_strides;  // along each of those, the inner axis, then its columns

  // Takes the finished sums for `count` elements of one row. Each block's are `stride` after the last's.
  void (*finish)(const void* context, Size matrix, Size row, Size column, Size count, const Pair* sums,
                 Size stride) = nullptr;
  const void* context = nullptr;
};

// One matrix of each operand.
template <class Element>
struct Operands {
  const Element* left;
  const Element* right;
  bool transposed;  // whether `right` is contiguous along the inner axis
  Int64 left_stride, right_stride;

  Operands(const Launch& launch, const Product<Element>& product, Size matrix)
      : left(product.left), right(product.right) {
    const int rank = product.batch_rank;
    for (int axis = rank - 1; axis >= 0; matrix /= launch.grid[axis--]) {
      left += Int64(matrix % launch.grid[axis]) * product.left_strides[axis];
      right += Int64(matrix % launch.grid[axis]) * product.right_strides[axis];
    }
    const Int64 inner_stride = product.right_strides[rank], column_stride = product.right_strides[rank + 1];
    transposed = column_stride != 1 || (product.columns == 1 && inner_stride == 1);
    left_stride = product.left_strides[rank];
    right_stride = transposed ? column_stride : inner_stride;
  }
};

template <class Element>
void multiply(const Launch& launch, const Product<Element>& product);

// Calls `body(id, count, sums, stride)` on every run of the product, while its sums are still in cache.
template <int rank, class Element, class Body>
void for_each_product(const Launch& launch, Product<Element> product, const Body& body) {
  struct Context {
    const Launch& launch;
    const Body& body;
  } context{launch, body};
  product.context = &context;
  product.finish = [](const void* opaque, Size matrix, Size row, Size column, Size count, const Pair* sums,
                      Size stride) {
    const auto& context = *static_cast<const Context*>(opaque);
    const Body local = context.body;
    Int64 id[rank];
    context.launch.place(matrix, rank - 2, id);
    id[rank - 2] = row;
    id[rank - 1] = column / product_width;
    local(id, count, sums, stride);
  };
  multiply(launch, product);
}

}  // namespace anytile::cpu
