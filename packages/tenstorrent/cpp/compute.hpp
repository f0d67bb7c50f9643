// The state of a core's compute unit, and the checks on how a kernel drives it.
#pragma once

#include <functional>
#include <span>

#include "arithmetic.hpp"
#include "spelling.hpp"
#include "threads.hpp"

namespace anytile::tensix {

// Of an element in the rows that are tilized or untilized.
uint32_t row_element_bytes(Site, uint32_t cb, DataFormat);

// The pack thread. It has a clock of its own, and runs in step with the kernel's source but for one case: a
// kernel may reserve pages that only its own later pop will free, since on the chip another thread pops.
// The packer's steps then queue until that pop.
class Packer {
 public:
  Packer(Processor& owner, bool precise_bfp8) : owner_(owner), precise_bfp8_(precise_bfp8) {}

  void reserve(Site, CircularBuffer&, uint32_t pages);
  void push(Site, CircularBuffer&, uint32_t pages);

  // Where a tile goes in the reserved pages.
  struct Target {
    enum Kind { next, page, rows } kind;
    uint32_t page_index = 0;
    uint32_t row = 0, column = 0, columns = 0;  // for `rows`, in tiles
  };
  void pack(Site, const Tile&, CircularBuffer&, Target);
  void release() { released_while_queued_ += !queue_.empty(); }

  // Takes the queued steps that a pop has made possible.
  void resume();
  // Takes them all, for a kernel that can go no further without. One that still cannot is a deadlock.
  void catch_up();
  uint32_t sections_held() const { return released_while_queued_; }

  DataFormat format = DataFormat::Invalid;
  uint32_t width = 1;  // the tiles that one call packs
  bool accumulates = false;
  ReluType relu = ReluType::NO_RELU;
  uint32_t relu_threshold = 0;
  Cycles now = 0;

 private:
  struct Step {
    std::function<void()> take;
    const CircularBuffer* awaited = nullptr;
    uint32_t pages = 0;
  };

  bool blocks_itself(const CircularBuffer& cb, uint32_t pages) const {
    return cb.front.owner == &owner_ && cb.channel->room() < pages;
  }
  void store(Site, const Tile&, CircularBuffer&, Target, bool accumulate);

  Processor& owner_;
  bool precise_bfp8_;
  std::vector<Step> queue_;
  uint32_t released_while_queued_ = 0;
};

class ComputeUnit {
 public:
  ComputeUnit(std::span<Processor* const> threads, const ComputeOptions& options);
  ~ComputeUnit();

  void check_started(Site, const char* call) const;
  void expect_mode(Site, Mode) const;
  void step(Site, DstStep);
  void finish();

  // Unpacks a tile that the kernel has waited for, through a source register or straight to Dst.
  void load(Site, TileAt, Port, bool to_dst, Tile& into);
  struct Source {
    const std::byte* bytes;
    Garbage garbage;
  };
  Source find_source(Site, TileAt, Port, uint32_t tiles);
  TileLayout layout_of(uint32_t cb) const { return owner.core.circular_buffers[cb]->tile; }
  uint32_t kept_bits(uint32_t cb, bool to_dst) const;

  // Tiles of the section of Dst that the running thread holds. One that nothing has written is zero,
  // which only an update may count on.
  const Tile& read_dst(Site, uint32_t index);
  Tile& update_dst(Site, uint32_t index);
  Tile& overwrite_dst(Site, uint32_t index);
  bool is_written(uint32_t index) { return index < capacity() && section(turn()).written >> index & 1; }
  // For the debugger: of the section that math holds, or else of the packer's.
  std::optional<Tile> peek_dst(uint32_t index);
  void mark_reduced() { section(turn()).reduced = true; }

  void pack_dst(Site, uint32_t index, uint32_t cb, Packer::Target);
  void spend(Cycles cycles) { sim::current->now += cycles; }
  // Of the matrix unit or the SFPU. The unpackers work beside them, so the slower sets the pace.
  void calculate(Cycles cycles, Cycles unpacking = 0) {
    sim::current->arithmetic += cycles;
    spend(std::max(cycles, unpacking));
  }
  Cycles unpacking(uint32_t cb) const { return cost::unpack(layout_of(cb).bytes()); }

  Processor& owner;  // the unpack thread
  const ComputeOptions options;
  const Precision precision;
  Packer packer;
  std::optional<SplitThreads> split;

  DataFormat source_formats[2] = {DataFormat::Invalid, DataFormat::Invalid};
  Mode mode;
  ModeOptions mode_options;
  Mode reduction;  // which masks what is packed, until it is undone

  bool sfpu_ready = false;
  Sfpu sfpu_constants = Sfpu::identity;  // whose the programmable constants are
  const char* sfpu_loader = nullptr;
  uint32_t sfpu_scale = 0;
  Garbage sfpi_garbage;  // what the running SFPI function has loaded
  float running_sums[tile_side] = {};

 private:
  // Math and the packer take turns at each half of Dst, or at the whole of it.
  struct Section {
    uint32_t written = 0, packed = 0;  // a bit for each tile
    bool reduced = false;
    uint32_t first = 0;  // of its tiles in `dst_`
    Cycles released = 0;
  };

  uint32_t sections() const { return options.full_sync ? 1 : 2; }
  uint32_t capacity() const { return (options.fp32_dst ? 4 : 8) << options.full_sync; }
  Section& section(uint64_t turn) { return sections_[turn & (sections() - 1)]; }
  Section& math_section() { return section(commits_); }

  // The pack thread may run the SFPU too.
  bool is_packers() const { return running().threads == pack_thread; }
  uint64_t turn() const { return is_packers() ? releases_ : commits_; }
  void check_held(Site) const;

  Tile& tile(Site, uint64_t turn, uint32_t index);

  Section sections_[2];
  std::unique_ptr<Tile[]> dst_;
  uint64_t commits_ = 0, releases_ = 0;
  bool math_holds_ = false, packer_holds_ = false;
};

}  // namespace anytile::tensix
