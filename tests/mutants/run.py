"""Runs every mutant of the examples' kernels with check="all", and counts how the simulators take them.

    python tests/mutants/run.py [-v] [-k TEXT] [npu] [tenstorrent] [fpga]

It fails unless 95% of the mutants that do harm are stopped with a cause. A mutant does no harm if its result
is right and nothing stops it. It takes about ten minutes, so no nox session runs it.
"""

import argparse
import contextlib
import dataclasses
import io
import multiprocessing
import os
import re
import runpy
import shutil
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
from ml_dtypes import bfloat16
from mutations import mutants

import anytile as at

ROOT = Path(__file__).parents[2]
TARGET = 0.95
TIMEOUT = 3

STOPPED, WARNED, SILENT, UNEXPLAINED = "stopped", "wrong, with a warning", "wrong, in silence", "unexplained"
HARMLESS, INVALID = "harmless", "not a program"
HARMFUL = (STOPPED, WARNED, SILENT, UNEXPLAINED)


def run_script(path):
    from anytile.npu._models import VENDOR

    with mock.patch("anytile.npu._models.VENDOR", dataclasses.replace(VENDOR, timeout=TIMEOUT)):
        runpy.run_path(str(path), run_name="__main__")


def run_tenstorrent(script, function, shapes, exact):
    def run(path):
        # Small whole numbers keep every sum exact.
        inputs = [np.random.default_rng(n).integers(-2, 3, shape) for n, shape in enumerate(shapes)]
        compute = runpy.run_path(str(path.parents[1] / script))[function]
        with at.device("tenstorrent", timeout=TIMEOUT) as device:
            result = compute(device, *(x.astype(bfloat16) for x in inputs))
        assert (result == exact(*inputs)).all()

    return run


def run_hls(path):
    from anytile.fpga._simulator.hls.build import Project
    from anytile.fpga._testbench import Testbench

    project = Project.checked([path, path.with_name("centre_test.cpp")], "centre", [], {"DEPTH": 64})
    with contextlib.closing(Testbench(project, [], TIMEOUT)) as testbench:
        assert testbench.run(None, profile=False)[0] == 0


ADD = run_tenstorrent("vecadd.py", "add", [10 * 1024] * 2, np.add)
MULTIPLY = run_tenstorrent("matmul_multicast.py", "matmul", [(96, 160), (160, 96)], np.matmul)
SUBJECTS = {
    **{f"npu/{path.name}": run_script for path in sorted(ROOT.glob("examples/npu/*.py"))},
    **{f"tenstorrent/kernels/{name}.cpp": ADD for name in ("read_pairs", "add", "write_tiles")},
    **{f"tenstorrent/kernels/{name}.cpp": MULTIPLY for name in ("share_tiles", "multiply")},
    "fpga/hls/centre.cpp": run_hls,
}


def judge(run, path):
    """How a run ends, and the words that the user would see."""
    with warnings.catch_warnings(record=True) as shown, contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            run(path)
        except AssertionError:
            return (WARNED, str(shown[0].message)) if shown else (SILENT, "")
        except at.AnytileError as error:
            if isinstance(error, at.CompileError) and "does not compile" in str(error):
                return INVALID, str(error)
            has_no_cause = re.search("timed out|a wild pointer|a null or invalid pointer", str(error))
            return UNEXPLAINED if has_no_cause else STOPPED, str(error)
        except Exception as error:
            module = [*traceback.walk_tb(error.__traceback__)][-1][0].f_globals["__name__"]
            is_refusal = module.startswith("anytile") and isinstance(
                error, IndexError | TypeError | ValueError
            )
            return STOPPED if is_refusal else INVALID, f"{type(error).__name__}: {error}"
    return HARMLESS, str(shown[0].message) if shown else ""


def judge_in_child(run, path):
    """So that one mutant leaves nothing for the next, though the imports are shared."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(judge(run, path)))
    child.start()
    sender.close()
    verdict = receiver.recv()
    child.join()
    return verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vendors", nargs="*", help="by default, all")
    parser.add_argument(
        "-k", default="", metavar="TEXT", help="only the mutants whose labels match this pattern"
    )
    parser.add_argument("-v", action="store_true", help="print every mutant, with its message")
    arguments = parser.parse_args()

    os.environ["ANYTILE_CHECK"] = "all"
    copies = ROOT / "build/mutants"  # always the same folder, so that a second run compiles nothing
    shutil.copytree(ROOT / "examples", copies, dirs_exist_ok=True)
    counts = {}
    for name, run in SUBJECTS.items():
        vendor, path = name.partition("/")[0], copies / name
        source = path.read_bytes()
        labelled = [
            (f"{name}:{each.line} {each.kind}: {each.subject}", each) for each in mutants(name, source)
        ]
        chosen = [(label, each) for label, each in labelled if re.search(arguments.k, label)]
        if vendor not in (arguments.vendors or [vendor]) or not chosen:
            continue
        if (verdict := judge(run, path)) != (HARMLESS, ""):
            sys.exit(f"{name} is not clean as it stands: {verdict}")
        for label, mutant in chosen:
            path.write_bytes(mutant.text)
            verdict, message = judge_in_child(run, path)
            counts.setdefault(vendor, Counter())[verdict] += 1
            if arguments.v or verdict in HARMFUL[1:]:
                words = " ".join(message.replace(f"{copies}/", "").split())
                print(f"{verdict.upper()}  {label}" + f"\n    {words[:600]}" * bool(words), flush=True)
        path.write_bytes(source)

    total = sum(counts.values(), Counter())
    for vendor, found in {**counts, "all": total}.items():
        print(f"{vendor}: " + "; ".join(f"{found[each]} {each}" for each in (*HARMFUL, HARMLESS, INVALID)))
    harmful = sum(total[each] for each in HARMFUL)
    print(f"{total[STOPPED]} of {harmful} that do harm are stopped with a cause")
    return total[STOPPED] < TARGET * harmful


if __name__ == "__main__":
    sys.exit(main())
