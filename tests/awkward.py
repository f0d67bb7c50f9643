"""Shapes that would leave most of a block idle, and what a chip must make of them."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from anytile.testing import assert_ulp, reference


def whole(*shape, dtype=bfloat16):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def cycles_a_byte(dev, function, *inputs):
    got, report = dev.kernel(function).run_profiled([*map(dev.buffer, inputs)])
    assert_ulp(got, reference(function, *inputs))
    assert report.host_bytes == 0
    return report.cycles / sum(each.nbytes for each in (got, *inputs))


def down(x):
    return x.sum(0)


def centre(x):
    return x - x.max(-1, keepdims=True)


class AwkwardShapes:
    """A subclass has the fixture `dev`."""

    @pytest.mark.parametrize(
        ("function", "shapes", "friendly"),
        [
            (np.matmul, [(4099, 4, 4)] * 2, [(256, 256)] * 2),
            pytest.param(np.matmul, [(2047, 5, 6), (2047, 6, 6)], [(256, 256)] * 2, marks=pytest.mark.slow),
            (np.add, [(8191, 4, 6), (8191, 1, 6)], [(512, 384), (384,)]),
            (down, [(65539, 4)], [(512, 512)]),
            (centre, [(65539, 4)], [(512, 512)]),
        ],
    )
    def test_no_cliff(self, dev, function, shapes, friendly):
        awkward, plain = (
            cycles_a_byte(dev, function, *(whole(*each) for each in x)) for x in (shapes, friendly)
        )
        assert awkward / plain <= 2

    def test_small_products_keep_their_infinities_apart(self, dev):
        a, b = whole(300, 4, 4), whole(300, 4, 4)[::-1].copy()
        a[3, 1, 2], b[9, 0, 0], b[17, 3, 1], a[299, 0, 0] = np.inf, -np.inf, np.nan, np.nan
        with np.errstate(invalid="ignore"):
            want = (a[..., None].astype(float) * b[:, None].astype(float)).sum(2)
        assert_ulp(dev.kernel(np.matmul)(a, b), want)

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("function", "shapes"),
        [
            (lambda a, b: a @ b.mT, [(301, 3, 4), (301, 6, 4)]),
            (lambda a, b, c: a @ b + c, [(3, 201, 7, 3), (201, 3, 5), (5,)]),
            (lambda a, b, c: a[:, 1:, :2] @ b * c, [(301, 4, 4), (2, 2), (301, 1, 1)]),
            (lambda a, b, c: (a @ b + c, a @ b - c[0]), [(301, 2, 6), (301, 6, 2), (301, 2, 2)]),
            (lambda a, b: a @ b, [(4, 4), (301, 4, 4)]),
            (lambda a: a @ a, [(301, 3, 3)]),
            (lambda a, b: (a * b, a + b), [(2, 301, 3, 5), (301, 1, 5)]),
            (lambda a, b: centre(a + b), [(701, 3, 5), (701, 1, 5)]),
            (lambda a: (centre(a), a.sum(-1)), [(1201, 7)]),
            (lambda a: centre(a[:, :3]), [(1201, 5)]),
            (lambda a: (a - a.max(0), a.min(0)), [(37, 530)]),
            (lambda a: a.max(1), [(2, 5000, 3)]),
            (lambda a: a.sum((0, 1)), [(70, 71, 6)]),
        ],
    )
    def test_odd_ones(self, dev, function, shapes):
        inputs = [whole(*shape) for shape in shapes]
        got, want = dev.kernel(function)(*inputs), reference(function, *inputs)
        for pair in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
            assert_ulp(*pair)

    def test_short_rows_in_a_view_leave_the_rest(self, dev):
        x, wide = whole(1201, 4), dev.buffer(whole(1201, 6))
        x[5, 0] = np.nan
        dev.kernel(centre)(x, out=wide[:, 2:])
        assert_ulp(wide, np.hstack([whole(1201, 6)[:, :2], reference(centre, x)]))
