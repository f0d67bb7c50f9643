"""What a kernel's plain C++ costs its RISC-V core, and what that count leaves out."""

import functools
import re

from anytile.backend.build import Work, count_scalar_work
from anytile.tenstorrent._program import KernelSpec

_PRODUCT, _ACCESS = 2, 1
_DIVISION = 20  # 6 to 33, by the size of the dividend
_ROUND = 2  # a loop's counter and its branch
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_FLOAT = re.compile(r"\b(float|double)\b")


@functools.lru_cache(256)
def counted(text: str) -> str | None:
    """The text with calls that add its cost to the clock, if its blocks can be told apart."""
    return count_scalar_work(text, _cost)


def _cost(work: Work) -> tuple[int, int]:
    simple = work.operations + _ACCESS * work.accesses + _ROUND * work.is_round
    return 0, simple + _PRODUCT * work.products + _DIVISION * work.divisions


def unseen_cost(kernel: KernelSpec, is_counted: bool) -> str | None:
    """A note for the report."""
    if not is_counted:
        return f"The cycles leave out the scalar arithmetic of {kernel.name}."
    if kernel.role != "compute" and _FLOAT.search(_COMMENT.sub("", kernel.text)):
        return f"The cycles count the floats of {kernel.name} as integers, which its core is far quicker at."
    if next(iter(kernel.own_headers()), None):
        return f"The cycles leave out the scalar arithmetic in the headers of {kernel.name}."
    return None
