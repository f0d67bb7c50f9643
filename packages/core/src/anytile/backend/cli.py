"""Options for a vendor's own commands."""

from anytile._cli.kernels import dtype_option, open_kernel, shape_option, stand_in_inputs

__all__ = ["dtype_option", "open_kernel", "shape_option", "stand_in_inputs"]
