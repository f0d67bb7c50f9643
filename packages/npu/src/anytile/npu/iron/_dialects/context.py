"""`aie.extras.context`: where a design that is written operation by operation ends up."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from anytile import CompileError
from anytile.backend.support import user_line
from anytile.npu.iron.kernel import noting_sources
from anytile.npu.iron.program import Module

__all__ = ["mlir_mod_ctx"]


class MLIRContext:
    def __init__(self) -> None:
        self.built: Module | None = None

    @property
    def module(self) -> Module:
        if self.built is None:
            raise CompileError(f"the module is empty until a function is decorated with @device{user_line()}")
        return self.built

    def __str__(self) -> str:
        return str(self.module)


_open: ContextVar[MLIRContext | None] = ContextVar("context", default=None)


@contextmanager
def mlir_mod_ctx(**options: object) -> Iterator[MLIRContext]:
    token = _open.set(context := MLIRContext())
    try:
        with noting_sources():
            yield context
    finally:
        _open.reset(token)


def open_context() -> MLIRContext:
    if (context := _open.get()) is None:
        raise CompileError(f"@device belongs inside `with mlir_mod_ctx() as ctx`{user_line()}")
    if context.built is not None:
        raise CompileError(f"a module with a second @device is not supported{user_line()}")
    return context
