"""The flow of the U250."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from anytile import DeviceUnavailable, TileKind
from anytile.backend import (
    BaseDevice,
    BaseKernel,
    BlockKernel,
    DeviceSpec,
    Launcher,
    Primitive,
    Signature,
    Target,
    TileInfo,
)
from anytile.backend.ir import Function, Geometry, Group
from anytile.backend.sim import Worker, check_schedule_seed
from anytile.fpga._codegen.blocks import hls as blocks_codegen
from anytile.fpga._codegen.blocks.interface import Interface
from anytile.fpga._codegen.blocks.plan import Plan
from anytile.fpga._codegen.circuit import Run, Wiring, wire
from anytile.fpga._codegen.dataflow import hls as codegen
from anytile.fpga._codegen.dataflow.memory import WORD, for_memory_ports
from anytile.fpga._codegen.dataflow.network import Fabric, Network, Options, sizes
from anytile.fpga._flows import blocks
from anytile.fpga._simulator.hls import simulator
from anytile.fpga._simulator.hls.build import Project
from anytile.fpga._simulator.hls.launch import Simulator
from anytile.fpga._vendor import make
from anytile.fpga._vendor.opencl import host
from anytile.fpga._vendor.opencl.host import Card, Program
from anytile.fpga._vendor.opencl.runtimes import XRT

U250 = Fabric("the U250", ram_bytes=5376 * 18 * 1024 // 8, least_depth=4, streams_inputs=True)
DDR_BANKS = 4
DEFAULT_PLATFORM = "xilinx_u250_gen3x16_xdma_4_1_202210_1"
TARGETS = ("hw", "hw_emu", "sw_emu")

# The simulator's math library says nothing of Vitis's, so as little as possible rests on either.
_EXPANDED = (Primitive.ERF, Primitive.ERFC, Primitive.TANH)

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


class HlsFlow:
    word = WORD
    block_target: Target | None = blocks.TARGET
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
            self._worker = Worker(spec.timeout)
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

    def wire(self, function: Function, group: Group, native: str | None) -> Wiring:
        return for_memory_ports(wire(function, group, native, _EXPANDED))

    def generate(self, wiring: Wiring, options: Options) -> dict[str, str]:
        network = Network(wiring.circuit, wiring.extent, options, U250)
        sources = codegen.generate(network)
        return self._project(network.top, sources, codegen.memory_ports(network))

    def generate_blocks(self, kernel: BlockKernel, geometry: Geometry, options: Options) -> dict[str, str]:
        plan = Plan(kernel, geometry, options, U250)
        sources, arguments = blocks_codegen.generate(plan)
        interface = plan.interface(XRT.platform, f"{plan.top}.xclbin", {plan.top: arguments})
        return self._project(plan.top, sources, [port.name for port in plan.ports.values()]) | interface

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Options) -> Run:
        circuit, extent = wiring.circuit, wiring.extent
        self._worker.start()
        if not self._card:
            library = simulator.compile_kernel(sources, circuit, extent)
            return simulator.Simulation(Simulator(self._worker, self._seed, U250), library, circuit, extent)
        binary, lanes = (
            _binary(sources, circuit.name, options),
            options.lanes_for(circuit.name, circuit.dtype),
        )
        return Program(self._card, binary, _kernels(wiring), circuit, extent, lanes)

    def load_blocks(self, sources: Mapping[str, str], signature: Signature, options: Options) -> Launcher:
        self._worker.start()
        if not self._card:
            return blocks.simulated(sources, signature, Simulator(self._worker, self._seed, U250))
        binary = _binary(sources, signature.name, options)
        return blocks.OnCard(signature, Interface.among(sources), self._card, binary)

    exported_driver = staticmethod(host.exported_driver)

    def for_driver(self, wiring: Wiring, options: Options) -> Mapping[str, Any]:
        return host.for_driver(wiring, XRT, f"{wiring.circuit.name}_kernel.xclbin", _kernels(wiring))

    def release(self) -> None:
        self._worker.close()

    def _project(self, top: str, sources: dict[str, str], ports: Sequence[str]) -> dict[str, str]:
        banks = [f"--connectivity.sp 'unit.{port}:DDR[{n % DDR_BANKS}]'" for n, port in enumerate(ports)]
        return sources | {"Makefile": self._makefile(top, " ".join(sources), " \\\n  ".join(banks))}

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


def _binary(sources: Mapping[str, str], name: str, options: Options) -> Path:
    return options.binary or make.build(sources, "v++", [f"{name}_kernel.xclbin"]) / f"{name}_kernel.xclbin"


def _kernels(wiring: Wiring) -> dict[str, list[str]]:
    circuit = wiring.circuit
    inputs = [f"in{index}" for index in range(len(circuit.inputs))]
    results = [f"out{index}" for index in range(len(circuit.results))]
    return {f"{circuit.name}_kernel": [*inputs, *results, *sizes(circuit, wiring.extent)]}
