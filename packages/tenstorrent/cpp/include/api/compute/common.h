// Metalium's compute calls for set-up, Dst and the packer.
//
// `fp32` parameters repeat the kernel's configuration, which the simulator already has. It also knows which
// of the three threads each call acts on.
#pragma once

#include "anytile/tensix/kernel.hpp"
#include "api/dataflow/circular_buffer.h"

#ifdef TRISC_UNPACK
#define UNPACK(...) __VA_ARGS__
#else
#define UNPACK(...)
#endif
#ifdef TRISC_MATH
#define MATH(...) __VA_ARGS__
#else
#define MATH(...)
#endif
#ifdef TRISC_PACK
#define PACK(...) __VA_ARGS__
#else
#define PACK(...)
#endif

namespace ckernel {

using tensix::BroadcastType;
using tensix::EltwiseBinaryReuseDestType;
using tensix::EltwiseBinaryType;
using tensix::ReluType;
using tensix::VectorMode;

enum class SrcOrder : uint8_t { Regular, Reverse };
enum class DstSync : uint8_t { SyncHalf, SyncFull };
enum class DstRoundingMode : uint8_t { Default, NearestEven };
enum class MathFidelity : uint8_t { LoFi = 0, HiFi2 = 2, HiFi3 = 3, HiFi4 = 4 };

}  // namespace ckernel

using namespace ckernel;

inline constexpr bool DST_ACCUM_MODE = ANYTILE_FP32_DST;
inline constexpr bool APPROX = ANYTILE_APPROX;
inline constexpr MathFidelity MATH_FIDELITY = MathFidelity::ANYTILE_FIDELITY;
#define DST_SYNC_MODE (ANYTILE_DST_FULL_SYNC ? ::ckernel::DstSync::SyncFull : ::ckernel::DstSync::SyncHalf)

namespace ckernel {

enum class DstTileShape { Tile32x32, Tile32x16, Tile16x16 };

template <DstSync sync, bool fp32, DstTileShape shape>
constexpr uint32_t get_dest_max_tiles() {
  return (sync == DstSync::SyncFull ? 16 : 8) >> fp32 << static_cast<int>(shape);
}

template <SrcOrder order = SrcOrder::Regular>
void compute_kernel_hw_startup(uint32_t cb0, uint32_t cb1, uint32_t out, SourceLine at = {}) {
  constexpr bool regular = order == SrcOrder::Regular;
  tensix::start_compute(at, regular ? cb0 : cb1, regular ? cb1 : cb0, out);
}
inline void compute_kernel_hw_startup(uint32_t cb, uint32_t out, SourceLine at = {}) {
  tensix::start_compute(at, cb, cb, out);
}

inline void tile_regs_acquire(SourceLine at = {}) { tensix::step_dst(at, tensix::DstStep::acquire); }
inline void tile_regs_wait(SourceLine at = {}) { tensix::step_dst(at, tensix::DstStep::wait); }
template <bool fp32 = false>
void tile_regs_commit(SourceLine at = {}) {
  tensix::step_dst(at, tensix::DstStep::commit);
}
template <bool fp32 = false>
void tile_regs_release(SourceLine at = {}) {
  tensix::step_dst(at, tensix::DstStep::release);
}

// ---- Data formats. Older releases had flags as template arguments.

template <bool... flags>
void reconfig_data_format_srca(uint32_t cb, SourceLine at = {}) {
  tensix::reconfigure(at, tensix::Port::source_a, cb);
}
template <bool... flags>
void reconfig_data_format_srca(uint32_t old_cb, uint32_t cb, SourceLine at = {}) {
  tensix::reconfigure_if_different(at, tensix::Port::source_a, old_cb, cb);
}
template <bool... flags>
void reconfig_data_format_srcb(uint32_t cb, SourceLine at = {}) {
  tensix::reconfigure(at, tensix::Port::source_b, cb);
}
template <bool... flags>
void reconfig_data_format_srcb(uint32_t old_cb, uint32_t cb, SourceLine at = {}) {
  tensix::reconfigure_if_different(at, tensix::Port::source_b, old_cb, cb);
}
template <SrcOrder order = SrcOrder::Regular>
void reconfig_data_format(uint32_t cb0, uint32_t cb1, SourceLine at = {}) {
  reconfig_data_format_srca(order == SrcOrder::Regular ? cb0 : cb1, at);
  reconfig_data_format_srcb(order == SrcOrder::Regular ? cb1 : cb0, at);
}
template <SrcOrder order = SrcOrder::Regular>
void reconfig_data_format(uint32_t old0, uint32_t cb0, uint32_t old1, uint32_t cb1, SourceLine at = {}) {
  constexpr bool regular = order == SrcOrder::Regular;
  reconfig_data_format_srca(regular ? old0 : old1, regular ? cb0 : cb1, at);
  reconfig_data_format_srcb(regular ? old1 : old0, regular ? cb1 : cb0, at);
}
template <bool... flags>
void pack_reconfig_data_format(uint32_t cb, SourceLine at = {}) {
  tensix::reconfigure(at, tensix::Port::packer, cb);
}
template <bool... flags>
void pack_reconfig_data_format(uint32_t old_cb, uint32_t cb, SourceLine at = {}) {
  tensix::reconfigure_if_different(at, tensix::Port::packer, old_cb, cb);
}

// The simulator takes a tile's shape from its buffer, so a full reconfiguration is that of the format.
#define reconfig_full_operand reconfig_data_format
#define reconfig_full_operand_srca reconfig_data_format_srca
#define reconfig_full_operand_srcb reconfig_data_format_srcb

// ---- The packer

inline void pack_init(uint32_t, CallLine at = {}) { tensix::set_pack_width(at, 1); }

// These order the chip's threads in ways that the simulator does not need.
inline void dummy_pack(uint32_t) {}
inline void dummy_unpack(uint32_t) {}

template <bool out_of_order = false, bool fp32 = false>
void pack_tile(uint32_t dst, uint32_t cb, uint32_t index = 0, SourceLine at = {}) {
  out_of_order ? tensix::pack_at(at, dst, {cb, index}) : tensix::pack(at, dst, cb);
}
template <bool fp32 = false>
void pack_block(uint32_t dst, uint32_t cb, uint32_t tiles, SourceLine at = {}) {
  for (uint32_t tile = 0; tile < tiles; ++tile) tensix::pack(at, dst + tile, cb);
}
inline void pack_reconfig_l1_acc(uint32_t enabled, SourceLine at = {}) {
  tensix::set_pack_accumulation(at, enabled);
}

struct ReluConfig {
  ReluType mode;
  uint32_t threshold;

  constexpr ReluConfig(ReluType type, uint32_t bits = 0) : mode(type), threshold(bits) {}
  static constexpr ReluConfig none() { return ReluType::NO_RELU; }
  static constexpr ReluConfig zero() { return ReluType::ZERO_RELU; }
  static constexpr ReluConfig min_threshold(uint32_t bits) { return {ReluType::MIN_THRESHOLD_RELU, bits}; }
  static constexpr ReluConfig max_threshold(uint32_t bits) { return {ReluType::MAX_THRESHOLD_RELU, bits}; }
};

inline void pack_relu_config(const ReluConfig& config, SourceLine at = {}) {
  tensix::set_pack_relu(at, config.mode, config.threshold);
}

inline uint32_t get_tile_address(uint32_t cb, uint32_t tile, SourceLine at = {}) {
  return CircularBuffer(cb).get_tile_address(tile, at);
}
inline uint32_t read_tile_value(uint32_t cb, uint32_t tile, uint32_t word, SourceLine at = {}) {
  return CircularBuffer(cb).read_tile_value(tile, word, at);
}

}  // namespace ckernel
