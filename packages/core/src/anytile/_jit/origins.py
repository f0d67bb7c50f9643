"""Tells a kernel that the user's files, which it was made from, have changed."""

from collections.abc import Iterable
from pathlib import Path

from anytile._jit.cache import fingerprint


class Origins:
    """`headers` are the places where `sources` may look for one, as `possible_includes` gives them."""

    def __init__(self, sources: Iterable[Path], headers: Iterable[Path]) -> None:
        sources, headers = list(sources), list(headers)
        self._paths = list(dict.fromkeys([*sources, *headers]))
        self._needed = {*sources, *(header.parent for header in headers if header.is_file())}
        self._fingerprint = fingerprint(self._paths)

    def have_changed(self) -> bool:
        return fingerprint(self._paths) != self._fingerprint

    def remain(self) -> bool:
        """False once a source or a whole folder is deleted, as a temporary one is: nothing newer is left."""
        return all(map(Path.exists, self._needed))
