"""Options for a vendor's own commands."""

from anytile._cli.kernels import dtype_option, open_kernel, shape_option, stand_in_inputs
from anytile._command_options import check_option, profile_options

__all__ = [
    "check_option",
    "dtype_option",
    "open_kernel",
    "profile_options",
    "shape_option",
    "stand_in_inputs",
]
