"""Blur a picture of uint8 and find its edges, in one kernel.

python examples/edges.py --device npu
"""

import argparse
from typing import Any

import numpy as np

import anytile as at

BLUR = np.outer([1, 2, 1], [1, 2, 1]) / 16
SOBEL = np.outer([1, 2, 1], [-1, 0, 1])


def filtered(image: Any, taps: Any) -> Any:
    (height, width), padded = image.shape, np.pad(image, 1, "edge")
    shifts = (place for place in np.ndindex(taps.shape) if taps[place])
    return sum(padded[y : y + height, x : x + width] * np.float32(taps[y, x]) for y, x in shifts)


def edges(image: Any) -> Any:
    smooth = filtered(image, BLUR)
    strength = abs(filtered(smooth, SOBEL)) + abs(filtered(smooth, SOBEL.T))
    return np.clip(strength / 4, 0, 255).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cpu", metavar="SPEC")
    y, x = np.ogrid[-1:1:20j, -1:1:48j]
    disc = np.where(x * x + y * y < 0.5, 255, 0).astype(np.uint8)
    with at.device(parser.parse_args().device) as dev:
        found = dev.kernel(edges)(disc).numpy()
    np.testing.assert_equal(found, edges(disc))
    print("\n".join("".join(" .:*#"[level // 52] for level in row) for row in found))


if __name__ == "__main__":
    main()
