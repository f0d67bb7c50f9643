"""Runs one of the stand-ins, with errors and warnings as a compiler would print them."""

import gc
import importlib
import sys
import warnings

from anytile import AnytileError


def main(tool: str, *arguments: str) -> int:
    warnings.formatwarning = lambda message, *where, **more: f"{tool} (simulated): warning: {message}\n"
    gc.disable()  # what is imported lives for ever, and sweeping it takes a good part of a tool's time
    module = importlib.import_module(f"anytile.npu._sdk.{'server' if tool == 'server' else 'tools'}")
    gc.freeze()
    gc.enable()
    try:
        getattr(module, tool)(arguments)
    except (AnytileError, OSError) as error:
        print(f"{tool} (simulated): error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
