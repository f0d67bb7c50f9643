"""For testing kernels and devices: the reference, comparisons with it, and the conformance suite."""

from typing import TYPE_CHECKING

from anytile._lazy import lazy_exports
from anytile.testing._close import assert_close
from anytile.testing._reference import assert_ulp, reference

if TYPE_CHECKING:
    from anytile.testing._conformance import Conformance

__all__ = ["Conformance", "assert_close", "assert_ulp", "reference"]

# The suite needs pytest and SciPy, and the rest of this module does not.
__getattr__ = lazy_exports(__name__, Conformance="_conformance")
