"""What a build depends on: the headers that it read, and the places where a new one would be found first."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")

# Also a macro that looks like a header's name, since `#include` may be given one.
_NAMED = re.compile(
    rb"""(?:\#\s*(?:include(?:_next)?|embed)|__has_include(?:_next)?\s*\(|\#\s*define\s+\w+(?=\s+\S+\.\w+[">]))
         \s*(?:"([^"\n\0]+)"|<([^>\n\0]+)>)""",
    re.VERBOSE,
)
_COMPUTED = re.compile(rb"#\s*include\s+\w")
_FOLDER_FLAG = re.compile(r"(?:-I|-iquote|-isystem|-idirafter|--include-directory=?)(.*)", re.DOTALL)


def possible_includes(texts: Iterable[str], folders: Sequence[Path], read: Iterable[Path] = ()) -> list[Path]:
    """Every path at which `texts` may look for a header, directly or not, whether or not one is there.

    `folders` are the absolute folders that are searched, a source's own among them. `read` adds files that
    are known to be used, such as those that a compiler listed. Conditions are ignored, so this errs on the
    side of too many.
    """
    found = set(read)
    known_as = {
        str(file.relative_to(each)) for file in found for each in folders if file.is_relative_to(each)
    }
    unread = [(text.encode(errors="surrogateescape"), list(folders)) for text in texts]
    unread += [(_contents(file), [file.parent, *folders]) for file in found]
    tried: set[tuple[Path, str]] = set()
    scanned = {file.resolve() for file in found}  # so that a cycle through `..` or a link ends
    while unread:
        text, searched = unread.pop()
        names = {os.fsdecode(quoted or angled) for quoted, angled in _NAMED.findall(text)}
        if _COMPUTED.search(text):
            names |= known_as
        places = {(folder, name) for folder in searched for name in names} - tried
        tried |= places
        for path in sorted(folder / name for folder, name in places):
            if _is_readable(path):
                found.add(path)
                if (real := path.resolve()) not in scanned:
                    scanned.add(real)
                    unread.append((_contents(path), [path.parent, *folders]))
            elif _is_absent(path):
                found.add(path)
    return sorted(found)


def search_folders(command: Sequence[str]) -> list[Path]:
    """The absolute folders that a compiler's flags and the environment add to its search."""
    named = [
        match[1] or following
        for word, following in zip(command, [*command[1:], ""], strict=True)
        if (match := _FOLDER_FLAG.fullmatch(word))
    ]
    named += [each for variable in SEARCH_VARIABLES for each in os.environ.get(variable, "").split(":")]
    return [folder for folder in map(Path, dict.fromkeys(named)) if folder.is_absolute()]


def listed_files(listing: Path) -> list[Path]:
    """The prerequisites in a file that `-MD` wrote, in Make's syntax."""
    rule = os.fsdecode(listing.read_bytes()).partition(":")[2].replace("\\\n", " ")
    words = re.findall(r"(?:\\[ \t]|[^ \t\n])+", rule)
    return [Path(re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$")) for word in words]


def _contents(path: Path) -> bytes:
    return path.read_bytes() if _is_readable(path) else b""


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def _is_absent(path: Path) -> bool:
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
