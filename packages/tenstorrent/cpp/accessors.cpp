// From a page's number to its address, and whether the accessor that did that fits the buffer.
#include "accessors.hpp"

#include <algorithm>

namespace anytile::tensix {
namespace {

constexpr const char* remedy = "give it that buffer's accessor_args, and no other page size";

const char* memory_name(bool dram) { return dram ? "DRAM" : "L1"; }

// Which of the buffer's pages lies at an address, if any does.
std::optional<std::size_t> page_at(const Buffer& buffer, Chip::Endpoint endpoint, uint32_t offset) {
  const uint32_t bank = endpoint.core ? endpoint.core - chip->cores.data() : endpoint.bank;
  const std::size_t slot = (offset - buffer.address) / buffer.stride;
  if (!buffer.shards) return slot * chip->model.dram_coordinates.size() + bank;
  const auto found = std::ranges::find(buffer.shards->banks, bank);
  if (found == buffer.shards->banks.end()) return std::nullopt;
  return buffer.shards->page_at(found - buffer.shards->banks.begin(), slot);
}

}  // namespace

uint64_t bank_address(Site site, bool dram, uint32_t bank, uint32_t offset) {
  const auto& banks = dram ? chip->model.dram_coordinates : chip->model.l1_bank_coordinates;
  if (bank >= banks.size()) {
    fault(site, "asks for %s bank %u, which is out of range: the chip has %zu", memory_name(dram), bank,
          banks.size());
  }
  return noc_address(banks[bank].first, banks[bank].second, offset);
}

uint64_t page_address(bool dram, uint32_t base, uint32_t stride, uint32_t page, uint32_t offset) {
  const auto banks =
      static_cast<uint32_t>((dram ? chip->model.dram_coordinates : chip->model.l1_bank_coordinates).size());
  const uint64_t address = bank_address({}, dram, page % banks, base + page / banks * stride + offset);
  enter({}).last_page = {address, base, stride, page, offset, dram, false};
  return address;
}

uint64_t sharded_page_address(uint64_t address, bool dram, uint32_t base, uint32_t stride, uint32_t page,
                              uint32_t offset) {
  enter({}).last_page = {address, base, stride, page, offset, dram, true};
  return address;
}

void check_accessor(const AccessedPage& page, Site site, Chip::Endpoint endpoint, uint32_t bytes) {
  if (chip->has_raw_buffers) return;
  const Buffer* buffer = chip->buffer_around(page.in_dram, page.base);
  if (!buffer) {
    const Buffer* other = chip->buffer_around(!page.in_dram, page.base);
    if (!other || other->address != page.base || (endpoint.core && endpoint.core->find(page.base))) return;
    fault(site, "uses an accessor for %s on the buffer at %#x, which is in %s; %s", memory_name(page.in_dram),
          page.base, memory_name(!page.in_dram), remedy);
  }
  if (buffer->address != page.base) return;
  // The first page starts where the buffer does, whatever its size.
  if (page.stride != buffer->stride && (page.id > 0 || (bytes > buffer->stride && buffer->pages() > 1))) {
    fault(site, "uses an accessor with a page size of %u bytes on the buffer at %#x, whose pages have %u; %s",
          page.stride, page.base, buffer->page_size, remedy);
  }
  if ((page.is_sharded || buffer->is_sharded) && page.id < buffer->pages() &&
      page_at(*buffer, endpoint, static_cast<uint32_t>(page.address) - page.offset) != page.id) {
    fault(site, "uses %s accessor on the buffer at %#x, whose layout is %s, so page %u is elsewhere; %s",
          page.is_sharded ? "a sharded" : "an interleaved", page.base,
          !buffer->is_sharded ? "interleaved"
          : page.is_sharded   ? "of other shards"
                              : "sharded",
          page.id, remedy);
  }
}

}  // namespace anytile::tensix
