// Which bank each page of a buffer is in, and where in it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace anytile::tensix {

// The pages are an array, which is cut into shards. Those are dealt to the banks in turn, and each takes its
// full size there, even at the array's edge. An interleaved buffer has shards of one page, on every bank.
struct PageMap {
  std::vector<uint32_t> banks, shape, shard;

  std::size_t shard_pages() const {
    std::size_t pages = 1;
    for (uint32_t size : shard) pages *= size;
    return pages;
  }
  uint32_t shards_along(std::size_t axis) const { return (shape[axis] + shard[axis] - 1) / shard[axis]; }

  // The pages that the fullest bank has room for.
  std::size_t depth() const {
    std::size_t shards = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) shards *= shards_along(axis);
    return (shards + banks.size() - 1) / banks.size() * shard_pages();
  }

  // Of `banks[position]`. Padding holds no page.
  std::optional<std::size_t> page_at(std::size_t position, std::size_t slot) const {
    std::size_t which = slot / shard_pages() * banks.size() + position, inside = slot % shard_pages();
    std::size_t page = 0, stride = 1;
    for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      const std::size_t at = which % shards_along(axis) * shard[axis] + inside % shard[axis];
      if (at >= shape[axis]) return std::nullopt;
      page += at * stride;
      which /= shards_along(axis);
      inside /= shard[axis];
    }
    return which == 0 ? std::optional(page) : std::nullopt;
  }
};

}  // namespace anytile::tensix
