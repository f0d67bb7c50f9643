"""The element types."""

from anytile._dtypes import (
    BFLOAT16,
    BOOL,
    ELEMENT_TYPES,
    FLOAT32,
    INT32,
    INT64,
    Array,
    ByType,
    DType,
    Shape,
    computed_type,
)

__all__ = [
    "BFLOAT16",
    "BOOL",
    "ELEMENT_TYPES",
    "FLOAT32",
    "INT32",
    "INT64",
    "Array",
    "ByType",
    "DType",
    "Shape",
    "computed_type",
]
