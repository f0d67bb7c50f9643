// How a kernel runs an SFPI function of its own: once for each face of a tile in Dst.
#pragma once

#include "api/compute/common.h"
#include "sfpi.h"

namespace anytile::tensix {

struct FacesOf : SourceLine {
  VectorMode mode;

  FacesOf(VectorMode given, SourceLine at = {}) : SourceLine(at), mode(given) {}
  FacesOf(int given, SourceLine at = {}) : FacesOf(static_cast<VectorMode>(given), at) {}

  void run(uint32_t tile, auto&& function, auto&&... arguments) const {
    begin_sfpi(*this);
    const uint32_t faces = mode == VectorMode::RC  ? 0b1111
                           : mode == VectorMode::R ? 0b11
                           : mode == VectorMode::C ? 0b101
                                                   : 1;
    for (uint32_t face = 0; face < 4; ++face) {
      ::sfpi::impl_::first_vector = (tile * tile_elements + face * face_elements) / lane_count;
      if (faces >> face & 1) function(arguments...);
    }
    ::sfpi::impl_::first_vector = 0;
  }
};

}  // namespace anytile::tensix

namespace ckernel {

struct p_setrwc {
  static constexpr uint32_t CLR_NONE = 0, SET_D = 4, CR_D = 4;
};

// A function may also be run by hand, from the top of Dst, with SETRWC to step from face to face.
inline uint32_t anytile_marked_vector = 0;

namespace math {
inline void set_addr_mod_base(SourceLine at = {}) {
  tensix::begin_sfpi(at);
  ::sfpi::impl_::first_vector = anytile_marked_vector = 0;
}
inline void clear_addr_mod_base() {}
}  // namespace math

inline void TTI_SETRWC(uint32_t clears, uint32_t from, uint32_t rows, uint32_t, uint32_t, uint32_t sets) {
  if (clears != p_setrwc::CLR_NONE || sets != p_setrwc::SET_D || from & ~p_setrwc::CR_D)
    tensix::unsimulated("TTI_SETRWC for another counter than Dst's");
  ::sfpi::impl_::first_vector = anytile_marked_vector = (from ? anytile_marked_vector : 0) + rows / 2;
}

enum class SfpuType { unused, exponential, reciprocal };

template <SfpuType, auto...>
void llk_math_eltwise_unary_sfpu_init(SourceLine at = {}) {
  tensix::init_sfpu(at, __func__, tensix::Sfpu::identity);
}

}  // namespace ckernel

template <bool... older_flags>
void _llk_math_eltwise_unary_sfpu_params_(auto&& function, uint32_t dst,
                                          tensix::FacesOf faces = VectorMode::RC, auto&&... arguments) {
  faces.run(dst, function, arguments...);
}
template <bool... older_flags>
void _llk_math_eltwise_binary_sfpu_params_(auto&& function, uint32_t a, uint32_t b, uint32_t out,
                                           tensix::FacesOf faces = VectorMode::RC, auto&&... arguments) {
  faces.run(0, function, a, b, out, arguments...);
}
template <bool... older_flags>
void _llk_math_eltwise_ternary_sfpu_params_(auto&& function, uint32_t a, uint32_t b, uint32_t c, uint32_t out,
                                            tensix::FacesOf faces = VectorMode::RC, auto&&... arguments) {
  faces.run(0, function, a, b, c, out, arguments...);
}

#define SFPU_UNARY_CALL_NO_TEMPLATE_ARGS(sync, fp32, function, ...) \
  _llk_math_eltwise_unary_sfpu_params_(::ckernel::sfpu::function, __VA_ARGS__)
#define SFPU_BINARY_CALL_NO_TEMPLATE_ARGS(sync, fp32, function, ...) \
  _llk_math_eltwise_binary_sfpu_params_(::ckernel::sfpu::function, __VA_ARGS__)
#define ANYTILE_UNWRAP(...) __VA_ARGS__
#define SFPU_UNARY_INIT(type) llk_math_eltwise_unary_sfpu_init<SfpuType::unused>()
#define SFPU_UNARY_INIT_FN(type, function, arguments) \
  (SFPU_UNARY_INIT(type), function<ANYTILE_UNWRAP arguments>())
#define SFPU_UNARY_CALL(sync, fp32, function, arguments, ...) \
  _llk_math_eltwise_unary_sfpu_params_(::ckernel::sfpu::function<ANYTILE_UNWRAP arguments>, __VA_ARGS__)
#define SFPU_BINARY_CALL(sync, fp32, function, arguments, ...) \
  _llk_math_eltwise_binary_sfpu_params_(::ckernel::sfpu::function<ANYTILE_UNWRAP arguments>, __VA_ARGS__)
