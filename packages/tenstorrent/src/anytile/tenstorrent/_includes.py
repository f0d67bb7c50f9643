"""Which of anytile's own headers a generated kernel needs."""

import re
from collections.abc import Callable

_OWN_INCLUDE = re.compile(r'#include "(\w+\.hpp)"')


def with_headers(kernel: str, text_of: Callable[[str], str | None]) -> dict[str, str]:
    """A kernel, and those of our headers that it comes to include."""
    texts, wanted = {}, [kernel]
    for name in wanted:
        if name not in texts and (text := text_of(name)) is not None:
            texts[name] = text
            wanted += _OWN_INCLUDE.findall(text)
    return texts
