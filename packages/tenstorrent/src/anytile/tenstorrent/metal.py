"""Metalium programs: kernels, circular buffers and semaphores, placed on the cores of a chip."""

import copy
import operator
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, SupportsIndex, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from anytile import CompileError, ResourceError
from anytile.backend.build import read_source
from anytile.backend.support import user_frame
from anytile.tenstorrent._addresses import buffers_named_by
from anytile.tenstorrent._buffer import TenstorrentBuffer
from anytile.tenstorrent._models import L1_ALIGNMENT, MAX_RUNTIME_ARGS, SEMAPHORES_PER_CORE, Core
from anytile.tenstorrent._program import (
    FIDELITIES,
    WHOLE_TILE,
    CircularBufferSpec,
    ComputeConfig,
    KernelSpec,
    PageLayout,
    Role,
    SemaphoreSpec,
    TileShape,
    data_format,
    integer,
    origin,
    tile_bytes,
    tile_shape,
)

__all__ = ["Program", "Shards"]

_Cores: TypeAlias = Core | Iterable[Core]
_Words: TypeAlias = Iterable[SupportsIndex]
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?", re.ASCII)
_PROJECT_FILES = ("Makefile", "CMakeLists.txt", "host.cpp")
_MAX_SOURCE_BYTES = 16 << 20


class _KernelOptions(TypedDict, total=False):
    args: _Words | Mapping[Core, _Words]
    common_args: _Words
    compile_args: _Words
    named_args: Mapping[str, SupportsIndex]
    defines: Mapping[str, object]
    include_dirs: Iterable[Path | str]


@dataclass(frozen=True, init=False)
class Shards:
    """For `buffer(shards=)`: the array, as a matrix of its last axis, is cut into pieces of `shape`.

    They go to `cores` in turn, row after row. Pieces of the full width make height sharding, those of the
    full height width sharding, and any others block sharding. In DRAM, bank `n` is the core `(n, 0)`.
    """

    cores: tuple[Core, ...]
    shape: tuple[int, int]

    def __init__(self, cores: _Cores, shape: tuple[int, int]) -> None:
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise TypeError(f"Shards: shape must be (rows, columns), in elements, got {shape!r}")
        object.__setattr__(self, "cores", _cores("Shards", cores))
        object.__setattr__(self, "shape", tuple(integer("Shards", "a size", each, 1) for each in shape))


class Program:
    """What one launch puts on the chip. It belongs to no device, and may be run any number of times.

    `cores` is always one logical `(x, y)` or a list of them. A kernel is source text, or a `Path`,
    which is read at once and again after an edit. Every kernel takes these options:

    - `args`: run-time arguments, as one list or a mapping from core to list;
    - `common_args`: run-time arguments that its cores share;
    - `compile_args` and `named_args`: compile-time arguments, by position and by name;
    - `defines` and `include_dirs`.

    A program keeps alive the buffers whose addresses it is given.
    """

    def __init__(self) -> None:
        self._circular_buffers: list[CircularBufferSpec] = []
        self._semaphores: list[SemaphoreSpec] = []
        self._kernels: list[KernelSpec] = []
        self._held: list[object] = []

    def __repr__(self) -> str:
        cores = {core for kernel in self._kernels for core in kernel.cores}
        return f"<metal.Program of {len(self._kernels)} kernels on {len(cores)} cores>"

    def __copy__(self) -> "Program":
        other = Program()
        vars(other).update({name: parts.copy() for name, parts in vars(self).items()})
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a buffer would have another address."""
        return {name: parts for name, parts in vars(self).items() if name != "_held"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._held = [buffer for kernel in self._kernels for buffer in buffers_named_by(kernel)]

    def circular_buffer(
        self,
        cores: _Cores,
        index: int | tuple[int, ...],
        *,
        pages: int,
        dtype: DTypeLike | Mapping[int, DTypeLike],
        page_size: int | Mapping[int, int] | None = None,
        tile: TileShape | Mapping[int, TileShape] = WHOLE_TILE,
        on: TenstorrentBuffer | None = None,
        offset: int = 0,
    ) -> None:
        """Give each core a circular buffer. A page is one tile unless `page_size` gives its bytes.

        The indices of a tuple share the memory, and each has its own front and back. `dtype`, `page_size` and
        `tile` may then map each index to its own, and `pages` counts those of the first. With `on=`, the
        memory is each core's part of that L1 buffer, from byte `offset`.
        """
        what = "circular_buffer"
        places = _cores(what, cores)
        indices = tuple(
            integer(what, "index", each, 0)
            for each in (index if isinstance(index, tuple | list) else [index])
        )
        if not indices or len(set(indices)) < len(indices):
            raise ValueError(f"{what}: index must be a number or a tuple of different ones, got {index!r}")
        layouts = {each: _page_layout(each, dtype, page_size, tile) for each in indices}
        first, pages = layouts[indices[0]], integer(what, "pages", pages, 1)
        for each, layout in layouts.items():
            if pages * first.size % layout.size:
                raise ValueError(
                    f"{what}: its {pages * first.size:,} bytes must be whole pages of index {each}, which "
                    f"have {layout.size:,}"
                )
        address = _address_on(on, integer(what, "offset", offset, 0), pages * first.size)
        for other in self._circular_buffers:
            if (taken := set(indices) & set(other.indices)) and (where := set(places) & set(other.cores)):
                raise ValueError(
                    f"{what}: core {min(where)} already has index {min(taken)}, from {other.origin}; "
                    "use another index"
                )
        others = tuple((each, layout) for each, layout in layouts.items() if layout != first)
        self._circular_buffers.append(
            CircularBufferSpec(
                places,
                indices,
                pages,
                first.size,
                first.format,
                _origin(),
                first.tile,
                others,
                address,
                on is not None,
            )
        )
        if on is not None:
            self._held.append(on)
            _warn_of_cores_without_shards(on, places, indices[0])

    def semaphore(self, cores: _Cores, initial: int = 0) -> int:
        """Give each core a semaphore, and return the id that `get_semaphore` takes on all of them."""
        places = _cores("semaphore", cores)
        (value,) = _words("semaphore", "initial", [initial])
        taken = {other.id for other in self._semaphores if not set(places).isdisjoint(other.cores)}
        free = [each for each in range(SEMAPHORES_PER_CORE) if each not in taken]
        if not free:
            raise ResourceError(
                f"semaphore: a core has {SEMAPHORES_PER_CORE} semaphores, and no id is left that is free on "
                f"all of these cores; reuse one ({_origin()})"
            )
        self._semaphores.append(SemaphoreSpec(places, free[0], value, _origin()))
        return free[0]

    def reader(
        self,
        kernel: Path | str,
        cores: _Cores,
        *,
        noc: int = 0,
        processor: int = 1,
        **options: Unpack[_KernelOptions],
    ) -> None:
        """Add a data-movement kernel, by default on RISC-V 1 and NoC 0."""
        self._add("reader", kernel, cores, options, **_movement("reader", noc, processor))

    def writer(
        self,
        kernel: Path | str,
        cores: _Cores,
        *,
        noc: int = 1,
        processor: int = 0,
        **options: Unpack[_KernelOptions],
    ) -> None:
        """Add a data-movement kernel, by default on RISC-V 0 and NoC 1."""
        self._add("writer", kernel, cores, options, **_movement("writer", noc, processor))

    def compute(
        self,
        kernel: Path | str,
        cores: _Cores,
        *,
        fp32_dst: bool = False,
        unpack_to_dst: Iterable[int] = (),
        dst_full_sync: bool = False,
        fidelity: str = "HiFi4",
        approx: bool = False,
        precise_bfp8: bool = False,
        **options: Unpack[_KernelOptions],
    ) -> None:
        """Add a compute kernel. `unpack_to_dst` lists the float32 buffers that reach Dst with every bit."""
        spelling = next((each for each in FIDELITIES if each.lower() == str(fidelity).lower()), None)
        if spelling is None:
            raise ValueError(f"compute: fidelity must be one of {', '.join(FIDELITIES)}, got {fidelity!r}")
        direct = tuple(sorted(set(_words("compute", "unpack_to_dst", unpack_to_dst))))
        config = ComputeConfig(
            bool(fp32_dst), direct, bool(dst_full_sync), spelling, bool(approx), bool(precise_bfp8)
        )
        self._add("compute", kernel, cores, options, compute=config)

    def _add(
        self, role: Role, kernel: Path | str, cores: _Cores, options: _KernelOptions, **config: Any
    ) -> None:
        if unknown := sorted(set(options) - set(_KernelOptions.__annotations__)):
            known = ", ".join(_KernelOptions.__annotations__)
            raise TypeError(f"{role}: there is no option {unknown[0]!r}; every kernel takes {known}")
        places = _cores(role, cores)
        text, path = _source(role, kernel)
        spec = KernelSpec(
            role=role,
            name=self._file_name(Path(f"{role}.cpp") if path is None else path, text),
            text=text,
            path=path,
            cores=places,
            args=_args_by_core(role, options.get("args", ()), places),
            common_args=_words(role, "common_args", options.get("common_args", ())),
            compile_args=_words(role, "compile_args", options.get("compile_args", ())),
            named_args=_named_args(role, options.get("named_args", {})),
            defines=_defines(role, options.get("defines", {})),
            include_dirs=_folders(role, options.get("include_dirs", ())),
            origin=_origin(),
            **config,
        )
        count = len(spec.common_args) + max(map(len, spec.args.values()))
        if count > MAX_RUNTIME_ARGS:
            raise ResourceError(
                f"{role}: a kernel takes at most {MAX_RUNTIME_ARGS} run-time arguments, common ones "
                f"included, got {count}; pass the rest in a buffer ({spec.origin})"
            )
        for other in self._kernels:
            _check_neighbours(spec, other)
        self._kernels.append(spec)
        self._held += buffers_named_by(spec)

    def _as_it_is_now(self) -> "Program":
        """Itself, unless a kernel's file has been edited.

        A file that is gone has nothing newer, and one that was rewritten between two kernels stands for both.
        """
        read = {(kernel.path, kernel.text) for kernel in self._kernels}
        versions = Counter(path for path, _ in read)
        edited = {
            path: now
            for path, text in read
            if path and versions[path] == 1 and path.is_file() and (now := _source("kernel", path)[0]) != text
        }
        if not edited:
            return self
        program = copy.copy(self)
        program._kernels = []
        for kernel in self._kernels:
            text = edited.get(kernel.path, kernel.text) if kernel.path else kernel.text
            spec = replace(kernel, name=program._file_name(Path(kernel.name), text), text=text)
            program._kernels.append(spec)
        return program

    def _file_name(self, path: Path, text: str) -> str:
        texts = {kernel.name: kernel.text for kernel in self._kernels}
        name, copies = path.name, 1
        while texts.get(name, text) != text or name in _PROJECT_FILES:
            copies += 1
            name = f"{path.stem}_{copies}{path.suffix}"
        return name


def _page_layout(index: int, dtype: Any, page_size: Any, tile: Any) -> PageLayout:
    what = "circular_buffer"
    if isinstance(dtype, Mapping) and index not in dtype:
        raise ValueError(f"{what}: dtype has no entry for index {index}")
    format = data_format(what, dtype[index] if isinstance(dtype, Mapping) else dtype)
    shape = tile_shape(what, tile.get(index, WHOLE_TILE) if isinstance(tile, Mapping) else tile)
    size = page_size.get(index) if isinstance(page_size, Mapping) else page_size
    return PageLayout(
        tile_bytes(format, shape) if size is None else integer(what, "page_size", size, 1), format, shape
    )


def _address_on(buffer: object, offset: int, size: int) -> int | None:
    what = "circular_buffer"
    if buffer is None:
        if offset:
            raise ValueError(f"{what}: offset= counts from the start of a buffer; pass that as on=")
        return None
    if not isinstance(buffer, TenstorrentBuffer) or buffer._region.memory != "l1":
        raise TypeError(f"{what}: on must be a whole buffer that was made with memory='l1', got {buffer!r}")
    if offset % L1_ALIGNMENT:
        raise ValueError(f"{what}: offset must be a multiple of {L1_ALIGNMENT} bytes, got {offset}")
    if offset + size > len(buffer._extent):
        raise ResourceError(
            f"{what}: it ends at byte {offset + size:,} of the buffer that it lies on, which has "
            f"{len(buffer._extent):,} on each core; use fewer pages ({_origin()})"
        )
    return buffer._extent.start + offset


def _warn_of_cores_without_shards(buffer: TenstorrentBuffer, cores: Iterable[Core], index: int) -> None:
    """Metalium lets it pass, as a buffer has its addresses on every core."""
    sharding = buffer._region.sharding
    if sharding and (bare := set(cores) - set(sharding.cores[: sharding.shards])):
        warnings.warn(
            f"circular_buffer: cb{index} lies on a buffer that has no shard on core {min(bare)}, so its "
            f"pages there are no part of that buffer ({_origin()})",
            RuntimeWarning,
            stacklevel=user_frame()[1],
        )


def _check_neighbours(new: KernelSpec, old: KernelSpec) -> None:
    if (new.processor is None) != (old.processor is None) or not (shared := set(new.cores) & set(old.cores)):
        return
    clash = f"{new.role}: core {min(shared)} already has a {old.role}"
    if new.processor is None:
        raise ValueError(f"{clash} kernel, from {old.origin}, and a core runs only one")
    if new.processor == old.processor:
        raise ValueError(
            f"{clash} on processor {old.processor}, from {old.origin}; a core has two data-movement "
            f"processors, so pass processor={1 - new.processor} to one of them"
        )
    if new.noc == old.noc:
        raise ValueError(
            f"{clash} on NoC {old.noc}, from {old.origin}, and two kernels that share a NoC hang the chip; "
            f"pass noc={1 - new.noc} to one of them"
        )


def _origin() -> str:
    if given := origin.get():
        return given
    frame, _ = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _movement(what: str, noc: int, processor: int) -> dict[str, int]:
    config = {"noc": noc, "processor": processor}
    for name, value in config.items():
        if value not in (0, 1):
            raise ValueError(f"{what}: {name} must be 0 or 1, got {value!r}")
    return {name: int(value) for name, value in config.items()}


def _cores(what: str, cores: Any) -> tuple[Core, ...]:
    try:
        items = list(cores)
        if items and not isinstance(items[0], Iterable):
            items = [items]
        places = tuple((operator.index(x), operator.index(y)) for x, y in items)
    except (TypeError, ValueError):
        raise TypeError(
            f"{what}: cores must be an (x, y) of integers or a list of them, got {cores!r}"
        ) from None
    if not places:
        raise ValueError(f"{what}: the list of cores is empty; give at least one (x, y)")
    if len(set(places)) < len(places):
        repeated = next(core for core in places if places.count(core) > 1)
        raise ValueError(f"{what}: core {repeated} is listed twice")
    return places


def _words(what: str, name: str, values: Any) -> tuple[int, ...]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{what}: {name} must be a list of integers, got {values!r}")
    words = []
    for value in values:
        try:
            word = operator.index(int(value) if isinstance(value, np.bool_) else value)
        except TypeError:
            remedy = ""
            if hasattr(value, "accessor_args"):
                remedy = "; pass the buffer's .address"
            elif isinstance(value, float | np.floating):
                remedy = f"; pass a float's bits, as np.float32({value}).view(np.uint32)"
            raise TypeError(f"{what}: {name} must hold integers, got {value!r}{remedy}") from None
        if not -(1 << 31) <= word < 1 << 32:
            raise ValueError(f"{what}: {name} must hold 32-bit integers, got {word}")
        words.append(word & 0xFFFFFFFF)
    return tuple(words)


def _args_by_core(what: str, args: Any, cores: tuple[Core, ...]) -> dict[Core, tuple[int, ...]]:
    if not isinstance(args, Mapping):
        return dict.fromkeys(cores, _words(what, "args", args))
    by_core: dict[Core, tuple[int, ...]] = dict.fromkeys(cores, ())
    for core, values in args.items():
        if core not in by_core:
            raise ValueError(
                f"{what}: args has an entry for {core!r}, which is not one of the kernel's cores"
            )
        by_core[core] = _words(what, "args", values)
    return by_core


def _named_args(what: str, named: Mapping[str, SupportsIndex]) -> dict[str, int]:
    _check_names(what, "named_args", named, _IDENTIFIER)
    return dict(zip(named, _words(what, "named_args", named.values()), strict=True))


def _defines(what: str, defines: Mapping[str, object]) -> dict[str, str]:
    _check_names(what, "defines", defines, _MACRO)
    texts = {
        name: "" if value is None else str(int(value) if isinstance(value, bool) else value)
        for name, value in defines.items()
    }
    for name, text in texts.items():
        if re.search(r"[\r\n\0]|\\\s*$", text):
            raise ValueError(f"{what}: the value of define {name} must be one line, got {text!r}")
    return texts


def _check_names(what: str, option: str, mapping: object, pattern: re.Pattern[str]) -> None:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{what}: {option} must be a mapping from name to value, got {mapping!r}")
    for name in mapping:
        if not isinstance(name, str) or not pattern.fullmatch(name):
            raise ValueError(f"{what}: the names in {option} must be C++ identifiers, got {name!r}")


def _folders(what: str, folders: Iterable[Path | str]) -> tuple[Path, ...]:
    if isinstance(folders, str | Path):
        folders = [folders]
    paths = tuple(Path(folder).absolute() for folder in folders)
    for path in paths:
        if not path.is_dir():
            raise ValueError(f"{what}: include_dirs must list folders, and {path} is not one")
    return paths


def _source(what: str, kernel: object) -> tuple[str, Path | None]:
    if isinstance(kernel, str):
        if re.fullmatch(r"[^\n;{}#]*\.(cpp|cc|cxx|c|hpp|h)", kernel, re.IGNORECASE):
            raise TypeError(f"{what}: a string is source text; to name a file, pass Path({kernel!r})")
        return kernel.removeprefix("\ufeff").replace("\r\n", "\n"), None
    if not isinstance(kernel, Path):
        raise TypeError(f"{what}: a kernel is a Path or source text, got {type(kernel).__name__}")
    if kernel.is_file() and (size := kernel.stat().st_size) > _MAX_SOURCE_BYTES:
        raise CompileError(f"{what}: a kernel has at most {_MAX_SOURCE_BYTES} bytes; {kernel} has {size}")
    return read_source(kernel), kernel.absolute()
