"""How long a user waits in a new process: the median of three runs, against a limit in seconds."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from anytile import _text
from benchmarks._harness import Case

_EXAMPLES = Path(__file__).parents[1] / "examples"

_SPARSE = "import numpy as np; from anytile import sparse; x = np.eye(9, dtype='f4')"
_SPARSE += "; a = sparse.Array((9, 9), 'csr', [range(10), range(9), x[0]])"
_SPARSE += "; b = sparse.Array((9, 9), 'csc', a.buffers)"

_CPU = "import numpy as np, anytile as at; from anytile import ops; x = np.ones(16, 'bfloat16')"
_CPU += "; device = at.device('cpu'); device.kernel('exp')(x)"

_NPU = "import ml_dtypes, numpy as np, anytile as at; x = np.ones(100_000, 'bfloat16')"
_NPU += "; exp = at.device('npu').kernel('exp'); exp(x)"


def _run(*arguments: str, cold: bool) -> tuple[float, bytes]:
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"ANYTILE_CACHE_DIR": empty} if cold else {})
        start = time.perf_counter()
        output = subprocess.check_output(
            [sys.executable, *arguments], env=environment, stderr=subprocess.DEVNULL
        )
        return time.perf_counter() - start, output


def _statement(setup: str, statement: str, *, cold: bool = False) -> Callable[[], float]:
    script = (
        f"{setup}; from time import perf_counter as now; start = now(); {statement}; print(now() - start)"
    )
    return lambda: float(_run("-c", script, cold=cold)[1])


def _iron(name: str, *, cold: bool) -> Callable[[], float]:
    return lambda: _run("-m", "anytile", "iron", str(_EXAMPLES / "npu" / name), cold=cold)[0]


_WAITS = [
    ("import anytile, after NumPy", 0.05, _statement("import numpy", "import anytile")),
    ("a new CPU kernel", 0.5, _statement(_CPU, "device.kernel(ops.swiglu)(x, x)", cold=True)),
    ("a new length of exp on the NPU", 0.05, _statement(_NPU, "exp(x[:90_001])")),
    ("a first sparse CSR + CSC", 1.5, _statement(_SPARSE, "a + b", cold=True)),
    *(
        (f"anytile iron {name}, {'cold' if cold else 'cached'}", 3.0 if cold else 1.0, _iron(name, cold=cold))
        for name in ("vecadd.py", "vector_exp.py", "sliding_window.py", "matmul.py")
        for cold in (True, False)
    ),
]


def cases() -> list[Case]:
    """These have limits rather than peers, so this prints a table of its own and has no cases."""
    rows = [["wait", "seconds", "limit", ""]]
    for name, limit, measure in _WAITS:
        measure()
        seconds = statistics.median(measure() for _ in range(3))
        rows.append([name, f"{seconds:.3g}", f"{limit:g}", "met" if seconds < limit else "MISSED"])
    print(_text.table(rows), flush=True)
    if any(row[-1] == "MISSED" for row in rows):
        raise SystemExit(1)
    return []
