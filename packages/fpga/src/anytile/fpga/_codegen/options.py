"""Checks the options that size a design."""

import numbers
from collections.abc import Mapping

from anytile import ResourceError

MAX_DEPTH = 1 << 20


def check_count(option: str, value: object, limit: int) -> int:
    """Check an option such as `lanes`, which is a whole number from 1 to `limit`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"kernel: {option} must be a whole number, not {value!r}")
    if int(value) < 1:
        raise ValueError(f"kernel: {option} must be at least 1, not {value}")
    if int(value) > limit:
        raise ResourceError(f"kernel: {option} may be at most {limit:,}, not {value}; choose fewer")
    return int(value)


def check_depths(depths: object) -> dict[str, int]:
    """Check the `depths` option, which overrides the depths that were worked out for FIFOs."""
    if depths is None:
        return {}
    if not isinstance(depths, Mapping):
        raise TypeError(f"kernel: depths must map FIFO names to depths, not be {depths!r}")
    return {str(name): check_count(f"depths[{name!r}]", depth, MAX_DEPTH) for name, depth in depths.items()}


def depths_of_launch(depths: Mapping[str, int], folder: str) -> dict[str, int]:
    """Those whose names start with a launch's folder, as they do in a report."""
    prefix = f"{folder}/"
    return {name.removeprefix(prefix): depth for name, depth in depths.items() if name.startswith(prefix)}
