"""Runs the examples or the hardware tests of an mlir-aie checkout under `anytile sdk npu`, and counts them.

    python tests/npu/upstream/run.py CHECKOUT programming_examples programming_guide
    python tests/npu/upstream/run.py CHECKOUT test/npu-xrt --whole

A case is a file of upstream's with `RUN:` lines, which say how to build a design and check its results on a
card. They run unchanged, in an empty folder. So a case passes only if its own script or host program does.
Its warnings follow its verdict. Set ANYTILE_CHECK=all for every check.
"""

import argparse
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

MODELS = ("npu2", "npu1")
RUN = re.compile(r"\bRUN:((?:.*\\\n)*.*)")
LAUNCH = re.compile(r"%run_on_npu\d% (make .*\brun\w*|\./\S+|%python(?!.*>)|python3 (?!.*>))")
COMPLAINT = re.compile(r"what\(\):|\berror:|Error: |\w+Error\b|\bFAIL|\b[Ff]ailed\b|No such file|not found")
WARNING = re.compile(r"(?:RuntimeWarning|\(simulated\): warning): (.*)")


@dataclass
class Case:
    path: Path
    model: str
    steps: list[str]

    @property
    def kind(self):
        has_host = any(re.search(r"make .*\brun|\./\S+ ?|--xclbin", step) for step in self.launches)
        return "with a host program" if has_host else "scripts"

    @property
    def launches(self):
        return [step for step in self.steps if LAUNCH.search(step)]


def read_case(path, features):
    """None if it needs what is not here, is known to fail upstream, or launches nothing."""
    text = path.read_text(errors="replace")
    text = text.replace("%run_on_npu ", "%run_on_npu1% ").replace(
        "%run_on_2npu ", "%run_on_npu2% "
    )  # until 2025
    needs = {name.strip() for line in re.findall(r"REQUIRES:(.*)", text) for name in line.split(",")}
    lines = [re.sub(r"\\\n.*?RUN:", " ", line).strip() for line in RUN.findall(text)]
    is_runnable = "XFAIL" not in text and ("FileCheck" not in text or shutil.which("FileCheck"))
    for model in MODELS if is_runnable else ():
        others = [f"%run_on_{each}%" for each in MODELS if each != model]
        case = Case(path, model, [line for line in lines if not any(other in line for other in others)])
        if needs <= {*features, f"ryzen_ai_{model}"} and case.launches:
            return case
    return None


def script(case, checkout, folder, whole):
    utilities = checkout / "runtime_lib/test_lib"
    words = {
        f"%run_on_{case.model}%": "",
        "%PEANO_INSTALL_DIR": '"$PEANO_INSTALL_DIR"',
        "%host_clang": "${CXX:-c++}",
        "%host_link_flags": "",
        "%xrt_flags": '-L"$XILINX_XRT/lib" -lxrt_coreutil',
        "%test_utils_flags": shlex.join([f"-I{utilities}", str(folder.parent / "test_utils.o")]),
        "%aiecc": "aiecc",
        "%python": "python3",
        "%PYTHON": "python3",
        "%S": shlex.quote(str(case.path.parent)),
        "%s": shlex.quote(str(case.path)),
        "%T": shlex.quote(str(folder)),
        "%t": shlex.quote(str(folder / "out")),
    }
    whole = whole or "--aot-dir" in case.launches[0]  # that line only compiles
    steps = case.steps if whole else case.steps[: case.steps.index(case.launches[0]) + 1]
    text = re.sub("|".join(map(re.escape, words)), lambda word: words[word[0]], "\n".join(steps))
    # In April 2026 the host's compiler was plain `clang`, and aiecc a Python script.
    text = re.sub(r"(?m)^clang ", "${CXX:-c++} ", text).replace("python3 aiecc.py", "aiecc.py")
    return f'not() {{ ! "$@"; }}\n{text}'  # one of LLVM's tools


def log_of(folder):
    return folder.with_name(f"{folder.name}.log")


def under_sdk(model, commands, folder, timeout):
    """Why the commands failed, or None. Their output goes to a file beside the folder."""
    sdk = [sys.executable, "-m", "anytile", "sdk", f"npu:{model}", "--"]
    folder.mkdir(parents=True)
    with log_of(folder).open("w") as output:
        started = subprocess.Popen(
            [*sdk, "bash", "-exo", "pipefail", "-c", commands],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            if started.wait(timeout) == 0:
                return None
        except subprocess.TimeoutExpired:
            return f"took more than {timeout} s"
        finally:
            if started.poll() is None:
                os.killpg(started.pid, signal.SIGKILL)
                started.wait()
    lines = log_of(folder).read_text(errors="replace").splitlines() or ["it failed"]
    return next(
        (line for line in lines if COMPLAINT.search(line) and not re.match(r"\+|    ", line)), lines[-1]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=lambda path: Path(path).resolve())
    parser.add_argument("folders", nargs="+", help="within the checkout")
    parser.add_argument(
        "--whole", action="store_true", help="run every line, not just up to the first launch"
    )
    parser.add_argument("--sample", action="store_true", help="take one case of each kind from each folder")
    parser.add_argument(
        "--scripts", action="store_true", help="leave out the cases that build a host program"
    )
    parser.add_argument("--feature", action="append", default=[], help="torch or opencv, if it is installed")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for each case")
    parser.add_argument("--keep", type=Path, help="a new folder for the builds and their logs")
    given = parser.parse_args()

    features = {"ryzen_ai", "peano", "xrt_python_bindings", "makefile_examples", *given.feature}
    roots = [given.checkout / folder for folder in given.folders]
    files = sorted(path for root in roots for path in root.rglob("*") if path.suffix in (".lit", ".py"))
    cases = [case for path in files if (case := read_case(path, features))]
    cases = [case for case in cases if case.kind == "scripts" or not given.scripts]
    if given.sample:
        # A design's further cases are in a `tests` folder of its own, and npu2 is preferred.
        chosen = {}
        for case in sorted(cases, key=lambda case: MODELS.index(case.model)):
            chosen.setdefault((str(case.path.parent).removesuffix("/tests"), case.kind), case)
        cases = sorted(chosen.values(), key=lambda case: case.path)
    if not cases:
        parser.error(f"there is no case in {', '.join(map(str, roots))}")

    tried, passed = Counter(), Counter()
    with tempfile.TemporaryDirectory() as temporary:
        work = (given.keep or Path(temporary)).resolve()
        source = shlex.quote(str(given.checkout / "runtime_lib/test_lib/test_utils.cpp"))
        build = f"${{CXX:-c++}} -std=c++17 -DTEST_UTILS_USE_XRT -c {source} -o ../test_utils.o"
        if why := under_sdk(MODELS[0], build, work / "test_utils", given.timeout):
            sys.exit(f"upstream's test_utils does not build: {why}")
        for case in cases:
            name = str(case.path.relative_to(given.checkout))
            folder = work / name.replace("/", "-")
            why = under_sdk(
                case.model, script(case, given.checkout, folder, given.whole), folder, given.timeout
            )
            tried[case.kind] += 1
            passed[case.kind] += why is None
            print(f"{'FAIL' if why else 'pass'} {case.model} {name}{f': {why}' if why else ''}", flush=True)
            for warning in dict.fromkeys(WARNING.findall(log_of(folder).read_text(errors="replace"))):
                print(f"    warning: {warning}")
    for kind, count in tried.items():
        print(f"{kind}: {passed[kind]} of {count} pass")
    return int(passed != tried)


if __name__ == "__main__":
    sys.exit(main())
