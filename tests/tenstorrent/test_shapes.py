import numpy as np
import pytest
from awkward import AwkwardShapes, centre, whole

from anytile.testing import assert_ulp, reference


class TestAwkwardShapes(AwkwardShapes):
    @pytest.fixture(params=["wormhole", pytest.param("blackhole", marks=pytest.mark.slow)])
    def dev(self, request):
        return request.getfixturevalue(request.param)


@pytest.mark.vendor
def test_small_products_and_short_rows_on_their_stack(theirs):
    a, b, x = whole(115, 4, 4), whole(115, 4, 6), whole(515, 3)
    assert_ulp(theirs.kernel(np.matmul)(a, b), reference(np.matmul, a, b))
    b[9, 0, 0] = np.inf
    assert np.isfinite(np.delete(theirs.kernel(np.matmul)(a, b).numpy(), 9, 0)).all()
    assert_ulp(theirs.kernel(centre)(x), reference(centre, x))
