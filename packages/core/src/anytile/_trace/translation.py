"""A function that a front end writes from another IR, in place of one that a user wrote in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anytile._trace.recording import Recording


@dataclass(frozen=True, eq=False)
class Translation(Recording):
    """It is called afresh for each kind of inputs, and may have as many arrays as a model has weights."""

    function: Callable[[Sequence[Any]], Any]  # type: ignore[assignment]
    most_arrays = 1 << 14

    @staticmethod
    def named(name: str, function: Callable[[Sequence[Any]], Any]) -> "Translation":
        return Translation(function, {}, label=name)

    @property
    def name(self) -> str:
        return self.label

    @property
    def arity(self) -> range:
        return range(1, self.most_arrays + 1)

    def call(self, arguments: Sequence[Any], stand_in: Callable[[Any], Any] | None) -> Any:
        return self.function(arguments)
