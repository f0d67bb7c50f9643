"""The FPGA device, which leaves source, compiling and running to its model's flow."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, overload

from anytile import Kernel
from anytile.backend import (
    BaseDevice,
    BaseKernel,
    BlockKernel,
    DeviceSpec,
    Launch,
    Launcher,
    Signature,
    Target,
    TracedKernel,
)
from anytile.backend.ir import Function, Geometry, Group
from anytile.backend.support import check_options
from anytile.fpga._flows.flow import Flow, no_blocks
from anytile.fpga._flows.launch import CircuitLaunch
from anytile.fpga._models import MODELS

if TYPE_CHECKING:
    from anytile.fpga._vendor.synthesis import Synthesis


class FpgaDevice(BaseDevice):
    """What `anytile.device("fpga")` returns. Its native and traced kernels are `FpgaKernel`s."""

    most_reads = 8

    def __init__(self, spec: DeviceSpec, **options: Any) -> None:
        flow_class = pkgutil.resolve_name(MODELS[spec.model].flow)
        check_options(f"device {spec.name}", flow_class, options)
        self._flow: Flow = flow_class(spec, **options)
        super().__init__(spec, self._flow.tiles, self._flow.block_target, capacity=self._flow.capacity)
        self.word = self._flow.word

    @overload  # type: ignore[override]
    def kernel(self, what: Path | list[Path] | tuple[Path, ...], **options: Any) -> Kernel[Any]: ...
    @overload
    def kernel(self, what: str | Callable[..., Any], **options: Any) -> FpgaKernel: ...
    def kernel(self, what: object, **options: Any) -> Any:
        if files := _files(what):  # so that a pickle means the same files in any folder
            what = [file.absolute() for file in files]
        return super().kernel(what, **options)

    def make_kernel(self, what: object, **options: Any) -> BaseKernel:
        if files := _files(what):
            if not (design := getattr(self._flow, "design", None)):
                raise ValueError(
                    f"kernel: {self.name} takes no source files; a Vitis HLS design runs on 'fpga:u250'"
                )
            check_options(f"a design on {self.name}", design, options)
            return cast(BaseKernel, design(self, files, **options))
        check_options(f"a kernel on {self.name}", self._flow.kernel_options, options)
        return FpgaKernel(self, what, self._flow.kernel_options(**options))

    def kernel_options(self, **options: Any) -> Any:
        return self._flow.kernel_options(**options)

    def target_for(self, group: Group, options: Any) -> Target:
        if not self.compiler_target:
            raise no_blocks("a block kernel")
        return self.compiler_target

    def generate_for(self, kernel: BlockKernel, geometry: Geometry, options: Any) -> Mapping[str, str]:
        return self._flow.generate_blocks(kernel, geometry, options)

    def load(self, sources: Mapping[str, str], signature: Signature, options: Any) -> Launcher:
        return self._flow.load_blocks(sources, signature, options)

    def launch(self, function: Function, group: Group, native: str | None, options: Any) -> Launch:
        launch = self._flow.launch(function, group, native, options)
        return launch or super().launch(function, group, native, options)

    def exported_driver(self) -> Mapping[str, str]:
        return self._flow.exported_driver()

    def release(self) -> None:
        self._flow.release()


def _files(what: object) -> list[Path]:
    """The sources of a user's design, if `what` is one."""
    if isinstance(what, os.PathLike):
        return [Path(what)]
    is_list = isinstance(what, list | tuple) and all(isinstance(each, str | os.PathLike) for each in what)
    return [Path(each) for each in cast(list[Path], what)] if is_list else []


class FpgaKernel(TracedKernel):
    device: FpgaDevice

    def launch_options(self, folders: Sequence[str]) -> list[Any]:
        if len(folders) < 2:
            return super().launch_options(folders)
        for name in dict(self.options.depths):
            if not name.startswith(tuple(f"{folder}/" for folder in folders)):
                raise ValueError(
                    f"{self.name}: depths= names {name!r}, but this takes {len(folders)} launches on such "
                    f"inputs; start each name with its launch's, as in '{folders[0]}/{name.split('/')[-1]}'"
                )
        return [self.options.of_launch(folder) for folder in folders]

    def synthesize(self, *inputs: object, folder: str | os.PathLike[str], force: bool = False) -> Synthesis:
        """Place and route the kernel for such inputs on an ECP5.

        Sources, logs and bitstream go in `folder`. Raises `ResourceError` if it does not fit the part, and
        `FileExistsError`, unless `force` is set, rather than replace a file that is not as anytile left it.
        """
        from anytile.fpga._flows.rtl import RtlFlow

        flow = self.device._flow
        if not isinstance(flow, RtlFlow):
            raise ValueError(
                f"synthesize: the open tools cover the ECP5 models, not {self.device.name}; "
                "open 'fpga:ecp5-85k', or run the Makefile of kernel.sources() with the vendor's tools"
            )
        launches = self.schedule(*inputs).launches
        if len(launches) != 1:
            raise ValueError(
                f"synthesize: a bitstream holds one launch, and {self.name} takes {len(launches)} on such "
                "inputs; make a kernel of each part"
            )
        assert isinstance(launches[0], CircuitLaunch)
        sources = self.specialise(self.operands(inputs)).sources
        return flow.synthesize(sources, launches[0].wiring, self.options, Path(folder), force)
