// The packer: from Dst to the reserved pages of a circular buffer.
#include <algorithm>
#include <cstring>

#include "circular_buffer.hpp"
#include "compute.hpp"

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

void add_in_place(const std::byte* addend, DataFormat format, std::byte* held) {
  Tile sum, other;
  unpack(held, format, ~0u, sum);
  unpack(addend, format, ~0u, other);
  for (uint32_t i = 0; i < tile_elements; ++i) {
    uint32_t& word = sum.words[i];
    word = is_float(format) ? as_bits(as_float(word) + as_float(other.words[i])) : word + other.words[i];
  }
  pack(sum, format, held);
}

}  // namespace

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
  if (cb.format != format) {
    fault(site,
          "packs into cb%u, whose data format is %s, while the packer is set up for %s; call "
          "pack_reconfig_data_format(%u) first",
          cb.index, format_name(cb.format), format_name(format), cb.index);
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
  const uint32_t bytes = tile_bytes(cb.format), element = bytes / tile_elements;
  now = std::max(now, sim::current->now) + bytes / cost::bytes_unpacked_per_cycle;

  std::byte packed[sizeof tile];
  if (target.kind != Target::rows) {
    const uint32_t page = target.kind == Target::next ? cb.packed++ : target.page_index;
    const uint32_t address = granted_address(owner_, site, cb, true, page, bytes);
    std::byte* to = owner_.core.host(address);
    tensix::pack(tile, cb.format, accumulate ? packed : to);
    if (accumulate) add_in_place(packed, cb.format, to);
    owner_.core.changed(address, bytes, now);
    return;
  }
  const uint32_t reach = (target.offset + (tile_side - 1) * target.row_stride + tile_side) * element;
  std::byte* to =
      owner_.core.host(granted_address(owner_, site, cb, true, 0, reach)) + target.offset * element;
  tensix::pack(tile, cb.format, packed);
  for (uint32_t row = 0; row < tile_side; ++row) {
    for (uint32_t column : {0u, face_side}) {
      copy_face_row(to + (row * target.row_stride + column) * element,
                    packed + Tile::index(row, column) * element, element);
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
