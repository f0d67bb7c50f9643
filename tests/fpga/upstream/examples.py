"""Runs the testbenches of Xilinx's Vitis-HLS-Introductory-Examples, unchanged, with `anytile hls`.

    python tests/fpga/upstream/examples.py CHECKOUT [FOLDER...]

An example is a folder with a `run_hls.tcl`, which names its files and its top function. It passes if its
testbench ends with status 0. Its warnings follow its verdict. Set ANYTILE_CHECK=all for every check.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

SOURCE = re.compile(r"[\w./-]+\.(?:cpp|cc|c)\b")
WARNING = re.compile(r"(?m)Warning: (.*)")


def arguments(script):
    """Those of `anytile hls`, for the script's first project."""
    text = re.sub(r"(?m)^\s*#.*", "", script.read_text())
    text = Template(text).safe_substitute(dict(re.findall(r'(?m)^set (\w+) "?([\w.]+)', text)))
    text = next(part for part in re.split("open_project|open_component", text) if "add_files" in part)
    files = [file for line in re.findall(r"add_files(.*)", text) for file in SOURCE.findall(line)]
    for description in re.findall(r"-blackbox (\S+)", text):
        files += [each["c_file"] for each in json.loads((script.parent / description).read_text())["c_files"]]
    return [*files, "--top", re.search(r"set_top\s+(\S+)", text)[1]]


def run(script, timeout):
    """Why it failed, or None, and its warnings. It runs in a copy, since a testbench writes files."""
    command = [sys.executable, "-m", "anytile", "hls", *arguments(script)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = shutil.copytree(script.parent, Path(temporary, "example"))
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return f"took more than {timeout} s", []
    error = done.stderr.partition("Error: ")[2][:1000] or f"status {done.returncode}"
    return error if done.returncode else None, WARNING.findall(done.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folders", nargs="*", default=["."], help="within the checkout")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for each example")
    given = parser.parse_args()
    scripts = [
        path for each in given.folders for path in sorted((given.checkout / each).rglob("run_hls.tcl"))
    ]
    if not scripts:
        parser.error(f"there is no run_hls.tcl in {', '.join(given.folders)} of {given.checkout}")

    passed = 0
    for script in scripts:
        why, warnings = run(script, given.timeout)
        passed += why is None
        name = script.parent.relative_to(given.checkout)
        print(f"FAIL {name}: {why}" if why else f"pass {name}", flush=True)
        for warning in dict.fromkeys(warnings):
            print(f"    warning: {warning}")
    print(f"{passed} of {len(scripts)} pass")
    return int(passed < len(scripts))


if __name__ == "__main__":
    sys.exit(main())
