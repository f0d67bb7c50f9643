"""Triton's `libdevice`, whose functions each back end supplies. Here a call only names its function."""

from typing import Any

from triton.language import core

_RESULTS = {
    **dict.fromkeys(["finitef", "isinf", "isnan"], core.int1),
    **dict.fromkeys(["signbit", *(f"float2int_r{way}" for way in "dnuz")], core.int32),
    **dict.fromkeys(["llrint", "llround"], core.int64),
}


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)

    def call(*arguments: Any, _semantic: Any = None) -> Any:
        types = tuple(_semantic.to_tensor(each).dtype for each in arguments)
        result = _RESULTS.get(name, types[0] if name == "abs" or types[0].is_floating() else core.float32)
        return core.extern_elementwise(
            "", "", list(arguments), {types: (name, result)}, True, _semantic=_semantic
        )

    call.__name__ = call.__qualname__ = name
    return core.extern(call)
