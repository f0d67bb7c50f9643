// What gdb calls, for its `tile` command. It changes nothing, and never faults.
#include "compute.hpp"

namespace anytile::tensix {
namespace {

enum TileSource { front, back, dst };

bool unpack_for_debugger(const Processor& self, uint32_t index, bool at_back, uint32_t page, Tile& into,
                         DataFormat& format) {
  const CircularBuffer* cb = index < max_circular_buffers ? self.core.circular_buffers[index] : nullptr;
  if (!cb) return false;
  const uint64_t offset =
      cb->address_of(at_back ? cb->back : cb->front) - cb->address + uint64_t{page} * cb->page_size;
  if (offset + cb->tile.bytes() > cb->pages * cb->page_size) return false;
  unpack_tile(self.core.host(cb->address + offset), cb->tile, ~0u, into);
  format = cb->tile.format;
  return true;
}

}  // namespace

// The values of a tile, row by row, or null if there is no such tile.
extern "C" [[gnu::visibility("default")]] const double* anytile_tensix_tile(int source, unsigned cb,
                                                                            unsigned index) {
  static double values[tile_elements];
  if (!chip || !sim::current) return nullptr;
  const Processor& self = running();
  Tile tile;
  DataFormat format;
  if (source == dst) {
    const auto held = self.compute ? self.compute->peek_dst(index) : std::nullopt;
    if (!held) return nullptr;
    tile = *held;
    format = self.compute->source_formats[0];  // Dst has no format of its own
    if (format == DataFormat::Invalid) format = DataFormat::Float32;
  } else if (!unpack_for_debugger(self, cb, source == back, index, tile, format)) {
    return nullptr;
  }
  for (uint32_t each = 0; each < tile_elements; ++each) {
    const uint32_t word = tile.at(each / tile_side, each % tile_side);
    values[each] = is_float(format)              ? as_float(word)
                   : format == DataFormat::Int32 ? double(int32_t(word))
                                                 : double(word);
  }
  return values;
}

}  // namespace anytile::tensix
