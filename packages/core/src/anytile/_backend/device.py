"""The part of a device that is the same for every vendor."""

from __future__ import annotations

import math
import operator
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from anytile import _registry, _text
from anytile._backend.arrays import element_type, host_array, untraced_by_torch
from anytile._backend.buffer import HostBuffer
from anytile._backend.kernel import BaseKernel
from anytile._backend.launches import BlockLaunch, Launch, Launcher
from anytile._backend.memory import Memory, private_memory, shared_memory
from anytile._dtypes import ARRAY_TYPES, Array, DType
from anytile._errors import ResourceError
from anytile._ir.block import BlockKernel, Signature
from anytile._ir.function import Function, Table
from anytile._ir.target import Target
from anytile._options import check_options
from anytile._passes.binding import Geometry
from anytile._passes.group import Group
from anytile._protocols import Buffer, Device, Kernel, Tile, TileKind
from anytile._registry import DeviceSpec

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

HOST_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class TileInfo:
    """Implements `anytile.Tile`."""

    col: int
    row: int
    kind: TileKind
    memory: int


class BaseDevice:
    """Implements `anytile.Device`, given `generate` and `load`.

    A vendor's class takes a `DeviceSpec` and its own keyword-only options.
    """

    element_types: tuple[DType, ...] = ()
    """What a buffer may hold for the vendor's own programs, beyond the types of a traced function."""
    in_process = False
    """Whether kernels run in this process, and so use contiguous host arrays in place. If not, every
    buffer is in shared memory, and host arrays are staged."""
    reads_own_layouts = False
    """Whether a launcher gets an input buffer that is not row-major as it is. See `Pointer.row_major`."""
    granule = 4096
    """Shared memory is padded to a multiple of this many bytes, so that kernels can move whole tiles."""
    most_reads = 128
    """The arrays and views that one launch may read. A function that has more takes several launches."""

    matmul_error = 1e-6
    """The most that a short bfloat16 matmul's sums are off, as a share of `abs(a) @ abs(b)`."""

    compiler_target: Target | None = None
    word = 1

    def __init__(
        self,
        spec: DeviceSpec,
        tiles: Sequence[Tile],
        target: Target | None = None,
        *,
        capacity: int = HOST_MEMORY,
    ) -> None:
        """`target` sizes the kernels that `generate` gets. `capacity` is its bytes for buffers."""
        self.buffer_types = tuple(dict.fromkeys((*self.element_types, *ARRAY_TYPES)))
        if target:
            self.compiler_target, self.word = target, target.word
        self.spec = spec
        self.name = spec.name
        self.runtime = spec.runtime
        self.tiles = tuple(tiles)
        self.closed = False
        self._capacity = capacity
        self._ledger = _Ledger()
        self._constants: weakref.WeakKeyDictionary[Table, HostBuffer] = weakref.WeakKeyDictionary()

    # What a vendor writes.

    def generate(self, kernel: BlockKernel, options: Any) -> Mapping[str, str]:
        """Write the sources, with a `Makefile`, that compute a kernel."""
        raise NotImplementedError

    def generate_for(self, kernel: BlockKernel, geometry: Geometry, options: Any) -> Mapping[str, str]:
        """Override this instead if some of the sources hold a launch's sizes."""
        return self.generate(kernel, options)

    def load(self, sources: Mapping[str, str], signature: Signature, options: Any) -> Launcher:
        """Compile `sources`, which the user's `postprocess` may have changed."""
        raise NotImplementedError

    def kernel_options(self) -> Any:
        """Check the keyword-only options of a native or traced kernel. What it returns goes to `generate`.

        `tiles`, if it takes that, is a tuple of some but not all of the compute tiles, in the device's order.
        """
        return None

    def make_kernel(self, what: object, **options: Any) -> BaseKernel:
        """Override this to take the vendor's own programs, and pass everything else on."""
        check_options(f"a kernel on {self.name}", self.kernel_options, options)
        # The compiler is imported on demand, as a vendor's own programs need none of it.
        from anytile._backend.traced import TracedKernel

        return TracedKernel(self, what, self.kernel_options(**options))

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> HostBuffer:
        """Make a buffer. An override may add keyword-only options, which `buffer` and `empty` then take."""
        return HostBuffer(self, shape, dtype, self.reserve(math.prod(shape) * dtype.itemsize))

    def weight_options(self, shape: tuple[int, ...], dtype: DType) -> Mapping[str, Any]:
        """The options of `buffer` that best suit a matrix that is only ever multiplied."""
        return {}

    def release(self) -> None:
        """Stop workers and let go of the chip. Called once, by `close`."""

    def target_for(self, group: Group, options: Any) -> Target:
        """Override this to size blocks by the work, or by the kernel's options."""
        if self.compiler_target is None:
            raise TypeError(f"{type(self).__name__} passes BaseDevice no Target; see docs/new-vendor.md")
        return self.compiler_target

    def exported_driver(self) -> Mapping[str, str]:
        """What lets an export run by itself: a `driver.py`, as `_export/run.py` describes, and its files."""
        return {}

    def launch(self, function: Function, group: Group, native: str | None, options: Any) -> Launch:
        from anytile._passes.tiling import tile

        return BlockLaunch(self, tile(group, self.target_for(group, options), function.name, native), options)

    def launch_routine(self, function: Function, group: Group, options: Any) -> Launch:
        """Override this for those that the `Target` has in its library. Core has a kernel for attention."""
        from anytile._passes.attention import tile_attention

        assert self.compiler_target
        return BlockLaunch(self, tile_attention(group, self.compiler_target, function.name), options)

    # What a vendor calls.

    def reserve(self, nbytes: int) -> Memory:
        """Take memory for a buffer out of the device's capacity, until it is collected."""
        free = self._capacity - self._ledger.used
        if nbytes > min(free, HOST_MEMORY):
            holder, has = (self.name, free) if nbytes > free else ("the host that simulates it", HOST_MEMORY)
            raise ResourceError(
                f"cannot allocate {_text.size(nbytes)} on {self.name}: {holder} has {_text.size(has)} of "
                "memory for it; drop buffers that are no longer needed, or split the work"
            )
        try:
            if self.in_process:
                return private_memory(nbytes)
            memory = shared_memory(-(-nbytes // self.granule) * self.granule)
        except MemoryError as error:
            raise ResourceError(
                f"cannot allocate {_text.size(nbytes)} on {self.name}: the host is out of memory or of "
                "mappings; drop buffers that are no longer needed"
            ) from error
        self._ledger.charge(memory.bytes, nbytes)
        return memory

    def constant(self, table: Table) -> HostBuffer:
        """It stays on the device for as long as any kernel has the table."""
        if (buffer := self._constants.get(table)) is None:
            buffer = self._constants[table] = self.buffer(table.array)
        return buffer

    def check_open(self, operation: str) -> None:
        if self.closed:
            raise ValueError(f"{operation}: device {self.name} is closed; open another with anytile.device()")

    # The protocol.

    @untraced_by_torch
    def buffer(self, array: ArrayLike, **options: Any) -> HostBuffer:
        source = host_array(array, "buffer: the array")
        buffer = self._new("buffer", source.shape, source.dtype, options)
        buffer.store(source)
        return buffer

    @untraced_by_torch
    def empty(self, shape: int | Sequence[int], dtype: DTypeLike, **options: Any) -> HostBuffer:
        return self._new("empty", _as_shape(shape), np.dtype(dtype), options)

    @overload
    def kernel(self, what: str | np.ufunc, **options: Any) -> Kernel[Buffer]: ...
    @overload
    def kernel(self, what: Callable[..., Array], **options: Any) -> Kernel[Buffer]: ...
    @overload
    def kernel(self, what: Callable[..., tuple[Any, ...]], **options: Any) -> Kernel[tuple[Buffer, ...]]: ...
    @overload
    def kernel(self, what: object, **options: Any) -> Kernel[Any]: ...
    @untraced_by_torch
    def kernel(self, what: object, **options: Any) -> Kernel[Any]:
        self.check_open("kernel")
        own_options = {name: value for name, value in options.items() if name not in ("postprocess", "dtype")}
        if tiles := self._chosen_tiles(own_options.pop("tiles", None)):
            own_options["tiles"] = tiles
        kernel = self.make_kernel(what, **own_options)
        if options.get("dtype") is not None:
            kernel.set_result_types(options["dtype"])
        if options.get("tiles") is not None:
            options["tiles"] = tiles  # the user's list may change, or be an iterator
        kernel.describe(what, options)
        return kernel

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.release()

    def __enter__(self) -> Self:
        self.check_open("with")
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        spec = self.spec
        options = {**spec.options, **({"check": "all"} if spec.checks_all else {})}
        return _reopen, (spec.name, spec.runtime, spec.index, spec.timeout, options)

    def __deepcopy__(self, memo: Any) -> Self:
        """A copy of a buffer or kernel stays on the device of its original."""
        return self

    def __repr__(self) -> str:
        return f"<Device {self.name} ({self.runtime}){', closed' if self.closed else ''}>"

    def _chosen_tiles(self, chosen: Any) -> tuple[Tile, ...] | None:
        """None for all of them."""
        if chosen is None:
            return None
        compute = [tile for tile in self.tiles if tile.kind is TileKind.COMPUTE]
        remedy = "pass a list of some of dev.tiles whose kind is TileKind.COMPUTE"
        if isinstance(chosen, Tile | str) or not np.iterable(chosen):
            raise TypeError(f"kernel: tiles= cannot be {chosen!r}; {remedy}")
        chosen = list(chosen)
        for each in chosen:
            if each not in compute:
                raise ValueError(
                    f"kernel: tiles= has {each!r}, which is no compute tile of {self.name}; {remedy}"
                )
            if chosen.count(each) > 1:
                raise ValueError(f"kernel: tiles= has {each!r} twice; name each tile once")
        if not chosen:
            raise ValueError(f"kernel: tiles= is empty; {remedy}")
        return tuple(tile for tile in compute if tile in chosen) if len(chosen) < len(compute) else None

    def _new(
        self, operation: str, shape: tuple[int, ...], dtype: DType, options: Mapping[str, Any]
    ) -> HostBuffer:
        self.check_open(operation)
        check_options(f"{operation} on {self.name}", self.allocate, options)
        native = element_type(dtype, self.buffer_types, f"{operation}: the element type")
        return self.allocate(shape, native, **options)


class _Ledger:
    """Counts the bytes of live buffers. It has no lock, which a fork could leave taken."""

    def __init__(self) -> None:
        self.used = 0

    def charge(self, owner: object, nbytes: int) -> None:
        self._add(nbytes)
        weakref.finalize(owner, self._add, -nbytes).atexit = False

    def _add(self, nbytes: int) -> None:
        self.used += nbytes  # Python switches threads only at calls and loops


def _as_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise TypeError(
            f"empty: the shape must be a whole number or a sequence of them, not {shape!r}"
        ) from None
    if any(size < 0 for size in sizes):
        raise ValueError(f"empty: the shape cannot have a negative size, as {sizes} has")
    return sizes


_reopened: dict[str, BaseDevice] = {}


def _reopen(name: str, runtime: str, index: int, timeout: float, options: dict[str, Any]) -> Device:
    """Unpickle a device. A process opens each description once, so that tasks share its worker."""
    key = repr((name, runtime, index, timeout, sorted(options.items())))
    if key not in _reopened or _reopened[key].closed:
        device = _registry.device(name, runtime=runtime, index=index, timeout=timeout, **options)
        assert isinstance(device, BaseDevice)
        if key in _reopened and _reopened[key].closed:
            del _reopened[key]
        _reopened.setdefault(key, device)
    return _reopened[key]
