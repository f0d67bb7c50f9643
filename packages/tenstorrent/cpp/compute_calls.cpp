// A compute kernel's calls: each is checked against what the unit was set up for, then carried out.
#include <algorithm>

#include "compute.hpp"

namespace anytile::tensix {
namespace {

DataFormat& format_at(ComputeUnit& self, Port port) {
  return port == Port::packer ? self.packer.format : self.source_formats[static_cast<int>(port)];
}

void require_floats(ComputeUnit& self, Site site, uint32_t cb) {
  const DataFormat format = find_circular_buffer(self.owner, site, cb).tile.format;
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

// One tile out of rows that are `tiles` wide.
void gather_tile(const ComputeUnit& self, Site site, TileAt source, ComputeUnit::Source rows, uint32_t tiles,
                 bool to_dst, Tile& into) {
  const TileLayout layout = self.layout_of(source.cb);
  const TileShape shape = layout.shape;
  const uint32_t element = row_element_bytes(site, source.cb, layout.format);
  std::byte faces[sizeof(Tile::words)];
  for (uint32_t row = 0; row < shape.rows; ++row) {
    for (uint32_t column = 0; column < shape.columns; column += face_side) {
      copy_face_row(faces + shape.index(row, column) * element,
                    rows.bytes + ((row * tiles + source.index) * shape.columns + column) * element, element);
    }
  }
  unpack_tile(faces, layout, self.kept_bits(source.cb, to_dst), into);
  into.garbage = rows.garbage.whole();
}

void reduce_into(ComputeUnit& self, Site site, Mode mode, uint32_t cb, Tile& values, const Tile& factors,
                 uint32_t dst) {
  const bool first = !self.is_written(dst);
  Tile& into = self.update_dst(site, dst);
  if (mode.pool == PoolType::MAX) {
    fill_outside(self.layout_of(cb).shape, sign_bit | exponent_bits, values);
    reduce_max(values, factors, mode.dimension, first, into);
  } else {
    reduce_sum(values, factors, mode.dimension, self.source_formats[0], self.precision, into);
  }
  into.garbage = into.garbage | values.garbage.whole() | factors.garbage.whole();
  self.mark_reduced();
  const int phases = mode.pool == PoolType::MAX ? 1 : self.precision.phases;
  self.calculate(phases * cost::reduction_phase, self.unpacking(cb));
}

}  // namespace

void unsimulated(const char* call) {
  fault(sim::current->site, "goes on to call %s, which the simulator does not have; use runtime='vendor'",
        call);
}

// Kernels name buffers here that they never use, such as a default of 16, so a missing one is no fault yet.
void reconfigure(Site site, Port port, uint32_t cb) {
  ComputeUnit* self = unit_on(port == Port::packer ? pack_thread : unpack_thread, site);
  if (!self) return;
  const CircularBuffer* found = cb < max_circular_buffers ? self->owner.core.circular_buffers[cb] : nullptr;
  format_at(*self, port) = found ? found->tile.format : DataFormat::Invalid;
  self->spend(cost::call);
}

void reconfigure_if_different(Site site, Port port, uint32_t old_cb, uint32_t new_cb) {
  const auto& buffers = enter(site).core.circular_buffers;
  const bool known = std::max(old_cb, new_cb) < max_circular_buffers && buffers[old_cb] && buffers[new_cb];
  if (!known || buffers[old_cb]->tile.format != buffers[new_cb]->tile.format) reconfigure(site, port, new_cb);
}

void start_compute(Site site, uint32_t source_a, uint32_t source_b, uint32_t output) {
  reconfigure(site, Port::source_a, source_a);
  reconfigure(site, Port::source_b, source_b);
  reconfigure(site, Port::packer, output);
  running().compute_started = true;
  for (Mode::Kind kind : {Mode::tilize, Mode::untilize}) uninit(site, kind);
  if (ComputeUnit* self = unit_on(pack_thread, site)) self->reduction = {};
  set_pack_width(site, 1);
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

void init_math(Site site, Mode mode, ModeOptions options) {
  init(site, mode, options);
  if (ComputeUnit* self = unit_on(math_thread, site)) {
    self->mode = mode;
    self->mode_options = options;
  }
}

void mask_packer(Site site, Mode reduction) {
  if (ComputeUnit* self = unit_on(pack_thread, site)) self->reduction = reduction;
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
  self.spend(self.unpacking(source.cb));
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
  if (self.mode_options.compensated) {
    Tile& start = self.overwrite_dst(site, dst);
    for (uint32_t row = 0; row < tile_side; ++row) start.at(row, 0) = b.at(row, face_side);
    broadcast(start, BroadcastType::COL, 0);
  }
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
  into.garbage = into.garbage | a.garbage | b.garbage;
  self.calculate((multiplies ? self.precision.phases : 1) * cost::elementwise_phase,
                 (mode.reuse == DEST_TO_SRCA ? 0 : self.unpacking(first.cb)) +
                     (mode.reuse == DEST_TO_SRCB ? 0 : self.unpacking(second.cb)));
}

void matmul(Site site, TileAt left, TileAt right, uint32_t dst, uint32_t reuses) {
  const SharedCall call(site, "a matmul");
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, {Mode::matmul});
  Tile a, b;
  load_floats(self, site, left, Port::source_b, b);
  load_floats(self, site, right, Port::source_a, a);
  transpose(a, self.mode_options.swap_faces, self.mode_options.transpose_faces);
  Precision precision = self.precision;
  if (self.mode_options.phases) precision.phases = self.mode_options.phases;
  Tile& into = self.update_dst(site, dst);
  multiply_matrices(b, a, precision, into);
  into.garbage = into.garbage | a.garbage.whole() | b.garbage.whole();
  const auto [kept, streamed] = std::minmax({self.unpacking(left.cb), self.unpacking(right.cb)});
  self.calculate(precision.phases * cost::matrix_phase, streamed + kept / reuses);
}

void reduce(Site site, Mode mode, TileAt source, TileAt scaler, uint32_t dst) {
  const SharedCall call(site, "a reduction");
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, mode);
  // Releases differ on which register takes the scaler of a row sum, so a kernel may be set up for either.
  const bool swapped =
      mode.pool == PoolType::SUM && mode.dimension == ReduceDim::REDUCE_ROW &&
      self.source_formats[0] != find_circular_buffer(self.owner, site, source.cb).tile.format;
  Tile values, factors;
  load_floats(self, site, source, swapped ? Port::source_b : Port::source_a, values);
  load_floats(self, site, scaler, swapped ? Port::source_a : Port::source_b, factors);
  reduce_into(self, site, mode, source.cb, values, factors, dst);
}

void reduce_untilized(Site site, Mode mode, TileAt source, uint32_t tiles, TileAt scaler, uint32_t dst) {
  const SharedCall call(site, "a reduction of rows");
  if (!call) return;
  ComputeUnit& self = call.unit();
  self.expect_mode(site, mode);
  if (source.index >= tiles) fault(site, "reduces more tiles than unpack_tilizeA_B_block has unpacked");
  require_floats(self, site, source.cb);
  Tile values, factors;
  const auto rows = self.find_source(site, {source.cb, 0}, Port::source_a, tiles);
  gather_tile(self, site, source, rows, tiles, false, values);
  load_floats(self, site, scaler, Port::source_b, factors);
  // The unpacker loads the scaler's first face again for each of the source's.
  for (uint32_t face = 1; face < 4; ++face)
    std::copy_n(factors.words, face_elements, factors.words + face * face_elements);
  reduce_into(self, site, mode, source.cb, values, factors, dst);
}

void max_of_rows(Site site, TileAt first, uint32_t tiles, uint32_t scaler, uint32_t dst) {
  if (const SharedCall call(site, "reduce_block_max_row"); call && call.unit().is_written(dst))
    transpose(call.unit().update_dst(site, dst), false, true);
  for (uint32_t step = 0; step < tiles; ++step) {
    reduce(site, {.kind = Mode::reduce, .pool = PoolType::MAX}, {first.cb, first.index + step}, {scaler, 0},
           dst);
  }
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
  const auto rows = self.find_source(site, source, Port::source_a, tiles);
  for (uint32_t index = 0; index < tiles; ++index) {
    self.step(site, DstStep::acquire);
    gather_tile(self, site, {source.cb, index}, rows, tiles, true, self.overwrite_dst(site, 0));
    self.spend(self.unpacking(source.cb));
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
    self.spend(self.unpacking(source));
    for (DstStep step : {DstStep::commit, DstStep::wait}) self.step(site, step);
    self.pack_dst(site, 0, destination, {.kind = Packer::Target::rows, .column = index, .columns = tiles});
    self.step(site, DstStep::release);
  }
}

void pack(Site site, uint32_t dst, uint32_t cb) {
  ComputeUnit* self = unit_on(pack_thread, site);
  for (uint32_t step = 0; self && step < self->packer.width; ++step)
    self->pack_dst(site, dst + step, cb, {Packer::Target::next});
}

void pack_at(Site site, uint32_t dst, TileAt destination) {
  ComputeUnit* self = unit_on(pack_thread, site);
  for (uint32_t step = 0; self && step < self->packer.width; ++step)
    self->pack_dst(site, dst + step, destination.cb, {Packer::Target::page, destination.index + step});
}

void pack_rows(Site site, RowBlock block, uint32_t cb) {
  ComputeUnit* self = unit_on(pack_thread, site);
  if (!self) return;
  for (uint32_t row = 0; row < block.rows; ++row) {
    for (uint32_t column = 0; column < block.columns; ++column) {
      self->pack_dst(site, block.first_dst + row * block.columns + column, cb,
                     {.kind = Packer::Target::rows,
                      .row = row,
                      .column = block.block_index * block.columns + column,
                      .columns = block.full_columns});
    }
  }
}

void set_pack_width(Site site, uint32_t tiles) {
  if (ComputeUnit* self = unit_on(pack_thread, site)) self->packer.width = tiles;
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
