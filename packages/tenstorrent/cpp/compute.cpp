// A compute kernel's calls: each is checked against what the unit was set up for, then carried out.
#include "compute.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "circular_buffer.hpp"

namespace anytile::tensix {
namespace {

constexpr uint32_t tf32_bits = 0xffffe000;

// Dst registers are kept between launches: fresh pages cost more than a small launch does.
std::vector<std::unique_ptr<Tile[]>> spare_dsts;
constexpr std::size_t dst_tiles = 16;

// A mode as kernels spell it.
struct Spelling {
  char call[64], init[64];

  explicit Spelling(Mode mode) {
    static constexpr const char* operations[] = {"mul", "div", "add", "sub", "less"};
    static constexpr const char* directions[] = {"", "cols", "rows", "scalar"};
    static constexpr const char* pools[] = {"SUM", "AVG", "MAX", "MIN"};
    static constexpr const char* dimensions[] = {"REDUCE_ROW", "REDUCE_COL", "REDUCE_SCALAR"};
    const char* operation = operations[static_cast<int>(mode.operation)];
    const bool broadcasts = mode.broadcast != BroadcastType::NONE;
    const auto set = [this](const char* call_format, const char* init_format, const char* a = "",
                            const char* b = "") {
      std::snprintf(call, sizeof call, call_format, a, b);
      std::snprintf(init, sizeof init, init_format, a, b);
    };
    switch (mode.kind) {
      case Mode::none:
        set("", "");
        break;
      case Mode::copy:
        broadcasts ? set("unary_bcast", "unary_bcast_init") : set("copy_tile", "copy_init");
        break;
      case Mode::eltwise:
        if (broadcasts) {
          set("%s_tiles_bcast_%s", "%s_bcast_%s_init", operation,
              directions[static_cast<int>(mode.broadcast)]);
        } else if (mode.reuse != EltwiseBinaryReuseDestType::NONE) {
          set("%s_reuse_dest_tiles", "%s_reuse_dest_init", operation);
        } else {
          set("%s_tiles", "%s_init", operation);
        }
        break;
      case Mode::matmul:
        set("matmul_tiles", "matmul_init");
        break;
      case Mode::reduce:
        set("reduce_tile<%s, %s>", "reduce_init<%s, %s>", pools[static_cast<int>(mode.pool)],
            dimensions[static_cast<int>(mode.dimension)]);
        break;
      case Mode::transpose:
        set("transpose_tile", "transpose_init");
        break;
      case Mode::tilize:
      case Mode::untilize:
        set("%s_block", "%s_init", mode.kind == Mode::tilize ? "tilize" : "untilize");
    }
  }
};

DataFormat& format_at(ComputeUnit& self, Port port) {
  return port == Port::packer ? self.packer.format : self.source_formats[static_cast<int>(port)];
}

void require_floats(ComputeUnit& self, Site site, uint32_t cb) {
  const DataFormat format = find_circular_buffer(self.owner, site, cb).format;
  if (is_float(format)) return;
  fault(site,
        "gives %s cb%u, which holds %s; the simulated matrix unit takes only floats, so copy integers to Dst "
        "and use the SFPU",
        Spelling(self.mode).call, cb, format_name(format));
}

void load_floats(ComputeUnit& self, Site site, TileAt source, Port port, Tile& into) {
  require_floats(self, site, source.cb);
  self.load(site, source, port, false, into);
}

// The two unpackers and the matrix unit work side by side, so the slowest sets the pace.
void spend_on_tile(ComputeUnit& self, uint32_t cb, int phases) {
  const uint32_t bytes = tile_bytes(self.owner.core.circular_buffers[cb]->format);
  self.spend(std::max<Cycles>(bytes / cost::bytes_unpacked_per_cycle, phases * cost::matrix_phase));
}

}  // namespace

const char* format_name(DataFormat format) {
  switch (format) {
      // clang-format off
    case DataFormat::Float16_b: return "bfloat16";
    case DataFormat::Float32: return "float32";
    case DataFormat::Int32: return "int32";
    case DataFormat::UInt32: return "uint32";
    case DataFormat::UInt16: return "uint16";
    case DataFormat::UInt8: return "uint8";
    default: return "no format";
      // clang-format on
  }
}

ComputeUnit::ComputeUnit(std::span<Processor* const> threads, const ComputeOptions& options)
    : owner(*threads.front()),
      options(options),
      precision{options.fp32_dst, options.phases},
      packer(*threads.back()) {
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

const std::byte* ComputeUnit::source_bytes(Site site, TileAt source, Port port, uint32_t tiles) {
  CircularBuffer& cb = find_circular_buffer(owner, site, source.cb);
  if (const DataFormat set = source_formats[static_cast<int>(port)]; set != cb.format) {
    const bool a = port == Port::source_a;
    fault(site,
          "unpacks cb%u, whose data format is %s, while Src%c is set up for %s; call "
          "reconfig_data_format_src%c(%u) first",
          cb.index, format_name(cb.format), a ? 'A' : 'B', format_name(set), a ? 'a' : 'b', cb.index);
  }
  if (!options.fp32_dst && (cb.format == DataFormat::Int32 || cb.format == DataFormat::UInt32)) {
    fault(site, "unpacks cb%u, which holds %s, into a 16-bit Dst; pass fp32_dst=True", cb.index,
          format_name(cb.format));
  }
  return owner.core.host(
      granted_address(owner, site, cb, false, source.index, tiles * tile_bytes(cb.format)));
}

// A source register holds 19 bits of a float32, and feeds a bf16 Dst only 16.
uint32_t ComputeUnit::kept_bits(uint32_t cb, bool to_dst) const {
  if (!options.fp32_dst) return bf16_bits;
  return to_dst && options.unpack_to_dst >> cb & 1 ? ~0u : tf32_bits;
}

void ComputeUnit::load(Site site, TileAt source, Port port, bool to_dst, Tile& into) {
  const std::byte* bytes = source_bytes(site, source, port, 1);
  unpack(bytes, source_formats[static_cast<int>(port)], kept_bits(source.cb, to_dst), into);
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

Tile& ComputeUnit::overwrite_dst(Site site, uint32_t index) {
  if (!math_holds_) fault(site, "uses Dst out of its protocol; call tile_regs_acquire first");
  Tile& found = tile(site, commits_, index);
  if (math_section().packed >> index & 1) {
    fault(site,
          "changes Dst tile %u out of Dst's protocol, after packing it: the packer sees a tile only as it is "
          "at "
          "tile_regs_commit; release Dst and acquire it again",
          index);
  }
  math_section().written |= 1u << index;
  return found;
}

const Tile& ComputeUnit::read_dst(Site site, uint32_t index) {
  static constexpr Tile blank = {};
  if (!math_holds_) fault(site, "uses Dst out of its protocol; call tile_regs_acquire first");
  const Tile& found = tile(site, commits_, index);
  return is_written(index) ? found : blank;
}

Tile& ComputeUnit::update_dst(Site site, uint32_t index) {
  const Tile& held = read_dst(site, index);
  Tile& found = overwrite_dst(site, index);
  if (&held != &found) found = held;
  return found;
}

void ComputeUnit::pack_dst(Site site, uint32_t index, uint32_t cb, Packer::Target target) {
  check_started(site, "pack_tile");
  if (!packer_holds_)
    fault(site, "packs out of Dst's protocol; call tile_regs_commit and tile_regs_wait first");
  Section& held = section(releases_);
  Tile& source = tile(site, releases_, index);
  if (!(held.written >> index & 1)) source = {};
  held.packed |= 1u << index;
  CircularBuffer& destination = find_circular_buffer(owner, site, cb);
  if (reduction.kind == Mode::none) [[likely]]
    return packer.pack(site, source, destination, target);

  if (!held.reduced) {
    fault(site, "packs while %s still masks the packer's output; call reduce_uninit first",
          Spelling(reduction).init);
  }
  Tile masked = {};
  for (uint32_t i = 0; i < (reduction.dimension == ReduceDim::REDUCE_SCALAR ? 1 : tile_side); ++i) {
    const uint32_t kept =
        reduction.dimension == ReduceDim::REDUCE_ROW ? Tile::index(i, 0) : Tile::index(0, i);
    masked.words[kept] = source.words[kept];
  }
  packer.pack(site, masked, destination, target);
}

// Kernels name buffers here that they never use, such as a default of 16, so a missing one is no fault yet.
void reconfigure(Site site, Port port, uint32_t cb) {
  ComputeUnit* self = unit_on(port == Port::packer ? pack_thread : unpack_thread, site);
  if (!self) return;
  const CircularBuffer* found = cb < max_circular_buffers ? self->owner.core.circular_buffers[cb] : nullptr;
  format_at(*self, port) = found ? found->format : DataFormat::Invalid;
  self->spend(cost::call);
}

void reconfigure_if_different(Site site, Port port, uint32_t old_cb, uint32_t new_cb) {
  const auto& buffers = enter(site).core.circular_buffers;
  const bool known = std::max(old_cb, new_cb) < max_circular_buffers && buffers[old_cb] && buffers[new_cb];
  if (!known || buffers[old_cb]->format != buffers[new_cb]->format) reconfigure(site, port, new_cb);
}

void start_compute(Site site, uint32_t source_a, uint32_t source_b, uint32_t output) {
  reconfigure(site, Port::source_a, source_a);
  reconfigure(site, Port::source_b, source_b);
  reconfigure(site, Port::packer, output);
  running().compute_started = true;
  for (Mode::Kind kind : {Mode::tilize, Mode::untilize}) uninit(site, kind);
  if (ComputeUnit* self = unit_on(pack_thread, site)) self->reduction = {};
}

bool compute_started() { return running().compute_started; }

void init(Site site, Mode mode, ModeOptions options) {
  if (ComputeUnit* self = unit_on(pack_thread, site); self && mode.kind == Mode::reduce)
    self->reduction = mode;
  const SharedCall call(site, "an init");
  if (!call) return;
  ComputeUnit& self = call.unit();
  const Mode::Kind last = self.mode.kind;
  if ((last == Mode::tilize || last == Mode::untilize) && mode.kind != last) {
    fault(site, "calls %s while the unpacker is still set up for %s; call %stilize_uninit first",
          Spelling(mode).init, Spelling(self.mode).call, last == Mode::untilize ? "un" : "");
  }
  self.mode = mode;
  self.mode_options = options;
  self.spend(cost::init);
}

void uninit(Site site, Mode::Kind kind) {
  if (ComputeUnit* self = unit_on(unpack_thread, site); self && self->mode.kind == kind) self->mode = {};
  if (ComputeUnit* self = unit_on(pack_thread, site); self && kind == Mode::reduce) self->reduction = {};
}

void step_dst(Site site, DstStep step) {
  ComputeUnit* self = unit_on(step <= DstStep::commit ? math_thread : pack_thread, site);
  if (!self) return;
  if (!self->split) return self->step(site, step);
  sim::Channel& dst = self->split->dst;
  if (step == DstStep::acquire) dst.reserve(1, site);
  if (step == DstStep::wait) dst.wait(1, site);
  self->step(site, step);
  if (step == DstStep::commit) dst.push(1);
  if (step == DstStep::release) dst.pop(1);
}

void copy(Site site, Mode mode, TileAt source, uint32_t dst) {
  const SharedCall call(site, "a copy to Dst");
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, mode);
  Tile& into = self.overwrite_dst(site, dst);
  self.load(site, source, mode.broadcast == BroadcastType::NONE ? Port::source_a : Port::source_b, true,
            into);
  if (mode.broadcast != BroadcastType::NONE) broadcast(into, mode.broadcast, 0);
  transpose(into, self.mode_options.swap_faces, self.mode_options.transpose_faces);
  spend_on_tile(self, source.cb, 1);
}

void eltwise(Site site, Mode mode, TileAt first, TileAt second, uint32_t dst, uint32_t broadcast_row) {
  using enum EltwiseBinaryReuseDestType;
  const SharedCall call(site, "an elementwise operation");
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, mode);
  const bool multiplies = mode.operation == EltwiseBinaryType::ELWMUL;
  if (mode.operation == EltwiseBinaryType::ELWDIV || mode.operation == EltwiseBinaryType::ELWLESS) {
    fault(site, "calls %s, but the matrix unit only adds, subtracts and multiplies", Spelling(mode).call);
  }
  if (broadcast_row >= tile_side)
    fault(site, "broadcasts row %u, which is out of range: a tile has 32", broadcast_row);

  Tile a, b;
  mode.reuse == DEST_TO_SRCA ? void(a = self.read_dst(site, dst))
                             : load_floats(self, site, first, Port::source_a, a);
  mode.reuse == DEST_TO_SRCB ? void(b = self.read_dst(site, dst))
                             : load_floats(self, site, second, Port::source_b, b);
  broadcast(b, mode.broadcast, broadcast_row);

  // A product always adds to what Dst holds.
  const bool accumulates = mode.reuse == NONE && (multiplies || self.mode_options.accumulate);
  Tile& into = accumulates ? self.update_dst(site, dst) : self.overwrite_dst(site, dst);
  if (multiplies) {
    if (!accumulates) into = {};
    multiply(a, b, self.precision, into);
  } else {
    add(a, b, mode.operation == EltwiseBinaryType::ELWSUB, accumulates, self.precision, into);
  }
  spend_on_tile(self, first.cb, multiplies ? self.precision.phases : 1);
}

void matmul(Site site, TileAt left, TileAt right, uint32_t dst) {
  const SharedCall call(site, "a matmul");
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, {Mode::matmul});
  Tile a, b;
  load_floats(self, site, left, Port::source_b, b);
  load_floats(self, site, right, Port::source_a, a);
  transpose(a, self.mode_options.swap_faces, self.mode_options.transpose_faces);
  multiply_matrices(b, a, self.precision, self.update_dst(site, dst));
  spend_on_tile(self, left.cb, self.precision.phases);
}

void reduce(Site site, Mode mode, TileAt source, TileAt scaler, uint32_t dst) {
  const SharedCall call(site, "a reduction");
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, mode);
  // Releases differ on which register takes the scaler of a row sum, so a kernel may be set up for either.
  const bool swapped = mode.pool == PoolType::SUM && mode.dimension == ReduceDim::REDUCE_ROW &&
                       self.source_formats[0] != find_circular_buffer(self.owner, site, source.cb).format;
  Tile values, factors;
  load_floats(self, site, source, swapped ? Port::source_b : Port::source_a, values);
  load_floats(self, site, scaler, swapped ? Port::source_a : Port::source_b, factors);
  const bool first = !self.is_written(dst);
  Tile& into = self.update_dst(site, dst);
  if (mode.pool == PoolType::MAX) {
    reduce_max(values, factors, mode.dimension, first, into);
  } else {
    reduce_sum(values, factors, mode.dimension, self.source_formats[0], self.precision, into);
  }
  self.mark_reduced();
  spend_on_tile(self, source.cb, self.precision.phases);
}

void transpose_dst(Site site, uint32_t dst) {
  ComputeUnit* self = unit_on(math_thread, site);
  if (!self) return;
  transpose(self->update_dst(site, dst), true, true);
  self->spend(4 * cost::matrix_phase);
}

void tilize(Site site, TileAt source, uint32_t tiles, TileAt destination) {
  const SharedCall call(site, "tilize_block", all_threads);
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, {Mode::tilize});
  const std::byte* rows = self.source_bytes(site, source, Port::source_a, tiles);
  const DataFormat format = self.source_formats[0];
  const uint32_t element = tile_bytes(format) / tile_elements;
  for (uint32_t index = 0; index < tiles; ++index) {
    std::byte faces[sizeof(Tile)];
    for (uint32_t row = 0; row < tile_side; ++row) {
      for (uint32_t column : {0u, face_side}) {
        copy_face_row(faces + Tile::index(row, column) * element,
                      rows + ((row * tiles + index) * tile_side + column) * element, element);
      }
    }
    self.step(site, DstStep::acquire);
    unpack(faces, format, self.kept_bits(source.cb, true), self.overwrite_dst(site, 0));
    spend_on_tile(self, source.cb, 1);
    for (DstStep step : {DstStep::commit, DstStep::wait}) self.step(site, step);
    self.pack_dst(site, 0, destination.cb, {Packer::Target::page, destination.index + index});
    self.step(site, DstStep::release);
  }
}

void untilize(Site site, uint32_t source, uint32_t tiles, uint32_t destination) {
  const SharedCall call(site, "untilize_block", all_threads);
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, {Mode::untilize});
  for (uint32_t index = 0; index < tiles; ++index) {
    self.step(site, DstStep::acquire);
    self.load(site, {source, index}, Port::source_a, false, self.overwrite_dst(site, 0));
    spend_on_tile(self, source, 1);
    for (DstStep step : {DstStep::commit, DstStep::wait}) self.step(site, step);
    self.pack_dst(
        site, 0, destination,
        {.kind = Packer::Target::rows, .offset = index * tile_side, .row_stride = tiles * tile_side});
    self.step(site, DstStep::release);
  }
}

void pack(Site site, uint32_t dst, uint32_t cb) {
  if (ComputeUnit* self = unit_on(pack_thread, site)) self->pack_dst(site, dst, cb, {Packer::Target::next});
}

void pack_at(Site site, uint32_t dst, TileAt destination) {
  if (ComputeUnit* self = unit_on(pack_thread, site))
    self->pack_dst(site, dst, destination.cb, {Packer::Target::page, destination.index});
}

void pack_rows(Site site, RowBlock block, uint32_t cb) {
  ComputeUnit* self = unit_on(pack_thread, site);
  if (!self) return;
  const uint32_t stride = block.full_columns * tile_side;
  for (uint32_t row = 0; row < block.rows; ++row) {
    for (uint32_t column = 0; column < block.columns; ++column) {
      const uint32_t offset = (row * stride + block.block_index * block.columns + column) * tile_side;
      self->pack_dst(site, block.first_dst + row * block.columns + column, cb,
                     {.kind = Packer::Target::rows, .offset = offset, .row_stride = stride});
    }
  }
}

void set_pack_accumulation(Site site, bool enabled) {
  if (ComputeUnit* self = unit_on(pack_thread, site)) self->packer.accumulates = enabled;
}

void set_pack_relu(Site site, ReluType type, uint32_t threshold) {
  ComputeUnit* self = unit_on(pack_thread, site);
  if (!self) return;
  self->packer.relu = type;
  self->packer.relu_threshold = threshold;
}

}  // namespace anytile::tensix
