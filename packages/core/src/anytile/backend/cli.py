"""Options for a vendor's own commands."""

from anytile._check_option import check_option
from anytile._cli.kernels import dtype_option, open_kernel, shape_option, stand_in_inputs

__all__ = ["check_option", "dtype_option", "open_kernel", "shape_option", "stand_in_inputs"]
