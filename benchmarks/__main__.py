"""Runs each topic in a process of its own, so that one's threads and memory do not slow the next."""

import argparse
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

from benchmarks._harness import TURN_SECONDS

_FOLDER = Path(__file__).parent

# These would hold NumPy's BLAS to another CPU's kernels, and it reads them as it loads.
_UNSET = {"matmul": ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def main() -> int:
    known = [
        module.name
        for module in pkgutil.iter_modules([str(_FOLDER)])
        if not (module.ispkg or module.name.startswith("_"))
    ]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time anytile against its peers. Fails if a target is missed.",
    )
    parser.add_argument(
        "topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(known)}; by default, all"
    )
    parser.add_argument("-k", default="", metavar="TEXT", help="run only the cases whose names contain TEXT")
    parser.add_argument(
        "--turn",
        type=float,
        default=TURN_SECONDS,
        metavar="SECONDS",
        help="how long each side runs before the next takes over",
    )
    arguments = parser.parse_args()
    for topic in arguments.topics:
        if topic not in known:
            parser.error(f"unknown topic {topic!r}: choose from {', '.join(known)}")

    print(f"{len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.2f}", flush=True)
    failed = []
    for topic in arguments.topics or known:
        environment = {name: value for name, value in os.environ.items() if name not in _UNSET.get(topic, ())}
        command = [sys.executable, "-m", "benchmarks._harness", topic, arguments.k, str(arguments.turn)]
        if subprocess.run(command, cwd=_FOLDER.parent, env=environment, check=False).returncode:
            failed.append(topic)
    if failed:
        print(f"\nfailed or missed a target: {', '.join(failed)}")
    return 1 if failed else 0


sys.exit(main())
