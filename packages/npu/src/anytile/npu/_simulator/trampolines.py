"""C++ that calls a kernel with the simulator's 64-bit registers, for each signature that a design uses."""

from collections.abc import Iterable

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from anytile.npu._design.errors import refuse
from anytile.npu._mlir.syntax import numpy_type

_HEADING = """\
union Word { long long integer; double real; void* pointer; };
struct Half { unsigned short bits; };
static inline Half narrow(float x) { return {(unsigned short)(__builtin_bit_cast(unsigned, x) >> 16)}; }
static inline float widen(Half x) { return __builtin_bit_cast(float, (unsigned)x.bits << 16); }
"""

# The C type, how an argument is read from its Word, and how a result is kept.
_INTEGER, _REAL = "{}.integer", "{}.real"
_TYPES = {
    "pointer": ("void*", "{}.pointer", None),
    "bool": ("bool", _INTEGER, "result->integer = -{}"),
    "int8": ("signed char", _INTEGER, "result->integer = {}"),
    "uint8": ("unsigned char", _INTEGER, "result->integer = (signed char){}"),
    "int16": ("short", _INTEGER, "result->integer = {}"),
    "uint16": ("unsigned short", _INTEGER, "result->integer = (short){}"),
    "int32": ("int", _INTEGER, "result->integer = {}"),
    "uint32": ("unsigned", _INTEGER, "result->integer = (int){}"),
    "int64": ("long long", _INTEGER, "result->integer = {}"),
    "uint64": ("unsigned long long", _INTEGER, "result->integer = {}"),
    "bfloat16": ("Half", "narrow({}.real)", "result->real = widen({})"),
    "float32": ("float", _REAL, "result->real = {}"),
    "float64": ("double", _REAL, "result->real = {}"),
}


def _type_name(kind: Attribute, function: func.FuncOp) -> str:
    name = "pointer" if isinstance(kind, MemRefType) else str(numpy_type(kind))
    if name not in _TYPES:
        refuse(function, f"{function.sym_name.data} has the type {kind}, which a C++ kernel cannot be passed")
    return name


def trampoline_name(function: func.FuncOp) -> str:
    """The result's type and then the parameters', which is all that `trampolines` needs."""
    results = [_type_name(kind, function) for kind in function.function_type.outputs]
    if results[1:] or results == ["pointer"]:
        refuse(function, f"{function.sym_name.data} must return nothing, or one number")
    parameters = [_type_name(kind, function) for kind in function.function_type.inputs]
    return "_".join(["call", *(results or ["void"]), *parameters])


def trampolines(names: Iterable[str]) -> str:
    lines = [_HEADING]
    for name in sorted(set(names)):
        _, result, *parameters = name.split("_")
        returned, _, keep = _TYPES.get(result, ("void", "", None))
        types = ", ".join(_TYPES[parameter][0] for parameter in parameters)
        values = ", ".join(_TYPES[each][1].format(f"words[{index}]") for index, each in enumerate(parameters))
        call = (keep or "{}").format(f"(({returned} (*)({types}))function)({values})")
        lines.append(f'extern "C" void {name}(void* function, const Word* words, Word* result) {{ {call}; }}')
    return "\n".join(lines) + "\n"
