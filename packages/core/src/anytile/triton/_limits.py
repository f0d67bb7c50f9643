"""Says what to lower when a kernel is too large. Blocks are split to fit, so it is mostly a loop."""

from collections import Counter

from anytile._errors import CompileError, ResourceError
from anytile._trace.tracer import MAX_NODES


class Unrolled:
    """The loops that one function has unrolled, by their lines."""

    def __init__(self) -> None:
        self.total = 0
        """The function's nodes."""
        self._nodes, self._rounds = Counter[str](), Counter[str]()

    def clear(self) -> None:
        self._nodes.clear()
        self._rounds.clear()

    def add(self, line: str, nodes: int, rounds: int) -> None:
        """The nodes of one more round, and how many rounds that makes."""
        self._nodes[line] += nodes
        self._rounds[line] = max(self._rounds[line], rounds)

    def explained(self, error: CompileError | ResourceError, kernel_line: str) -> str:
        """The error's message, in the terms of the kernel."""
        large = [
            line for line, nodes in self._nodes.items() if 2 * nodes > self.total and self._rounds[line] > 1
        ]
        line = max(large, key=self._rounds.__getitem__, default="")
        rounds = self._rounds[line]
        if isinstance(error, CompileError):
            if not line or self.total <= MAX_NODES:
                return str(error)
            return (
                f"cannot trace a program of more than {MAX_NODES:,} operations, which this loop passes after "
                f"{rounds:,} rounds as it is unrolled; give it fewer, or use more launches{line}"
            )
        if not line:
            return f"{error}{kernel_line}"
        return f"{error}, or give this loop fewer than its {rounds:,} rounds, as each is unrolled{line}"
