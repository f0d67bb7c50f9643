"""A function of AMD's own `aie_kernels`."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anytile import CompileError
from anytile.backend.support import user_line
from anytile.npu._stock import amd_source
from anytile.npu.iron._host import get_current_device
from anytile.npu.iron.kernel import ExternalFunction


def current_arch() -> str:
    return get_current_device().arch.name.lower()


class AmdKernel(ExternalFunction):
    """`file` is in `aie_kernels`' folder for the current device. `stand_in` serves in its place."""

    def __init__(
        self,
        file: str,
        symbol: str,
        arg_types: Sequence[Any],
        macros: Sequence[str],
        stand_in: Path | None = None,
    ) -> None:
        if (path := stand_in or amd_source(file, current_arch())) is None:
            raise CompileError(
                f"iron.kernels: {symbol} is in AMD's {Path(file).name}, which is not at hand; set "
                f"MLIR_AIE_DIR to a checkout or an installation of mlir-aie{user_line()}"
            )
        variant = f"_{zlib.crc32(' '.join(macros).encode()):08x}" if macros else ""
        flags = [f"-D{macro}" for macro in macros]
        super().__init__(symbol, f"{path.stem}{variant}.o", path, arg_types=arg_types, compile_flags=flags)
