"""Metalium's include paths. Most have nothing of their own here, and lead to a header that has it all."""

import functools
from pathlib import Path

from anytile.backend.build import cached_folder, resource, write_sources

STANDARD = "anytile/tensix/standard.hpp"
COMMON = "anytile/tensix/kernel.hpp"
DATAFLOW = "api/dataflow/dataflow_api.h"
COMPUTE = "api/compute/compute_kernel_api.h"
PRINTING = "api/debug/dprint.h"
SFPI = "anytile/tensix/sfpi_calls.hpp"

_COMPUTE = """
    add_int_sfpu atan2 bcast binary_bitwise_sfpu binary_comp binary_fmod binary_max_min binary_remainder
    binary_shift blank cb_api clamped_silu_glu common common_globals compute_kernel_api
    compute_kernel_api_debug compute_kernel_hw_startup copy_dest_values cumsum div_int32_floor
    div_int32_sfpu eltwise_binary eltwise_binary_sfpu ema gcd isclose layernorm lcm logaddexp logaddexp2
    logsigmoid mask matmul mul_int_sfpu nextafter pack pack_untilize quantization reconfig_data_format
    reduce reg_api reshuffle sfpu_binary_bcast situ_glu softmax src_order sub_int_sfpu
    tile_move_copy tilize topk transpose transpose_dest transpose_wh transpose_wh_dest triangle_solve unpack
    untilize xlogy
"""
_UNARY = """
    activations addcdiv addcmul binop_with_scalar bitwise bitwise_and bitwise_not bitwise_or bitwise_xor
    cbrt clamp comp digamma dropout eltwise_unary elu erf_erfc erfinv exp fill fmod gelu hardmish hardtanh
    i0 i1 identity isinf_isnan left_shift lerp lgamma log1p logical_not logical_not_noti mac mish negative
    polygamma prelu rand rdiv recip relu remainder reverseops right_shift rounding rpow rsqrt rsub selu
    sfpu_int_sum sfpu_split_includes shift snake_beta softcap softplus sqrt tanh_derivative tanhshrink
    threshold trigonometry typecast where xielu
"""
_COMPUTE_NAMES = [*_COMPUTE.split(), *(f"eltwise_unary/{name}" for name in _UNARY.split())]

_PATHS = {
    COMPUTE: [
        "compute_kernel_api.h",
        "api/compute/experimental/fast_untilize.h",
        "api/compute/experimental/layernorm.h",
        "ckernel_sfpu_copy_dest_values.h",
        "llk_math_eltwise_binary.h",
        *(
            f"{folder}/{name}.h"
            for folder in ("api/compute", "compute_kernel_api")
            for name in _COMPUTE_NAMES
        ),
    ],
    SFPI: [
        "ckernel_sfpu.h",
        *(
            f"llk_math_eltwise_{arity}_sfpu{part}.h"
            for arity in ("unary", "binary", "ternary")
            for part in ("", "_init", "_macros", "_params")
        ),
    ],
    "anytile/tensix/attention.hpp": [
        "api/compute/reduce_custom.h",
        "api/compute/experimental/matmul_custom.h",
        "api/compute/experimental/sdpa_sub_custom.h",
        "experimental/llk_sfpu/ckernel_sfpu_sdpa.h",
    ],
    "anytile/tensix/bindings.hpp": [
        "api/dataflow/dfb_binding_token.h",
        "api/dataflow/semaphore_binding_token.h",
        "api/scratchpad_binding_token.h",
        "api/tensor/tensor_binding_token.h",
        "experimental/kernel_args.h",
        "internal/template_string.h",
    ],
    DATAFLOW: [
        "dataflow_api.h",
        "core_config.h",
        "risc_common.h",
        "noc_parameters.h",
        "noc/noc_parameters.h",
        "internal/dataflow/dataflow_api_addrgen.h",
    ],
    "api/tensor/tensor_accessor.h": [
        "api/tensor/page.h",
        "api/tensor/shard_pages_address_iterator.h",
        "api/tensor/pages_address_iterator.h",
        "accessor/tensor_accessor.h",
    ],
    "api/dataflow/circular_buffer.h": [
        "api/core_local_mem.h",
        "api/lock.h",
        "api/scratchpad.h",
        "api/tensor/local_tensor_accessor.h",
        "api/dataflow/dfb_access.h",
        "api/dataflow/dataflow_buffer.h",
        "experimental/circular_buffer.h",
        "experimental/core_local_mem.h",
    ],
    "api/dataflow/noc.h": [
        "api/dataflow/endpoints.h",
        "api/dataflow/noc_semaphore.h",
        "api/semaphore.h",
        "api/tensor/noc_traits.h",
        *(f"experimental/{name}.h" for name in ("endpoints", "noc", "noc_semaphore", "tensor")),
    ],
    PRINTING: [
        "dprint.h",
        "debug/dprint.h",
        "api/debug/device_print.h",
        *(
            f"{folder}/dprint_{name}.h"
            for folder in ("api/debug", "debug")
            for name in ("pages", "tensix", "tensix_pack", "tensix_unpack", "tile")
        ),
    ],
    COMMON: [
        *(
            f"{folder}/{name}.h"
            for folder in ("api/debug", "debug")
            for name in ("assert", "pause", "ring_buffer", "waypoint")
        ),
        "api/alignment.h",
        "api/compile_time_args.h",
        "api/debug/kernel_profiler.hpp",
        "api/kernel_thread_globals.h",
        "api/tile_constants.h",
        "circular_buffer.h",
        "ckernel.h",
        "internal/circular_buffer_interface.h",
        "llk_defs.h",
        "ckernel_defs.h",
        "compile_time_args.h",
        "hostdevcommon/common_values.hpp",
        "hostdevcommon/kernel_structs.h",
        "internal/risc_attribs.h",
        "risc_attribs.h",
        "tensix_types.h",
        "tools/profiler/kernel_profiler.hpp",
        "tt-metalium/constants.hpp",
    ],
}


def include_folders() -> list[Path]:
    own = resource("tenstorrent/include")
    if not _forwarding_folder(own).exists():  # the cache has been cleared
        _forwarding_folder.cache_clear()
    return [own, _forwarding_folder(own)]


@functools.cache
def _forwarding_folder(own: Path) -> Path:
    files = {
        path: f"#include <{target}>\n"
        for target, paths in _PATHS.items()
        for path in paths
        if not (own / path).exists()
    }
    return cached_folder(
        ["metalium headers", files], functools.partial(write_sources, files), doing="preparing headers"
    )
