// The compute unit's state: Dst and its protocol, and the ways into and out of it.
#include "compute.hpp"

#include <algorithm>

#include "circular_buffer.hpp"
#include "shadows.hpp"

namespace anytile::tensix {
namespace {

constexpr uint32_t tf32_bits = 0xffffe000;

// Dst registers are kept between launches: fresh pages cost more than a small launch does.
std::vector<std::unique_ptr<Tile[]>> spare_dsts;
constexpr std::size_t dst_tiles = 16;

// The packer takes UInt16 from the high half of a 32-bit word, though the unpacker puts it in the low.
Tile high_halves(Tile tile) {
  uint32_t any = 0;
  for (uint32_t& word : tile.words) any |= word, word >>= 16;
  if (any != 0 && any >> 16 == 0) {
    warn_near(
        "packs UInt16 from a 32-bit Dst, which takes the high half of each word, and only the low halves "
        "hold anything; use fp32_dst=False, or typecast_tile to UInt16 first");
  }
  return tile;
}

void clear_unwritten(Site site, uint32_t index, Tile& tile) {
  tile = {};
  if (!watches()) return;
  const std::string name = "Dst tile " + std::to_string(index);
  tile.garbage = Garbage::all(sim::unwritten(name.c_str(), *sim::current->strand, site));
}

}  // namespace

ComputeUnit::ComputeUnit(std::span<Processor* const> threads, const ComputeOptions& options)
    : owner(*threads.front()),
      options(options),
      precision{options.fp32_dst, options.phases},
      packer(*threads.back(), options.precise_bfp8) {
  if (threads.size() > 1) split.emplace(*threads[0], *threads[1], *threads[2], sections());
  if (spare_dsts.empty()) spare_dsts.push_back(std::make_unique_for_overwrite<Tile[]>(dst_tiles));
  dst_ = std::move(spare_dsts.back());
  spare_dsts.pop_back();
}

ComputeUnit::~ComputeUnit() { spare_dsts.push_back(std::move(dst_)); }

void ComputeUnit::check_started(Site site, const char* call) const {
  if (!running().compute_started)
    fault(site, "calls %s without its init: call compute_kernel_hw_startup once, first", call);
}

void ComputeUnit::expect_mode(Site site, Mode wanted) const {
  if (owner.compute_started && mode == wanted) [[likely]]
    return;
  const Spelling spelling(wanted);
  check_started(site, spelling.call);
  if (mode.kind == Mode::none)
    fault(site, "calls %s without its init; call %s first", spelling.call, spelling.init);
  fault(site, "calls %s without its init: the last was %s; call %s first", spelling.call, Spelling(mode).init,
        spelling.init);
}

void ComputeUnit::step(Site site, DstStep step) {
  const auto refuse = [site](const char* call, const char* why) {
    fault(site,
          "calls %s out of Dst's protocol, %s; the order is tile_regs_acquire, _commit, _wait, _release",
          call, why);
  };

  switch (step) {
    case DstStep::acquire:
      if (math_holds_) refuse("tile_regs_acquire", "with no tile_regs_commit since the last one");
      if (commits_ >= releases_ + sections())
        refuse("tile_regs_acquire", "when no tile_regs_release has freed any of Dst");
      if (packer.sections_held() >= sections()) packer.catch_up();
      sim::current->stall_until(math_section().released, "Dst full");
      // Unless the packer still has a half, the first will do, and it is warm in the host's cache.
      math_section() = {.first = commits_ > releases_ && section(releases_).first == 0 ? capacity() : 0};
      math_holds_ = true;
      break;
    case DstStep::commit:
      if (!math_holds_) refuse("tile_regs_commit", "without tile_regs_acquire");
      math_holds_ = false;
      ++commits_;
      break;
    case DstStep::wait:
      if (packer_holds_) refuse("tile_regs_wait", "with no tile_regs_release since the last one");
      // The pack thread may get here first, and then waits for a commit that the source has yet to reach.
      if (releases_ >= commits_ + math_holds_) refuse("tile_regs_wait", "without tile_regs_acquire");
      packer_holds_ = true;
      break;
    case DstStep::release:
      if (!packer_holds_) refuse("tile_regs_release", "without tile_regs_wait");
      section(releases_).released = packer.now;
      packer.release();
      packer_holds_ = false;
      ++releases_;
  }
}

void ComputeUnit::finish() {
  packer.catch_up();
  if (math_holds_ || commits_ != releases_) {
    fault({}, "ends out of Dst's protocol, without %s",
          math_holds_ ? "tile_regs_commit" : "tile_regs_release");
  }
  sim::current->now = std::max(sim::current->now, packer.now);
}

ComputeUnit::Source ComputeUnit::find_source(Site site, TileAt source, Port port, uint32_t tiles) {
  CircularBuffer& cb = find_circular_buffer(owner, site, source.cb);
  if (const DataFormat set = source_formats[static_cast<int>(port)]; set != cb.tile.format) {
    const bool a = port == Port::source_a;
    fault(site,
          "unpacks cb%u, whose data format is %s, while Src%c is set up for %s; call "
          "reconfig_data_format_src%c(%u) first",
          cb.index, format_name(cb.tile.format), a ? 'A' : 'B', format_name(set), a ? 'a' : 'b', cb.index);
  }
  if (!options.fp32_dst && (cb.tile.format == DataFormat::Int32 || cb.tile.format == DataFormat::UInt32)) {
    fault(site, "unpacks cb%u, which holds %s, into a 16-bit Dst; pass fp32_dst=True", cb.index,
          format_name(cb.tile.format));
  }
  const uint32_t bytes = tiles * cb.tile.bytes();
  const uint32_t address = granted_address(owner, site, cb, false, source.index, bytes);
  const Garbage garbage = watches() ? watch_unpack(site, owner.core, address, bytes) : Garbage{};
  return {owner.core.host(address), cb.tile.is_plain() ? garbage : garbage.whole()};
}

// A source register holds 19 bits of a float32, and feeds a bf16 Dst only 16.
uint32_t ComputeUnit::kept_bits(uint32_t cb, bool to_dst) const {
  if (!options.fp32_dst) return bf16_bits;
  return to_dst && options.unpack_to_dst >> cb & 1 ? ~0u : tf32_bits;
}

void ComputeUnit::load(Site site, TileAt source, Port port, bool to_dst, Tile& into) {
  const auto [bytes, garbage] = find_source(site, source, port, 1);
  unpack_tile(bytes, layout_of(source.cb), kept_bits(source.cb, to_dst), into);
  into.garbage = garbage;
  // Metalium moves floats from a source register to a float32 Dst by adding zero, which turns NaN into
  // infinity.
  const DataFormat format = source_formats[static_cast<int>(port)];
  const bool direct = format == DataFormat::Float32 && kept_bits(source.cb, to_dst) == ~0u;
  if (to_dst && options.fp32_dst && is_float(format) && !direct) flush_and_saturate(into);
}

Tile& ComputeUnit::tile(Site site, uint64_t turn, uint32_t index) {
  if (index >= capacity()) {
    fault(site,
          "uses Dst tile %u, which is out of range: Dst holds %u tiles with fp32_dst=%s and dst_full_sync=%s",
          index, capacity(), options.fp32_dst ? "True" : "False", options.full_sync ? "True" : "False");
  }
  return dst_[section(turn).first + index];
}

void ComputeUnit::check_held(Site site) const {
  if (is_packers() ? packer_holds_ : math_holds_) return;
  fault(site, "uses Dst out of its protocol; call tile_regs_%s first", is_packers() ? "wait" : "acquire");
}

Tile& ComputeUnit::overwrite_dst(Site site, uint32_t index) {
  check_held(site);
  Tile& found = tile(site, turn(), index);
  if (!is_packers() && math_section().packed >> index & 1) {
    fault(site,
          "changes Dst tile %u out of Dst's protocol, after packing it: the packer sees a tile only as it is "
          "at tile_regs_commit; release Dst and acquire it again",
          index);
  }
  section(turn()).written |= 1u << index;
  found.garbage = {};
  return found;
}

const Tile& ComputeUnit::read_dst(Site site, uint32_t index) {
  check_held(site);
  Tile& found = tile(site, turn(), index);
  if (!is_written(index)) clear_unwritten(site, index, found);
  return found;
}

Tile& ComputeUnit::update_dst(Site site, uint32_t index) {
  const bool is_blank = !is_written(index);
  const Garbage held = is_blank ? Garbage{} : read_dst(site, index).garbage.whole();
  Tile& found = overwrite_dst(site, index);
  if (is_blank) found = {};
  found.garbage = held;
  return found;
}

std::optional<Tile> ComputeUnit::peek_dst(uint32_t index) {
  const bool of_math = math_holds_ && !is_packers();
  if (index >= capacity() || (!of_math && commits_ == releases_)) return std::nullopt;
  const Section& held = section(of_math ? commits_ : releases_);
  return held.written >> index & 1 ? dst_[held.first + index] : Tile{};
}

void ComputeUnit::pack_dst(Site site, uint32_t index, uint32_t cb, Packer::Target target) {
  check_started(site, "pack_tile");
  if (!packer_holds_)
    fault(site, "packs out of Dst's protocol; call tile_regs_commit and tile_regs_wait first");
  Section& held = section(releases_);
  Tile& source = tile(site, releases_, index);
  if (!(held.written >> index & 1)) clear_unwritten(site, index, source);
  held.packed |= 1u << index;
  CircularBuffer& destination = find_circular_buffer(owner, site, cb);
  if (options.fp32_dst && destination.tile.format == DataFormat::UInt16) [[unlikely]]
    return packer.pack(site, high_halves(source), destination, target);
  if (reduction.kind == Mode::none) [[likely]]
    return packer.pack(site, source, destination, target);

  if (!held.reduced) {
    fault(site, "packs while %s still masks the packer's output; call reduce_uninit first",
          Spelling(reduction).init);
  }
  Tile masked = {{}, source.garbage.whole()};
  for (uint32_t i = 0; i < (reduction.dimension == ReduceDim::REDUCE_SCALAR ? 1 : tile_side); ++i) {
    const uint32_t kept =
        reduction.dimension == ReduceDim::REDUCE_ROW ? Tile::index(i, 0) : Tile::index(0, i);
    masked.words[kept] = source.words[kept];
  }
  packer.pack(site, masked, destination, target);
}

}  // namespace anytile::tensix
