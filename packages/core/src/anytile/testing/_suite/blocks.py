"""Block kernels that no traced function gives, as a kernel author's front end would."""

import pytest

from anytile._backend.device import BaseDevice
from anytile.testing._drawing import Drawing
from anytile.testing._suite import Subject


class BlockKernels(Subject):
    @pytest.mark.parametrize("seed", range(8))
    def test_a_drawn_block_kernel(self, dev: BaseDevice, seed: int) -> None:
        if not self.block_shapes:
            pytest.skip("the device takes no block kernels")
        drawing = Drawing(dev, seed, self.block_shapes)
        drawing.check(drawing.load())
