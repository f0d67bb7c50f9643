"""`aie.utils.config`: where the headers are, and which architecture they are compiled for."""

from pathlib import Path
from typing import NoReturn

from anytile.backend.build import resource
from anytile.npu._sdk.card import settings
from anytile.npu._stock import amd_source
from anytile.npu.iron._arguments import refuse
from anytile.npu.iron._host import get_current_device
from anytile.npu.iron.device import Device

__all__ = ["cxx_header_path", "resolve_target_arch", "root_path"]


def cxx_header_path() -> str:
    """The folder that has `aie_api/`."""
    return str(resource("npu/include"))


def root_path() -> str:
    return str(settings().get("root") or resource("npu/include").parent)


def resolve_target_arch(device: Device | None = None) -> str:
    """`"aie2"` or `"aie2p"`."""
    return (device or get_current_device()).arch.name.lower()


# Scripts outside mlir-aie take these three from its private `iron.kernels._common`.
def _include_dirs() -> list[str]:
    return [cxx_header_path()]


def _default_source_path(filename: str, subdir: str | None = None) -> Path:
    arch = subdir or resolve_target_arch()
    return amd_source(filename, arch) or Path(cxx_header_path(), "aie_kernels", arch, filename)


_detect_arch = resolve_target_arch


def peano_install_dir() -> NoReturn:
    refuse("running Peano from a script", "`anytile export` writes a Makefile that does")


peano_cxx_path = peano_linker_path = aiecc_path = peano_install_dir
