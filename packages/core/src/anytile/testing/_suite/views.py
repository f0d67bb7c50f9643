"""Views of buffers, element types, and the options that every device's kernels take."""

import numpy as np
import pytest

import anytile as at
from anytile._dtypes import ARRAY_TYPES, BFLOAT16, FLOAT32, DType
from anytile.testing._reference import assert_ulp, reference
from anytile.testing._suite import Subject
from anytile.testing._values import normal


class ViewsAndTypes(Subject):
    def test_a_view_shares_its_buffers_elements(self, dev: at.Device) -> None:
        x = normal((4, 6, 5))
        buffer = dev.buffer(x)
        view = buffer[1:, ::-2, None, 3].transpose(2, 0, 1)
        assert (view.shape, view.ndim, view.size, len(view)) == ((1, 3, 3), 3, 9, 1)
        assert_ulp(
            (view, buffer.T, buffer.mT, buffer.reshape(-1, 5)),
            (x[1:, ::-2, 3][None], x.T, x.mT, x.reshape(-1, 5)),
        )
        view.write(np.ones(view.shape, BFLOAT16))
        x[1:, ::-2, 3] = 1
        assert_ulp(buffer, x)

    def test_views_as_inputs_and_out(self, dev: at.Device) -> None:
        x, add = normal((37, 45)), dev.kernel(np.add)
        source, whole = dev.buffer(x), dev.buffer(np.zeros_like(x))
        add(source[1:, 1:-1], source[:-1, 2:], out=whole[:-1, 1:-1])
        want = np.zeros_like(x)
        want[:-1, 1:-1] = reference(np.add, x[1:, 1:-1], x[:-1, 2:])
        assert_ulp(whole, want)
        add(source[3], source.T[:, 4], out=whole[-1])
        want[-1] = reference(np.add, x[3], x[4])
        assert_ulp(whole, want)

    def test_a_launch_sees_every_kind_of_write(self, dev: at.Device) -> None:
        """A device may keep a copy of a buffer, on its card or in a layout of its own."""
        ones = np.ones((33, 35), BFLOAT16)
        product, a, b = dev.kernel(np.matmul), dev.buffer(ones), dev.buffer(np.eye(35, dtype=BFLOAT16))
        assert_ulp(product(a, b), ones)
        a.write(2 * ones)
        assert_ulp(product(a, b), 2 * ones)
        dev.kernel("vecadd")(a, a, out=a)
        assert_ulp(product(a, b), 4 * ones)
        shared = np.asarray(a)
        for value in (5, 6):
            shared[...] = value
            assert_ulp(product(a, b), value * ones)
        dev.kernel("vecadd")(a, a, out=a)
        assert_ulp(shared, 12 * ones)
        shared[...] = 7
        del shared
        assert_ulp(product(a, b), 7 * ones)

    @pytest.mark.parametrize("dtype", ARRAY_TYPES, ids=str)
    def test_any_type_beside_floats(self, dev: at.Device, dtype: DType) -> None:
        x, other = normal(70), (np.arange(70) % 100).astype(dtype)
        assert_ulp(dev.kernel(np.multiply)(x, dev.buffer(other)), reference(np.multiply, x, other), 1)

    def test_a_mask_is_bool(self, dev: at.Device) -> None:
        x = normal(70)
        mask = dev.kernel(lambda x: x > 0)(x)
        assert mask.dtype == np.bool_
        assert_ulp(dev.kernel(lambda keep, x: np.where(keep, x, 0))(mask, x), np.maximum(x, 0))

    def test_integers_are_exact_or_refused(self, dev: at.Device) -> None:
        small, large = np.arange(-60, 60, dtype=np.int8).reshape(3, 40), np.full(5, 2**24 + 1, np.int32)
        sums = dev.kernel(lambda x: x.sum(-1))(small)
        assert sums.dtype == np.int32
        assert_ulp(sums, small.sum(-1))
        try:
            assert_ulp(dev.kernel(lambda x: x + 2)(large), large + 2)
        except at.CompileError as error:
            assert "no int32" in str(error)

    def test_dtype_and_keywords(self, dev: at.Device) -> None:
        x = normal(70)
        wide = dev.kernel(lambda x, *, scale: x * scale, dtype=FLOAT32)(scale=3.0, x=x)
        assert wide.dtype == FLOAT32
        assert_ulp(wide, x.astype(FLOAT32) * 3)

    def test_tiles_must_be_the_devices_compute_tiles(self, dev: at.Device) -> None:
        x, compute = normal(5000), [tile for tile in dev.tiles if tile.kind is at.TileKind.COMPUTE]
        assert_ulp(dev.kernel("exp", tiles=compute)(x), reference(np.exp, x))
        for wrong, message in [([], "is empty"), ([*compute, compute[0]], "twice"), ([0], "no compute tile")]:
            with pytest.raises(ValueError, match=message):
                dev.kernel("exp", tiles=wrong)
