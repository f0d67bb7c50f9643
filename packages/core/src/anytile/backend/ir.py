"""The compiler's IR and passes, for a vendor that does more than render a whole kernel."""

from anytile._backend.launches import BlockLaunch
from anytile._ir import block
from anytile._ir.block import Index, Instruction, Parameter, Region, Value, Window
from anytile._ir.builder import KernelBuilder
from anytile._ir.function import Function, Node, Operation, dependencies, row_major_strides
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import cost, identity
from anytile._passes import flatten as flat
from anytile._passes import rows, steps
from anytile._passes.affine import Affine, Counter, Indices, Scope, Varies
from anytile._passes.attention import Sharing, tile_attention
from anytile._passes.binding import Binding, Geometry, Tiled
from anytile._passes.expand import expand
from anytile._passes.flatten import Port
from anytile._passes.group import Access, Group, Role
from anytile._passes.legalise import legalise
from anytile._passes.matrices import as_matrices, matrix, rearranges
from anytile._passes.overflow import safe_magnitude
from anytile._passes.render import Lines, braces, literal
from anytile._passes.rewrite import definitions
from anytile._passes.split import split, stream_of
from anytile._passes.steps import Program, programs
from anytile._passes.streams import Stream, TransposedDot, split_into_streams
from anytile._passes.stretches import StretchRenderer
from anytile._passes.sweeps import Sweep
from anytile._passes.tiling import tile
from anytile._passes.types import convert_types
from anytile._passes.wide import within_reach
from anytile._trace.tracing import identifier

__all__ = [
    "Access",
    "Affine",
    "Binding",
    "BlockLaunch",
    "Counter",
    "Function",
    "FunctionBuilder",
    "Geometry",
    "Group",
    "Index",
    "Indices",
    "Instruction",
    "KernelBuilder",
    "Lines",
    "Node",
    "Operation",
    "Parameter",
    "Port",
    "Program",
    "Region",
    "Role",
    "Scope",
    "Sharing",
    "Stream",
    "StretchRenderer",
    "Sweep",
    "Tiled",
    "TransposedDot",
    "Value",
    "Varies",
    "Window",
    "as_matrices",
    "block",
    "braces",
    "convert_types",
    "cost",
    "definitions",
    "dependencies",
    "expand",
    "flat",
    "identifier",
    "identity",
    "legalise",
    "literal",
    "matrix",
    "programs",
    "rearranges",
    "row_major_strides",
    "rows",
    "safe_magnitude",
    "split",
    "split_into_streams",
    "steps",
    "stream_of",
    "tile",
    "tile_attention",
    "within_reach",
]
