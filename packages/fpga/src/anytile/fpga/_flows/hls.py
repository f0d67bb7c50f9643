"""The flow of the U250."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from anytile import DeviceUnavailable, TileKind
from anytile.backend import (
    BaseDevice,
    BaseKernel,
    DeviceSpec,
    Primitive,
    TileInfo,
)
from anytile.backend.sim import Worker, check_schedule_seed
from anytile.fpga._codegen.blocks import hls as codegen
from anytile.fpga._codegen.blocks.fabric import Fabric, Options
from anytile.fpga._codegen.blocks.interface import Interface
from anytile.fpga._codegen.blocks.network import Network
from anytile.fpga._codegen.blocks.plan import Decoupled
from anytile.fpga._flows.blocks import BlockFlow
from anytile.fpga._pieces import Runner
from anytile.fpga._simulator.hls.build import Project
from anytile.fpga._simulator.hls.generated import Simulated
from anytile.fpga._simulator.hls.launch import Simulator
from anytile.fpga._vendor import make
from anytile.fpga._vendor.opencl.host import Card, Program
from anytile.fpga._vendor.opencl.runtimes import XRT

U250 = Fabric("the U250", ram_bytes=5376 * 18 * 1024 // 8, least_depth=4, streams_inputs=True)
DDR_BANKS = 4
DEFAULT_PLATFORM = "xilinx_u250_gen3x16_xdma_4_1_202210_1"
TARGETS = ("hw", "hw_emu", "sw_emu")

_MAKEFILE = """\
# Builds the kernel with Vitis. `make TARGET=hw_emu PLATFORM=...` overrides these two.
{platform}
{target}

# Ports take the DDR banks of a U250 in turn. On any other card, Vitis chooses.
ifneq ($(findstring u250,$(PLATFORM)),)
BANKS := {banks}
endif

{top}.xclbin: {top}.xo
\tv++ --link --target "$$TARGET" --platform "$$PLATFORM" --connectivity.nk {top}:1:unit $(BANKS) \\
\t  -o build/$@ $<
\tmv build/$@ $@

{top}.xo: {files} Makefile build/settings
\t$(LIST_HEADERS) -D__SYNTHESIS__
\tv++ --compile --target "$$TARGET" --platform "$$PLATFORM" --kernel {top} -I . -o build/$@ $<
\tmv build/$@ $@

# Emulation also needs this file, in the folder that EMCONFIG_PATH names.
emconfig.json: build/settings
\temconfigutil --platform "$$PLATFORM"

{rules}"""


class HlsFlow(BlockFlow):
    fabric = U250
    # The simulator's math library says nothing of Vitis's, so as little as possible rests on either.
    expanded = (Primitive.ERF, Primitive.ERFC, Primitive.TANH)
    capacity = DDR_BANKS * 16 << 30
    tiles = (
        TileInfo(1, 0, TileKind.COMPUTE, U250.ram_bytes),
        *(TileInfo(0, bank, TileKind.IO, 0) for bank in range(DDR_BANKS)),
    )

    def __init__(
        self,
        spec: DeviceSpec,
        *,
        platform: str | Path = DEFAULT_PLATFORM,
        target: str = "hw",
        schedule_seed: int | None = None,
    ) -> None:
        self._platform = make.check_setting("platform", platform)
        if os.path.isfile(self._platform):  # noqa: PTH113 (a name too long for a path is no error)
            self._platform = make.check_setting("platform", Path(self._platform).absolute())
        self._target = make.check_setting("target", target).lower()
        if self._target not in TARGETS:
            raise ValueError(f"device: target must be one of {', '.join(TARGETS)}, not {target!r}")
        self._seed = check_schedule_seed(schedule_seed)
        self._card: Card | None = None
        if spec.runtime == "sim":
            if spec.index != 0:
                raise DeviceUnavailable(
                    f"cannot open {spec.name} at index {spec.index}: its simulator is index 0"
                )
            self._worker = Worker(spec.timeout, checks_all=spec.checks_all)
        elif schedule_seed is not None:
            raise ValueError("device: schedule_seed= shuffles the simulator, so it needs runtime='sim'")
        else:
            self._card = Card(spec, XRT, self._emulation_settings())
            self._worker = self._card.worker

    def kernel_options(
        self,
        *,
        lanes: int | None = None,
        depths: Mapping[str, int] | None = None,
        binary: str | os.PathLike[str] | None = None,
    ) -> Options:
        if binary is not None and not self._card:
            raise ValueError(
                "kernel: the simulator runs source, not binary=; open the device with runtime='vendor'"
            )
        return Options.checked(lanes, depths, binary)

    def design(
        self,
        device: BaseDevice,
        files: Sequence[Path],
        *,
        top: str | None = None,
        include_dirs: Sequence[str | os.PathLike[str]] = (),
        defines: Mapping[str, object] | None = None,
    ) -> BaseKernel:
        """A kernel of the user's own sources."""
        from anytile.fpga._simulator.hls.design import DesignKernel

        if self._card:
            raise ValueError(
                "kernel: your own HLS design runs on the simulator only; open the device with runtime='sim'"
            )
        if top is None:
            raise TypeError(f"kernel: name the top function of {files[0].name}, as in top={files[0].stem!r}")
        project = Project.checked(files, top, include_dirs, defines or {})
        return DesignKernel(device, project, Simulator(self._worker, self._seed, U250))

    def project(self, plan: Network | Decoupled, scalars: list[str]) -> tuple[dict[str, str], Interface]:
        sources, kernels = codegen.generate(plan)
        banks = (f"--connectivity.sp 'unit.{p.name}:DDR[{n % DDR_BANKS}]'" for n, p in enumerate(plan.ports))
        makefile = self._makefile(plan.top, " ".join(sources), " \\\n  ".join(banks))
        interface = Interface(XRT.platform, f"{plan.top}.xclbin", plan.lanes, scalars, kernels)
        return sources | {"Makefile": makefile}, interface

    def runner(self, sources: Mapping[str, str], interface: Interface, options: Options) -> Runner:
        if not self._card:
            self._worker.start()
            return Simulated(Simulator(self._worker, self._seed, U250), sources, interface)
        binary = options.binary or make.build(sources, "v++", [interface.binary]) / interface.binary
        return Program(self._card, binary, interface)

    def release(self) -> None:
        (self._card or self._worker).close()

    def _makefile(self, top: str, files: str, banks: str) -> str:
        platform, target = make.setting("PLATFORM", self._platform), make.setting("TARGET", self._target)
        rules = make.rules("TARGET", "PLATFORM")
        return _MAKEFILE.format(
            platform=platform, target=target, top=top, files=files, banks=banks, rules=rules
        )

    def _emulation_settings(self) -> dict[str, str]:
        if self._target == "hw":
            return {}
        folder = make.build({"Makefile": self._makefile("kernel", "", "")}, "emconfigutil", ["emconfig.json"])
        return {"XCL_EMULATION_MODE": self._target, "EMCONFIG_PATH": str(folder)}
