"""Builds and runs Metalium's programming examples, unchanged, under `anytile sdk`.

    python tests/tenstorrent/upstream/examples.py TT_METAL_CHECKOUT [NAME...] [--device SPEC]

An example passes if its host ends with status 0 and reports no mismatch. Its warnings follow its verdict.
Set ANYTILE_CHECK=all for every check.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

NOT_ORDINARY = {"profiler", "distributed", "tests", "kernels"}
MISMATCH = re.compile(r"mismatch|did not match|FAIL|Test Failed|Error:", re.IGNORECASE)
WARNING = re.compile(r"(?m)^warning: .*")
FLAGS = ["-std=c++20", "-w", "-Wno-narrowing", '-DOVERRIDE_KERNEL_PREFIX="tt_metal/programming_examples/"']


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", action="append", help="may be repeated")
    options = parser.parse_args()
    examples = options.checkout.absolute() / "tt_metal/programming_examples"
    hosts = [
        host
        for host in sorted(examples.rglob("*.cpp"))
        if NOT_ORDINARY.isdisjoint(host.relative_to(examples).parts)
        and host.stem in (options.names or [host.stem])
    ]
    if not hosts:
        parser.error(f"{examples} has no such examples")
    devices = options.device or ["tenstorrent"]

    def sdk(device, *command):
        command = [sys.executable, "-m", "anytile", "sdk", device, "--", *command]
        return subprocess.run(
            command, cwd=options.checkout, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )

    passed = dict.fromkeys(devices, 0)
    with tempfile.TemporaryDirectory() as folder:
        for host in hosts:
            program = Path(folder, host.stem)
            built = sdk(
                devices[0],
                "c++",
                *FLAGS,
                "-O1" if "matmul" in host.stem else "-O0",
                f"-I{examples}/matmul/matmul_common",
                host,
                "-ltt_metal",
                "-o",
                program,
            )
            for device in devices:
                result = built if built.returncode else sdk(device, program)
                is_right = result.returncode == 0 and not MISMATCH.search(result.stdout)
                passed[device] += is_right
                print(f"{'ok' if is_right else 'FAILED':6} {host.stem} on {device}", flush=True)
                if not is_right:
                    print(result.stdout[:1500] if built.returncode else result.stdout[-1500:])
                for warning in dict.fromkeys(WARNING.findall(result.stdout)):
                    print(f"       {warning}")
    for device, count in passed.items():
        print(f"{device}: {count} of {len(hosts)}")
    return min(passed.values()) < len(hosts)


if __name__ == "__main__":
    sys.exit(main())
