"""From a block kernel to an AIE design and the C++ that its cores run."""

from collections.abc import Sequence

from anytile.backend import BlockKernel
from anytile.backend.ir import Geometry, Indices, programs
from anytile.npu._codegen import cpp
from anytile.npu._codegen.design import design, project
from anytile.npu._codegen.mapping import Place, best_layout
from anytile.npu._mlir import versions
from anytile.npu._target import Target


def generate(
    kernel: BlockKernel, geometry: Geometry, chip: Target, places: Sequence[Place], version: versions.Version
) -> dict[str, str]:
    """For the cores at `places`. Only the MLIR holds the sizes."""
    indices, name = Indices(kernel, geometry.indices), kernel.signature.name
    stages = programs(kernel, indices)
    prefixes = [f"{name}_stage{n}_" for n in range(len(stages))] if stages[1:] else [f"{name}_step"]
    cores = [cpp.Core(kernel, indices, *each) for each in zip(stages, prefixes, strict=True)]
    unit, sources = cpp.unit(kernel, cores)
    layout = best_layout(kernel, indices, stages, geometry.grid or (1,), chip, places, cores[0].room())
    mlir = design(layout, cores, f"{unit}.o", geometry.spans)
    return project(mlir, unit, sources, chip, version)
