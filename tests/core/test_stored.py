import subprocess
import sys


def test_pickles_of_format_version_1_open(check_stored):
    check_stored("version1-core")


def test_a_pickle_of_another_ml_dtypes_leaves_bfloat16_working():
    script = """
import numpy as np, ml_dtypes, anytile as at
from anytile import sparse

x, negate = np.ones((2, 2), ml_dtypes.bfloat16), at.device("cpu").kernel(np.negative)
*state, flags = x.dtype.__reduce__()[2]
x.dtype.__setstate__((*state, flags ^ 16))  # 0.5 sets this flag, and 0.6 does not
assert (negate(x) == -x).all() and sparse.asarray(x, "csr").nnz == 4
"""
    subprocess.run([sys.executable, "-c", script], check=True)
