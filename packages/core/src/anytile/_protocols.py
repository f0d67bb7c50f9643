"""The four protocols that every vendor implements and every application is written against."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar, overload, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    from anytile._report import Report

Postprocess: TypeAlias = Callable[[str, str], str]
Result_co = TypeVar("Result_co", covariant=True)
Out = TypeVar("Out")


class TileKind(enum.Enum):
    COMPUTE = "compute"
    MEMORY = "memory"
    IO = "io"


@runtime_checkable
class Tile(Protocol):
    """A place on the chip, not a block of data: a core, a memory, a compute unit or a port."""

    @property
    def col(self) -> int: ...

    @property
    def row(self) -> int: ...

    @property
    def kind(self) -> TileKind: ...

    @property
    def memory(self) -> int:
        """The bytes of memory local to the tile."""


@runtime_checkable
class Buffer(Protocol):
    """An array in a device's memory, which it holds until it is collected."""

    @property
    def device(self) -> Device: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def ndim(self) -> int: ...

    @property
    def size(self) -> int: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any) -> Buffer:
        """Like the four below, a view: it copies nothing, and serves wherever a buffer does."""

    def reshape(self, *shape: int | Sequence[int]) -> Buffer: ...

    def transpose(self, *axes: int | Sequence[int]) -> Buffer: ...

    @property
    def T(self) -> Buffer: ...

    if TYPE_CHECKING:  # Python 3.11's isinstance would evaluate it, and a vector has none

        @property
        def mT(self) -> Buffer: ...

    def write(self, array: ArrayLike) -> None:
        """Replace the contents with a host array of the same shape and type."""

    def numpy(self) -> NDArray[Any]:
        """Return a copy of the contents. This still works once the device is closed."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]: ...

    def __dlpack__(self, **options: Any) -> Any:
        """Export the contents, sharing the memory where the layout allows."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


@runtime_checkable
class Kernel(Protocol[Result_co]):
    """A computation for one device. It compiles when it first meets a kind of input."""

    @property
    def name(self) -> str: ...

    @property
    def device(self) -> Device: ...

    @overload
    def __call__(self, *inputs: object, out: None = None, **named: object) -> Result_co: ...
    @overload
    def __call__(self, *inputs: object, out: Out, **named: object) -> Out: ...
    def __call__(self, *inputs: object, out: Any = None, **named: object) -> Any:
        """Run to the end without holding the GIL, and return a Buffer or a tuple of them.

        Inputs are Buffers of this device, host arrays or scalars. `out` takes Buffers or writable
        host arrays, may be an input, and is what the call returns.
        """

    def sources(self, *inputs: object, **named: object) -> dict[str, str]:
        """Map file names to the text compiled for such inputs, with a Makefile for the vendor's tools."""

    def profile(self, *inputs: object, **named: object) -> Report:
        """Run, and report where the time went."""


@runtime_checkable
class Device(Protocol):
    """An open chip or simulator. Threads may share one."""

    @property
    def name(self) -> str:
        """The full spec, such as `npu:npu1`."""

    @property
    def runtime(self) -> str: ...

    @property
    def tiles(self) -> Sequence[Tile]: ...

    def buffer(self, array: ArrayLike) -> Buffer:
        """Copy a host array to the device. Raises `ResourceError` if it does not fit."""

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """Allocate a buffer whose contents are unspecified."""

    @overload
    def kernel(self, what: str | np.ufunc, **options: Any) -> Kernel[Buffer]: ...
    @overload
    def kernel(self, what: Callable[..., NDArray[Any]], **options: Any) -> Kernel[Buffer]: ...
    @overload
    def kernel(self, what: Callable[..., tuple[Any, ...]], **options: Any) -> Kernel[tuple[Buffer, ...]]: ...
    @overload
    def kernel(self, what: object, **options: Any) -> Kernel[Any]: ...
    def kernel(self, what: object, **options: Any) -> Kernel[Any]:
        """Make a kernel of `"exp"`, `"vecadd"`, a NumPy function, or a vendor's own program.

        Every device takes `postprocess=f`: `f(name, text)` sees each source but the Makefile before it
        is compiled, and what it returns is what runs. For a function, `dtype=` sets the types of the results,
        and `tiles=` lists the compute tiles that it may run on.
        """

    def close(self) -> None:
        """Release the chip or stop the simulator. Closing twice is harmless."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...
