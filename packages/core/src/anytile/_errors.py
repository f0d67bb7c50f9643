"""The errors that anytile raises, beside `TypeError` and `ValueError` for wrong arguments."""

from collections.abc import Mapping


class AnytileError(Exception):
    """The base of every anytile error. The device that raised one still works."""

    def __repr__(self) -> str:
        """The headline alone: the rest is source lines, or pages of a compiler's output."""
        headline = str(self).partition("\n")[0]
        return f"{type(self).__name__}({headline!r})"


class DeviceUnavailable(AnytileError):
    """An extra, SDK, compiler or card is missing, or the spec is unknown."""


class CompileError(AnytileError):
    """A function cannot be traced, or source does not compile."""


class ResourceError(AnytileError):
    """A design or buffer does not fit: memory, channels, descriptors, area or a stated limit."""


class DeadlockError(AnytileError):
    """No actor can go on."""

    depths: dict[str, int | list[int]] | None
    """Channel depths that let the program finish, as the user would write them, if any were found."""

    def __init__(self, message: str, depths: Mapping[str, int | list[int]] | None = None) -> None:
        super().__init__(message)
        self.depths = None if depths is None else dict(depths)


class KernelFault(AnytileError):
    """A kernel crashed, timed out, or broke a rule of the hardware."""
