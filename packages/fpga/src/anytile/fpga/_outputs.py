"""What the RTL flow writes among the user's files. Unasked, it replaces only what it wrote itself."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from anytile.backend.build import replacing, write_whole

_RECORD = ".anytile-synth.json"
_VCD_START = b"$timescale"


def check_replaceable(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Refuse if writing `files` would lose anything. None stands for contents that are not known yet."""
    record = _record(folder)

    def is_foreign(name: str, new: bytes | None) -> bool:
        path = folder / name
        if not path.is_file():
            return path.exists()
        old = path.read_bytes()
        return old != new and sha256(old).hexdigest() != record.get(name)

    if foreign := [str(folder / name) for name, new in files.items() if is_foreign(name, new)]:
        raise FileExistsError(
            f"synthesize: this would replace {', '.join(foreign)}, which anytile did not write or which "
            "changed since; choose another folder, or pass force=True (--force to `anytile synth`)"
        )


def write_project(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all of `files`, or none. They are dated in order, so that make finds them up to date."""
    record = _record(folder) | {name: sha256(data).hexdigest() for name, data in files.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as pending:
        for name, data in files.items():
            pending.enter_context(replacing(folder / name)).write_bytes(data)
        write_whole(folder / _RECORD, json.dumps(record).encode())


@contextlib.contextmanager
def waveform_file(path: Path | None) -> Iterator[Path | None]:
    """Where a launch is to write its waveform, which takes the place of `path` once it is whole."""
    if path is None:
        yield None
        return
    if path.is_file():
        with path.open("rb") as old:
            if old.read(len(_VCD_START)) not in (b"", _VCD_START):
                raise FileExistsError(
                    f"waveform= would replace {path}, which is no waveform of anytile's; "
                    "choose another name, or delete it"
                )
    with replacing(path) as scratch:
        yield scratch


def _record(folder: Path) -> dict[str, str]:
    """The hash of each file that an earlier synthesis left in `folder`."""
    try:
        return dict(json.loads((folder / _RECORD).read_bytes()))
    except (FileNotFoundError, TypeError, ValueError):
        return {}
