import numpy as np
import pytest
from awkward import AwkwardShapes, whole

from anytile.testing import assert_ulp, reference


class TestAwkwardShapes(AwkwardShapes):
    @pytest.fixture(params=["wormhole", pytest.param("blackhole", marks=pytest.mark.slow)])
    def dev(self, request):
        return request.getfixturevalue(request.param)


@pytest.mark.vendor
def test_small_products_on_their_stack(theirs):
    a, b, product = whole(11, 4, 4), whole(11, 4, 6), theirs.kernel(np.matmul, tiles=theirs.tiles[:1])
    assert_ulp(product(a, b), want := reference(np.matmul, a, b))
    b[3, 0, 0] = np.inf
    assert_ulp(np.delete(product(a, b).numpy(), 3, 0), np.delete(want, 3, 0))
