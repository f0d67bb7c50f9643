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
  }
};

}  // namespace anytile::tensix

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
#define SFPU_UNARY_CALL(sync, fp32, function, arguments, ...) \
  _llk_math_eltwise_unary_sfpu_params_(::ckernel::sfpu::function<ANYTILE_UNWRAP arguments>, __VA_ARGS__)
#define SFPU_BINARY_CALL(sync, fp32, function, arguments, ...) \
  _llk_math_eltwise_binary_sfpu_params_(::ckernel::sfpu::function<ANYTILE_UNWRAP arguments>, __VA_ARGS__)
