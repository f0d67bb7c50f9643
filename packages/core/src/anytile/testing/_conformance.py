"""The suite that every device passes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import pytest

import anytile as at

pytest.register_assert_rewrite("anytile.testing._suite")

from anytile.testing._suite.blocks import BlockKernels  # noqa: E402
from anytile.testing._suite.extremes import Extremes  # noqa: E402
from anytile.testing._suite.matrices import Matrices  # noqa: E402
from anytile.testing._suite.native import NativeKernels  # noqa: E402
from anytile.testing._suite.protocols import Protocols  # noqa: E402
from anytile.testing._suite.traced import TracedKernels  # noqa: E402
from anytile.testing._suite.views import ViewsAndTypes  # noqa: E402


class Conformance(Protocols, NativeKernels, TracedKernels, Matrices, Extremes, ViewsAndTypes, BlockKernels):
    """Subclass it in a pytest file, under a name that starts with `Test`, and set `spec`."""

    spec: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {}
    """Passed to `anytile.device`."""
    ieee: ClassVar[bool] = False
    """Whether the device gets subnormals, signed zeros, infinities and NaN right."""
    matmul_error: ClassVar[float] = 1e-6
    """The most that a matmul's sums are off before they are rounded, as a share of `abs(a) @ abs(b)`."""
    block_shapes: ClassVar[Sequence[tuple[int, int]]] = ((2, 20), (4, 4), (1, 33), (3, 1))
    """Those that the device's blocks may have, for kernels that are drawn at random."""

    def open(self) -> at.Device:
        return at.device(self.spec, **self.options)

    @pytest.fixture(scope="class")
    @classmethod
    def dev(cls) -> Iterator[at.Device]:
        with cls().open() as device:
            yield device
