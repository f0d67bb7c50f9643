"""From a block kernel to an AIE design and the C++ that its cores run."""

from collections.abc import Sequence

from anytile.backend import BlockKernel
from anytile.backend.ir import Geometry
from anytile.npu._codegen import cpp
from anytile.npu._codegen.design import design
from anytile.npu._codegen.mapping import Place, best_layout
from anytile.npu._codegen.steps import Steps
from anytile.npu._makefile import makefile
from anytile.npu._project import DESIGN_FILE, Unit
from anytile.npu._target import Target


def generate(
    kernel: BlockKernel, geometry: Geometry, chip: Target, places: Sequence[Place]
) -> dict[str, str]:
    """For the cores at `places`. Only the MLIR holds the sizes."""
    steps = Steps(kernel, geometry.indices)
    unit = cpp.unit_name(steps)
    return {
        DESIGN_FILE: design(best_layout(steps, geometry.grid or (1,), chip, places), geometry.spans),
        **cpp.sources(steps),
        "Makefile": makefile(chip.arch.name.lower(), {f"{unit}.o": [Unit(f"{unit}.cc")]}),
    }
