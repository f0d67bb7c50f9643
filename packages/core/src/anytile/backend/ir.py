"""The compiler's IR and passes, for a vendor that does more than render a whole kernel."""

from anytile._ir import block
from anytile._ir.block import Index, Instruction, Parameter, Region, Value, Window
from anytile._ir.builder import KernelBuilder
from anytile._ir.function import Function, FunctionBuilder, Node, Operation, dependencies
from anytile._ir.primitives import cost, identity
from anytile._passes import rows
from anytile._passes.binding import Binding, Geometry
from anytile._passes.expand import expand
from anytile._passes.fusion import fuse
from anytile._passes.group import Access, Group, Role, row_major_strides
from anytile._passes.legalise import legalise
from anytile._passes.matrices import as_matrices, matrix, repeats_rows
from anytile._passes.render import Lines, braces, literal
from anytile._passes.rewrite import definitions, last_uses, rewrite
from anytile._passes.split import split, stream_of
from anytile._passes.sweeps import Sweep
from anytile._passes.tiling import tile
from anytile._passes.types import convert_types
from anytile._trace.tracing import identifier

__all__ = [
    "Access",
    "Binding",
    "Function",
    "FunctionBuilder",
    "Geometry",
    "Group",
    "Index",
    "Instruction",
    "KernelBuilder",
    "Lines",
    "Node",
    "Operation",
    "Parameter",
    "Region",
    "Role",
    "Sweep",
    "Value",
    "Window",
    "as_matrices",
    "block",
    "braces",
    "convert_types",
    "cost",
    "definitions",
    "dependencies",
    "expand",
    "fuse",
    "identifier",
    "identity",
    "last_uses",
    "legalise",
    "literal",
    "matrix",
    "repeats_rows",
    "rewrite",
    "row_major_strides",
    "rows",
    "split",
    "stream_of",
    "tile",
]
