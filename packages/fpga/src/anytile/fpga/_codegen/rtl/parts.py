"""The Lattice ECP5 parts, in the CABGA381 package at speed grade 6."""

from dataclasses import dataclass

BRAM_BITS = 18 * 1024


@dataclass(frozen=True)
class Part:
    size: str
    luts: int
    dsps: int
    brams: int
    pins: int

    @property
    def name(self) -> str:
        return f"ecp5-{self.size}"


PARTS = {
    part.name: part
    for part in (
        Part("85k", luts=83_640, dsps=156, brams=208, pins=205),
        Part("45k", luts=43_848, dsps=72, brams=108, pins=203),
        Part("25k", luts=24_288, dsps=28, brams=56, pins=197),
        Part("12k", luts=12_096, dsps=28, brams=32, pins=197),
    )
}
