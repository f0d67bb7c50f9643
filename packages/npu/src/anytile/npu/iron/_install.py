"""Makes the modules of mlir-aie importable under their own names."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from anytile.npu._device import NpuDevice
from anytile.npu.iron._arguments import Unsupported
from anytile.npu.iron._host import HOST
from anytile.npu.iron.device import Device

_HERE = "anytile.npu.iron"

# The modules of aie.iron, which are ours of the same name, and the parts that upstream cuts each into.
_IRON = {
    "algorithms": "_transform conv_pipeline for_each reduce transform",
    "buffer": "",
    "controlflow": "",
    "device": "device tile",
    "dtype": "",
    "kernel": "",
    "kernels": "activation conv eltwise linalg reduce vision",
    "lock": "",
    "placers": "",
    "program": "",
    "resolvable": "",
    "runtime": "data dmataskhandle endpoint runtime taskgroup",
    "scratchpad_parameter": "",
    "worker": "",
}
_MOVED = {
    "config": "_host",
    "globalbuffer": "buffer",
    "jit": "_jit",
    "localbuffer": "buffer",
    "tensor": "_tensor",
    "kernels._common": "_utils.config",
}

# Every other module, and those of ours that its names are looked up in.
_SOURCES = {
    name: sources.split()
    for names, sources in {
        "aie aie.dialects aie.extras aie.extras.dialects aie.extras.dialects.ext": "",
        "aie.helpers aie.helpers.dialects aie.helpers.dialects.ext aie.extras.util": "",
        "aie.dialects.func aie.dialects.math aie.dialects.vector": "",
        "aie.utils.hostruntime.hostruntime": "",
        "aie.utils.npukernel": "_utils.host",
        "aie.utils.test aie.utils.xrt": "_utils.host _utils.application",
        "aie.utils.ml": "_utils.ml",
        "aie.iron.dataflow aie.iron.dataflow.endpoint aie.iron.dataflow.objectfifo": "dataflow flows",
        "aie.iron.dataflow.cascadeflow aie.iron.dataflow.flow aie.iron.dataflow.tile_dma": "flows",
        "aie.iron.runtime._context aie.iron.runtime.dmatask aie.iron.runtime.task": "",
        "aie.dialects.aievec aie.utils.regdb": "",
        "aie.helpers.taplib.visualization2d": "_drawing",
        "aie.utils.compile.cache aie.utils.compile.cache.utils": "",
        "aie.utils.compile.jit.compilabledesign aie.utils.compile.jit.compileconfig": "_jit",
        "aie.utils.compile.jit.context": "_jit",
        "aie.utils.hostruntime.buffer aie.utils.hostruntime.coherence": "",
        "aie.utils.hostruntime.torch_interop": "",
        "aie.utils.hostruntime.hrxruntime aie.utils.hostruntime.hrxruntime.hostruntime": "",
        "aie.utils.hostruntime.hrxruntime.tensor aie.utils.hostruntime.xrtruntime": "",
        "aie.utils.hostruntime.xrtruntime.hostruntime aie.utils.hostruntime.xrtruntime.tensor": "",
        "aie.utils.hostruntime.xrtruntime.parameter_scratchpad": "scratchpad_parameter",
        "aie.utils.trace.event_ir aie.utils.trace.get_trace_summary aie.utils.trace.parse": "",
        "aie.utils.trace.setup": "_trace",
        "aie.utils.tensor_factory": "_tensor",
        "aie.iron.compile": "_jit _utils.config",
        "aie.iron.hostruntime": "_host _tensor",
        "aie.utils.compile aie.utils.compile.utils": "_utils.config",
        "aie.dialects.aie aie.dialects._aie_enum_gen": "_dialects.aie _chains _dialects.types",
        "aie.dialects.aiex": "_dialects.aiex _chains _dialects.types",
        "aie.dialects.arith aie.extras.dialects.arith aie.extras.dialects.ext.arith": "_dialects.arith",
        "aie.dialects.index": "_dialects.index",
        "aie.dialects.memref aie.extras.dialects.memref aie.extras.dialects.ext.memref": "_dialects.memref",
        "aie.dialects.scf aie.helpers.dialects.scf aie.helpers.dialects.ext.scf": "_dialects.scf",
        "aie.extras.dialects.scf aie.extras.dialects.ext.scf": "_dialects.scf",
        "aie.helpers.dialects.func aie.helpers.dialects.ext.func": "_dialects.func",
        "aie.extras.context": "_dialects.context",
        "aie.extras.types aie.ir": "_dialects.types",
        "aie.helpers.taplib aie.helpers.taplib.tap aie.helpers.taplib.tas": "taplib",
        "aie.helpers.taplib.tensortiler2d": "taplib",
        "aie.helpers.npdtypes aie.helpers.util aie.helpers.taplib.utils": "_utils.types dtype",
        "aie.utils": "_tensor _host _arguments _trace _utils.events _utils.host",
        "aie.utils.benchmark": "_utils.benchmark",
        "aie.utils.callabledesign aie.utils.jit aie.utils.compile.jit aie.utils.compile.jit.markers": "_jit",
        "aie.utils.config": "_utils.config",
        "aie.utils.hostruntime aie.utils.hostruntime.tensor_class": "_host _tensor",
        "aie.utils.hostruntime.argparse aie.utils.hostruntime.cli": "_utils.command_line",
        "aie.utils.trace aie.utils.trace.config aie.utils.trace.utils": "_trace _utils.events",
        "aie.utils.trace.events aie.utils.trace_events_enum": "_utils.events _chains",
        "aie.utils.verify": "_utils.verify _utils.tolerance",
    }.items()
    for name in names.split()
}

# What upstream's `import *` also brings: its `aie` dialect, and what a script should be told about by name.
_STARRED = {
    "aie.dialects.aie": "external_buffer shim_dma switchbox",
    "aie.dialects.aiex": "aie bd_chain",
}


# What upstream has in the modules of aie.iron that are ours, and we do not.
_LACKING = {
    "algorithms": "make_param_descriptor",
    "device": "create_class",
    "kernel": "BaseKernel",
    "runtime": "ActiveSequence",
}


def _own(name: str) -> ModuleType:
    return importlib.import_module(f"{_HERE}.{name}")


class _Facade(ModuleType):
    """A module of mlir-aie that has no twin here."""

    def __getattr__(self, name: str) -> Any:
        sources = [_own(source) for source in _SOURCES[self.__name__]]
        if name == "__all__":
            offered = [each for source in sources for each in getattr(source, "__all__", ())]
            return offered + _STARRED.get(self.__name__, "").split()
        if name.startswith("__"):
            raise AttributeError(name)
        if (self.__name__, name) == ("aie.dialects.aiex", "aie"):
            return importlib.import_module("aie.dialects.aie")
        for source in sources:
            if hasattr(source, name):
                return getattr(source, name)
        if (child := f"{self.__name__}.{name}") in _SOURCES or child == "aie.iron":
            return importlib.import_module(child)
        if name.startswith("_") or self.__name__ == "aie":
            raise AttributeError(f"{child} is not supported; docs/iron.md lists what is")
        return Unsupported(child)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "aie":
            return None
        if name not in _SOURCES:
            raise ModuleNotFoundError(f"{name} is not supported by anytile; docs/iron.md lists what is")
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Facade(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        return


def install(device: NpuDevice | Device | str | None = None) -> None:
    """Make `import aie.iron`, `aie.helpers` and `aie.utils` give anytile's in this process.

    `device` runs the `iron.jit` designs, and is what `get_current_device()` describes: an open NPU device
    or its spec, such as `"npu:npu2"`. Without it, a design runs on the simulator of the device it names.
    """
    if not isinstance(device, NpuDevice | Device | str | None):
        raise TypeError(f'install takes an NPU device or a spec such as "npu:npu2", not {device!r}')
    if not isinstance(sys.modules.get("aie"), _Facade | None):
        raise ImportError("another package named aie is imported already; call install() before importing it")
    HOST.choose(device)
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    importlib.import_module("aie")
    sys.modules["aie.iron"] = sys.modules[_HERE]
    sys.modules.update({f"aie.iron.{old}": _own(new) for old, new in _MOVED.items()})
    for name, parts in _IRON.items():
        for suffix in ("", *(f".{part}" for part in parts.split())):
            sys.modules[f"aie.iron.{name}{suffix}"] = _own(name)
    # Ours are plain modules, so Python would not look for the parts of them that are not supported.
    for name in (name for name in _SOURCES if name.startswith("aie.iron.")):
        sys.modules.setdefault(name, _Facade(name))
    for name, lacking in _LACKING.items():
        vars(_own(name)).update({each: Unsupported(f"aie.iron.{each}") for each in lacking.split()})
    # Scripts reach these as attributes too, as in `kernels.eltwise.add`.
    vars(_own("kernels")).update(dict.fromkeys(_IRON["kernels"].split(), _own("kernels")))
