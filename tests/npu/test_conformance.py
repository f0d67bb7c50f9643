import pytest

import anytile.testing


class TestConformance(anytile.testing.Conformance):
    spec = "npu"
    block_shapes = ((2, 20), (4, 4), (1, 34), (18, 2), (9, 24))
    ieee = False
    # Each of these compiles a kernel of its own.
    slow = ("unary_primitive", "random_expression", "primitives[float32]", "reduce_layer_norm")


@pytest.mark.slow
class TestConformanceOnNpu2(anytile.testing.Conformance):
    spec = "npu:npu2"
    block_shapes = ((2, 20), (4, 4), (1, 34), (18, 2), (9, 24))
    ieee = False
