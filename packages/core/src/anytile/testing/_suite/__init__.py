"""The conformance suite's tests, a file for each subject."""

from typing import ClassVar

import anytile as at


class Subject:
    """What the tests can ask of `Conformance`, which also gives them the `dev` fixture."""

    ieee: ClassVar[bool]
    matmul_error: ClassVar[float]

    def open(self) -> at.Device:
        raise NotImplementedError
