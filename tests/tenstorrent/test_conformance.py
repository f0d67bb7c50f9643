import pytest

from anytile.testing import Conformance


class TestWormhole(Conformance):
    spec = "tenstorrent"
    block_shapes = ((32, 32), (2, 20), (40, 70), (1, 33), (3, 1), (64, 32))
    # The FPU rounds each of eight products to 2**-10 of the largest, and so loses under 8 * 2**-11.
    matmul_error = 2**-8
    slow = ("unary_primitive", "random_expression[2]", "random_expression[3]")


@pytest.mark.slow
class TestBlackhole(TestWormhole):
    spec = "tenstorrent:blackhole"
