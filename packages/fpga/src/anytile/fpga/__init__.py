"""FPGAs: RTL for the ECP5 and the ULX3S, Vitis HLS for the Alveo U250, and OpenCL for the Arria 10."""

from typing import TYPE_CHECKING

from anytile.backend.support import lazy_exports

if TYPE_CHECKING:
    from anytile.fpga._device import FpgaDevice, FpgaKernel
    from anytile.fpga._vendor.synthesis import Synthesis

__all__ = ["FpgaDevice", "FpgaKernel", "Synthesis"]

__getattr__ = lazy_exports(
    __name__, FpgaDevice="_device", FpgaKernel="_device", Synthesis="_vendor.synthesis"
)
