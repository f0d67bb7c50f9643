// The packer: from Dst to the reserved pages of a circular buffer.
#include <algorithm>
#include <cstring>

#include "circular_buffer.hpp"
#include "compute.hpp"
#include "shadows.hpp"

namespace anytile::tensix {
namespace {

// The threshold comes as a bfloat16.
void rectify(Tile& tile, ReluType type, uint32_t threshold_bits) {
  const float threshold = as_float(threshold_bits << 16);
  for (uint32_t& word : tile.words) {
    if (as_float(word) <= (type == ReluType::MIN_THRESHOLD_RELU ? threshold : 0)) word = 0;
    if (type == ReluType::MAX_THRESHOLD_RELU && as_float(word) > threshold) word = as_bits(threshold);
  }
}

void add_in_place(const std::byte* addend, TileLayout layout, std::byte* held) {
  Tile sum, other;
  unpack_tile(held, layout, ~0u, sum);
  unpack_tile(addend, layout, ~0u, other);
  for (uint32_t i = 0; i < tile_elements; ++i) {
    uint32_t& word = sum.words[i];
    word =
        is_float(layout.format) ? as_bits(as_float(word) + as_float(other.words[i])) : word + other.words[i];
  }
  pack_tile(sum, layout, false, held);
}

}  // namespace

uint32_t row_element_bytes(Site site, uint32_t cb, DataFormat format) {
  if (is_block_float(format)) {
    fault(site,
          "has rows in cb%u, which holds %s; that format exists only as tiles, so keep rows in bfloat16", cb,
          format_name(format));
  }
  return element_bits(format) / 8;
}

void Packer::reserve(Site site, CircularBuffer& cb, uint32_t pages) {
  if (queue_.empty() && !blocks_itself(cb, pages)) return reserve_pages(owner_, site, cb, pages);
  queue_.push_back({[this, site, &cb, pages] { reserve_pages(owner_, site, cb, pages); }, &cb, pages});
}

void Packer::push(Site site, CircularBuffer& cb, uint32_t pages) {
  const auto take = [this, site, &cb, pages] {
    push_pages(owner_, site, cb, pages, std::max(now, sim::current->now));
  };
  queue_.empty() ? take() : queue_.push_back({take});
}

void Packer::pack(Site site, const Tile& tile, CircularBuffer& cb, Target target) {
  if (cb.tile.format != format) {
    fault(site,
          "packs into cb%u, whose data format is %s, while the packer is set up for %s; call "
          "pack_reconfig_data_format(%u) first",
          cb.index, format_name(cb.tile.format), format_name(format), cb.index);
  }
  if (queue_.empty() && relu == ReluType::NO_RELU) [[likely]]
    return store(site, tile, cb, target, accumulates);

  Tile copy = tile;
  if (relu != ReluType::NO_RELU) rectify(copy, relu, relu_threshold);
  if (queue_.empty()) return store(site, copy, cb, target, accumulates);
  queue_.push_back(
      {[this, site, copy, &cb, target, add = accumulates] { store(site, copy, cb, target, add); }});
}

void Packer::store(Site site, const Tile& tile, CircularBuffer& cb, Target target, bool accumulate) {
  const uint32_t bytes = cb.tile.bytes();
  now = std::max(now, sim::current->now) + cost::pack(bytes, accumulate);

  std::byte packed[sizeof tile.words];
  if (target.kind != Target::rows) {
    const uint32_t page = target.kind == Target::next ? cb.packed++ : target.page_index;
    const uint32_t address = granted_address(owner_, site, cb, true, page, bytes);
    std::byte* to = owner_.core.host(address);
    if (accumulate && is_block_float(cb.tile.format)) {
      fault(
          site,
          "adds to cb%u with pack_reconfig_l1_acc, which the packer cannot do in %s; use bfloat16 or float32",
          cb.index, format_name(cb.tile.format));
    }
    if (watches())
      watch_pack(site, owner_.core, address, bytes, cb.tile.is_plain() ? tile.garbage : tile.garbage.whole(),
                 accumulate);
    pack_tile(tile, cb.tile, precise_bfp8_, accumulate ? packed : to);
    if (accumulate) add_in_place(packed, cb.tile, to);
    owner_.core.changed(address, bytes, now);
    return;
  }
  const TileShape shape = cb.tile.shape;
  const uint32_t element = row_element_bytes(site, cb.index, cb.tile.format);
  const uint32_t stride = target.columns * shape.columns;
  const uint32_t offset = target.row * shape.rows * stride + target.column * shape.columns;
  const uint32_t reach = (offset + (shape.rows - 1) * stride + shape.columns) * element;
  const uint32_t address = granted_address(owner_, site, cb, true, 0, reach) + offset * element;
  if (watches()) {
    for (uint32_t row = 0; row < shape.rows; ++row)
      watch_pack(site, owner_.core, address + row * stride * element, shape.columns * element,
                 tile.garbage.whole(), false);
  }
  std::byte* to = owner_.core.host(address);
  pack_tile(tile, cb.tile, false, packed);
  for (uint32_t row = 0; row < shape.rows; ++row) {
    for (uint32_t column = 0; column < shape.columns; column += face_side) {
      copy_face_row(to + (row * stride + column) * element, packed + shape.index(row, column) * element,
                    element);
    }
  }
}

void Packer::resume() {
  while (!queue_.empty()) {
    const Step& next = queue_.front();
    if (next.awaited && blocks_itself(*next.awaited, next.pages)) return;
    next.take();
    queue_.erase(queue_.begin());
  }
  released_while_queued_ = 0;
}

void Packer::catch_up() {
  for (const Step& step : queue_) step.take();
  queue_.clear();
  released_while_queued_ = 0;
}

}  // namespace anytile::tensix
