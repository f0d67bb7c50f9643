"""The conformance suite's tests, a file for each subject."""

from collections.abc import Sequence
from typing import ClassVar

import anytile as at


class Subject:
    """What the tests can ask of `Conformance`, which also gives them the `dev` fixture."""

    ieee: ClassVar[bool]
    matmul_error: ClassVar[float]
    block_shapes: ClassVar[Sequence[tuple[int, int]]]

    def open(self) -> at.Device:
        raise NotImplementedError
