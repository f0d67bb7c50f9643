"""The simulator's arithmetic against real binaries, on the simulator or the card that ttnn drives."""

import hashlib

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at

HEADERS = "common compute_kernel_api tile_move_copy eltwise_binary eltwise_binary_sfpu bcast matmul reduce"
UNARY_HEADERS = "eltwise_unary recip sqrt gelu erf_erfc"


def reduction(pool, dimension):
    kind = f"<PoolType::{pool}, ReduceDim::REDUCE_{dimension}>"
    both_tiles = "".join(f"reduce_tile{kind}(0, 1, {tile}, 1, 0);" for tile in (0, 1))
    return f"reduce_init{kind}(0, 1, 16); {both_tiles}", "reduce_uninit();", 0


def function(name, ulps, template=""):
    return (
        f"copy_init(0); copy_tile(0, 0, 0); {name}_tile_init{template}(); {name}_tile{template}(0);",
        "",
        ulps,
    )


# What fills Dst, what follows the pack, and how many ULPs apart the two may be.
OPERATIONS = {
    **{op: (f"{op}_init(0, 1); {op}_tiles(0, 1, 0, 0, 0);", "", 0) for op in ("add", "sub", "mul")},
    "add_to_nearest_even": (
        "copy_init(0); copy_tile(0, 0, 0); copy_tile(1, 0, 1); add_binary_tile_init();"
        "add_binary_tile<ckernel::DstRoundingMode::NearestEven>(0, 1, 0);",
        "",
        0,
    ),
    "matmul": ("matmul_init(0, 1); matmul_tiles(0, 1, 0, 0, 0); matmul_tiles(0, 1, 1, 0, 0);", "", 0),
    "mul_bcast": ("mul_bcast_cols_init(0, 1); mul_tiles_bcast_cols(0, 1, 0, 0, 0);", "", 0),
    "accumulate": ("add_init(0, 1, true); add_tiles(0, 1, 0, 0, 0); add_tiles(0, 1, 1, 0, 0);", "", 0),
    **{f"{pool}_{way}": reduction(pool, way) for pool in ("SUM", "MAX") for way in ("ROW", "COL", "SCALAR")},
    **{name: function(name, 1) for name in ("recip", "sqrt", "log", "tanh", "sigmoid")},
    "gelu": function("gelu", 0),
    "erf": function("erf", 0, "<false>"),
}
SOURCE = "\n".join(
    [
        *(f'#include "api/compute/{name}.h"' for name in HEADERS.split()),
        *(f'#include "api/compute/eltwise_unary/{name}.h"' for name in UNARY_HEADERS.split()),
        "void kernel_main() {",
        "compute_kernel_hw_startup(0, 1, 16); cb_wait_front(0, 2); cb_wait_front(1, 2);",
        *(
            f"cb_reserve_back(16, 1); tile_regs_acquire(); {work} tile_regs_commit(); tile_regs_wait();"
            f"pack_tile(0, 16); tile_regs_release(); cb_push_back(16, 1); {after}"
            for work, after, _ in OPERATIONS.values()
        ),
        "cb_pop_front(0, 2); cb_pop_front(1, 2); }",
    ]
)
# By fp32_dst: the start of the SHA-256 of wolfpine 2.2's results for the operations that must be exact.
WOLFPINE_DIGESTS = {False: "9a4086924a7688f95b80278d92f00c14", True: "019995768719cc24d30cff3d04134d85"}


def results(device, stream, fp32_dst):
    a, b = np.random.RandomState(7).normal(size=(2, 64, 32)).astype(bfloat16)  # a stream that NumPy keeps
    b[32:] = 0
    b[32::16] = 1  # the reductions' scaler
    like = np.empty((len(OPERATIONS), 32, 32), bfloat16)
    return stream(device, SOURCE, a, b, like=like, fp32_dst=fp32_dst).view(np.int16)


def digest(tiles):
    exact = [ulps == 0 for _, _, ulps in OPERATIONS.values()]
    return hashlib.sha256(tiles[exact].tobytes()).hexdigest()[:32]


@pytest.mark.parametrize("fp32_dst", [False, True])
def test_the_simulator_gives_the_recorded_bits(wormhole, stream, fp32_dst):
    assert digest(results(wormhole, stream, fp32_dst)) == WOLFPINE_DIGESTS[fp32_dst]


@pytest.fixture(scope="module")
def devices():
    try:
        theirs = at.device("tenstorrent:wormhole", runtime="vendor", timeout=240)
    except at.DeviceUnavailable as error:
        if "is a blackhole" not in str(error):
            raise
        theirs = at.device("tenstorrent:blackhole", runtime="vendor", timeout=240)
    with theirs, at.device(theirs.name) as ours:
        yield theirs, ours


@pytest.mark.vendor
@pytest.mark.parametrize("fp32_dst", [False, True])
def test_the_two_simulators_agree(devices, stream, fp32_dst):
    theirs, ours = (results(each, stream, fp32_dst) for each in devices)
    distances = np.abs(theirs.astype(int) - ours).max(axis=(1, 2))
    too_far = {
        name: far for name, far in zip(OPERATIONS, distances, strict=True) if far > OPERATIONS[name][2]
    }
    assert too_far == {}
    assert digest(theirs) == WOLFPINE_DIGESTS[fp32_dst]
