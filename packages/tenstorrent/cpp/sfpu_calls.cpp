// A compute kernel's SFPU calls: their inits, their operands in Dst, and their cost.
#include <algorithm>
#include <cstring>

#include "compute.hpp"

namespace anytile::tensix {
namespace {

// The routine whose constants an operation needs in the SFPU's registers. `identity` stands for none.
Sfpu constants_of(Sfpu operation) {
  using enum Sfpu;
  switch (operation) {
      // clang-format off
    case recip: case div: case rdiv: case sigmoid: case silu: case softsign: case erf: case erfc: case addcdiv:
      return recip;
    case floor_div_int: case trunc_div_int: case remainder_int: case fmod_int:
      return floor_div_int;
    case sqrt: case rsqrt:
      return sqrt;
    case log: case log_with_base:
      return log;
    case exp: case exp_approx: case exp2: case expm1: case log1p: case tanh: case gelu_approx: case cbrt:
    case sin: case cos: case tan:
      return operation;
      // clang-format on
    default:
      return identity;
  }
}

// Whether it takes a polynomial or Newton's method, and not a few instructions.
bool is_iterative(Sfpu operation) {
  using enum Sfpu;
  switch (operation) {
      // clang-format off
    case exp_approx: case gelu_approx:
      return false;
    case gelu: case gelu_tanh: case asin: case acos: case atan: case sinh: case cosh: case asinh: case acosh:
    case atanh: case elu: case selu: case celu: case softplus: case tanh_derivative: case gelu_derivative:
    case mish: case tanhshrink: case power: case atan2: case rpow: case xlogy: case logaddexp: case logaddexp2:
    case fmod: case remainder:
      return true;
      // clang-format on
    default:
      return constants_of(operation) != identity;
  }
}

// A bit for each of a tile's 32 vectors that a call reaches.
uint32_t vectors_of(const SfpuCall& call) {
  using enum VectorMode;
  const uint32_t run = call.vectors < 32 ? (1u << call.vectors) - 1 : ~0u;
  const bool across = call.faces == RC || call.faces == R, down = call.faces == RC || call.faces == C;
  return run | (across ? run << 8 : 0) | (down ? run << 16 : 0) | (across && down ? run << 24 : 0);
}

Garbage garbage_of(Sfpu operation, const Tile& a, const Tile& b, const Tile& c) {
  if (operation == Sfpu::fill) return {};
  // Kernels get rid of padding by choosing something else in its place.
  if (operation == Sfpu::where) return a.garbage;
  if (operation == Sfpu::mask || operation == Sfpu::mask_posinf) return b.garbage;
  return a.garbage | b.garbage | c.garbage;
}

}  // namespace

void give_sfpu_to_packer(bool gives) { running().sfpu_thread = gives ? pack_thread : math_thread; }

void init_sfpu(Site site, const char* caller, Sfpu operation, uint32_t scale) {
  ComputeUnit* self = unit_on(running().sfpu_thread, site);
  if (!self) return;
  self->sfpu_ready = true;
  self->spend(cost::init);
  if (constants_of(operation) == Sfpu::identity) return;
  self->sfpu_constants = constants_of(operation);
  self->sfpu_loader = caller;
  self->sfpu_scale = scale;
}

void sfpu(Site site, const SfpuCall& given) {
  ComputeUnit* self = unit_on(running().sfpu_thread, site);
  if (!self) return;
  self->check_started(site, given.caller);
  const Sfpu constants = constants_of(given.operation);
  if (constants != Sfpu::identity && self->sfpu_loader && constants != self->sfpu_constants) {
    fault(site,
          "calls %s without its init: the SFPU holds the constants of %s; call %s_init first, with the same "
          "template arguments",
          given.caller, self->sfpu_loader, given.caller);
  }
  if (constants == Sfpu::identity ? !self->sfpu_ready : !self->sfpu_loader) {
    const bool scalar = std::strstr(given.caller, "_unary_tile");
    fault(site, "calls %s without its init; call %s_init first", given.caller,
          scalar ? "binop_with_scalar_tile" : given.caller);
  }

  SfpuCall call = given;
  if (call.operation == Sfpu::exp_approx) call.parameters[0] = self->sfpu_scale;
  static constexpr Tile blank = {};
  const auto operand = [&](uint32_t index) -> const Tile& {
    return index == SfpuCall::unused ? blank : self->read_dst(site, index);
  };
  const Tile &a = operand(call.a), *b = &operand(call.b), *c = &operand(call.c);
  Tile second, third;
  if (call.broadcast != BroadcastType::NONE) {
    broadcast(second = *b, call.broadcast, 0);
    b = &second;
    if (call.c != SfpuCall::unused) broadcast(third = *c, call.broadcast, 0), c = &third;
  } else if (call.b == SfpuCall::unused && call.parameters[0] != 0 && call.operation != Sfpu::exp &&
             call.operation != Sfpu::typecast) {
    std::ranges::fill(second.words, call.parameters[0]);
    b = &second;
  }

  const Garbage garbage = garbage_of(call.operation, a, *b, *c);
  const uint32_t vectors = vectors_of(call);
  if (vectors == ~0u) [[likely]] {
    Tile& into = self->overwrite_dst(site, call.out);
    apply_sfpu(call, self->options.fp32_dst, a, *b, *c, into);
    into.garbage = garbage;
  } else {
    Tile result;
    apply_sfpu(call, self->options.fp32_dst, a, *b, *c, result);
    Tile& into = self->update_dst(site, call.out);
    if (!garbage.whole().rows) into.garbage = {};
    for (uint32_t word = 0; word < tile_elements; ++word) {
      if (vectors >> (word / (2 * lane_count) * 2 + word % 2) & 1) into.words[word] = result.words[word];
    }
  }
  self->calculate((is_iterative(call.operation) ? cost::iterative_sfpu : cost::simple_sfpu) *
                  std::popcount(vectors) / 32);
}

void sfpu_cumsum(Site site, uint32_t dst, bool first) {
  ComputeUnit* self = unit_on(running().sfpu_thread, site);
  if (!self) return;
  if (!self->sfpu_ready) fault(site, "calls cumsum_tile without its init; call cumsum_tile_init first");
  if (first) std::ranges::fill(self->running_sums, 0);
  sum_down(self->options.fp32_dst, self->running_sums, self->update_dst(site, dst));
  self->calculate(cost::simple_sfpu);
}

void sfpu_reduce(Site site, PoolType pool, ReduceDim dimension, DataFormat format, uint32_t dst,
                 uint32_t columns, uint32_t rows) {
  ComputeUnit* self = unit_on(running().sfpu_thread, site);
  if (!self) return;
  if (!self->sfpu_ready) fault(site, "calls sfpu_reduce without its init; call sfpu_reduce_init first");
  if (columns == 0 || (dimension == ReduceDim::REDUCE_COL && columns * rows != 1)) {
    fault(site, "calls sfpu_reduce on %u by %u tiles, but columns are reduced one tile at a time", rows,
          columns);
  }
  for (uint32_t first = dst; first < dst + rows * columns; first += columns) {
    for (uint32_t index = first; index < first + columns; ++index) self->update_dst(site, index);
    reduce_on_sfpu(pool, dimension, format, self->options.fp32_dst, &self->update_dst(site, first), columns);
    self->mark_reduced();
    self->calculate(columns * 2 * cost::simple_sfpu);
  }
}

}  // namespace anytile::tensix
