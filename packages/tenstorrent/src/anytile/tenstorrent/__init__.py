"""Tenstorrent's Wormhole and Blackhole. Their own programs are written with `anytile.tenstorrent.metal`."""

from typing import TYPE_CHECKING

from anytile.backend.support import lazy_exports

if TYPE_CHECKING:
    from anytile.tenstorrent._buffer import TenstorrentBuffer
    from anytile.tenstorrent._device import TenstorrentDevice

__all__ = ["TenstorrentBuffer", "TenstorrentDevice"]

__getattr__ = lazy_exports(__name__, TenstorrentBuffer="_buffer", TenstorrentDevice="_device")
