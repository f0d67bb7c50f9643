"""Options for a vendor's own commands."""

from anytile._cli.kernels import dtype_option, open_kernel, shape_option, stand_in_inputs
from anytile._cli.settings import check_option

__all__ = ["check_option", "dtype_option", "open_kernel", "shape_option", "stand_in_inputs"]
