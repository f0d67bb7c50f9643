"""The MLIR that is being built while a design's functions run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from anytile import CompileError, ResourceError
from anytile.backend.support import user_frame, user_line
from anytile.npu._mlir import aie, aiex, dma, objectfifo
from anytile.npu._mlir.syntax import Site, set_site, site_of
from anytile.npu.iron.device import Device, Tile

Op = TypeVar("Op", bound=Operation)
T = TypeVar("T")
Body: TypeAlias = Literal["core", "sequence", "dma"]

DEEPEST_NESTING = 32
MOST_OPERATIONS = 200_000

_BODIES = {
    "core": "a Worker's function",
    "sequence": "a runtime sequence",
    "dma": "a DMA program",
    None: "a Worker's function or a sequence",
}
_ORDER: list[tuple[type[Operation], ...]] = [
    (aie.LogicalTileOp, aie.TileOp),
    (objectfifo.FifoOp, objectfifo.AllocateOp),
    (objectfifo.LinkOp,),
    (aie.BufferOp, aie.LockOp),
    (dma.FlowOp, dma.PacketFlowOp, dma.CascadeFlowOp, dma.AllocationOp),
    (func.FuncOp,),
    (aie.CoreOp,),
    (dma.ProgramOp,),
    (aie.SequenceOp,),
]


def here() -> Site:
    """The user's line that is running."""
    frame, _ = user_frame()
    return Site(frame.f_code.co_filename, frame.f_lineno)


class Recording:
    """One `aie.device`. What an IRON object became is kept here, so the object can serve again."""

    def __init__(self, device: Device, name: str = "main") -> None:
        self.device = Device(device.resolve())
        self.name = name
        self.blocks: list[Block] = []
        """Those that are open, the innermost last."""
        self.body: Body | None = None
        self.core: SSAValue | None = None
        """The tile of the core, or the DMA program, that is being recorded."""
        self.replayed: Site | None = None
        """The line that asked for a step which runs only now."""
        self._declared: dict[int, Operation] = {}
        self._made: dict[int, tuple[object, Any]] = {}
        self._symbols: set[str] = set()
        self._emitted = 0

    def once(self, owner: object, make: Callable[[], T]) -> T:
        """What `make` gave when this recording first met `owner`."""
        if id(owner) not in self._made:
            self._made[id(owner)] = owner, make()
        made: T = self._made[id(owner)][1]
        return made

    def symbol(self, wanted: str) -> str:
        """The name, with a number after it if it is taken."""
        name, number = wanted, 0
        while name in self._symbols:
            name = f"{wanted}_{(number := number + 1)}"
        self._symbols.add(name)
        return name

    def declare(self, op: Op, site: Site | None = None) -> Op:
        """Put an operation directly inside the device."""
        if id(op) not in self._declared:
            site = site or self.replayed or here()
            set_site(op, site.file, site.line)
            self._declared[id(op)] = op
        return op

    def tile(self, tile: Tile, site: Site) -> SSAValue:
        try:
            self.device.resolve_tile(tile)
        except ValueError as error:
            raise ValueError(f"{site}: {error}") from None
        return self.declare(tile.op, site).result

    def emit(self, op: Op) -> Op:
        """Put an operation at the end of the innermost block."""
        for operand in op.operands:
            owner = operand.owner
            block = owner if isinstance(owner, Block) else owner.parent
            if block is not None and block not in self.blocks:
                made = owner.parent_op() if isinstance(owner, Block) else owner
                raise CompileError(
                    f"a value from {site_of(made or op)} is used outside the range_, if_ or function that "
                    f"made it; carry it in a Buffer, or with iter_args{user_line()}"
                )
        self._emitted += 1
        if self._emitted > MOST_OPERATIONS:
            raise ResourceError(
                f"a design has at most {MOST_OPERATIONS:,} operations; "
                f"Python's range unrolls a loop, so use range_{user_line()}"
            )
        site = self.replayed or here()
        set_site(op, site.file, site.line)
        self.blocks[-1].add_op(op)
        return op

    def open(self, block: Block) -> None:
        if len(self.blocks) > DEEPEST_NESTING:
            raise ResourceError(f"range_ and if_ nest at most {DEEPEST_NESTING} deep{user_line()}")
        self.blocks.append(block)

    def close(self, block: Block) -> None:
        if (innermost := self.blocks.pop()) is not block:
            self._abandoned(innermost)

    @staticmethod
    def _abandoned(loop: Block) -> NoReturn:
        op = loop.parent_op()
        assert op is not None
        raise CompileError(
            f"{site_of(op)}: this range_ was left by break or return; its body runs once, to be recorded, "
            "so guard what follows with if_"
        )

    @contextmanager
    def inside(self, block: Block, body: Body, core: SSAValue | None = None) -> Iterator[None]:
        """Record a core, a function or the sequence, none of which sees the values of another."""
        around = self.blocks, self.body, self.core
        self.blocks, self.body, self.core = [block], body, core
        try:
            with self.active():
                yield
            self.close(block)
        finally:
            self.blocks, self.body, self.core = around

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def finish(self) -> ModuleOp:
        device = aie.DeviceOp(model=self.device.resolve().name, sym_name=self.name)
        for kinds in _ORDER:
            device.body.block.add_ops(op for op in self._declared.values() if isinstance(op, kinds))
        return ModuleOp(
            [*(op for op in self._declared.values() if isinstance(op, aiex.ScratchpadOp)), device]
        )


_active: ContextVar[Recording | None] = ContextVar("recording", default=None)


def active() -> Recording | None:
    return _active.get()


def current(what: str, body: Body | None = None) -> Recording:
    """The recording, if the function that is running may do `what`."""
    recording = _active.get()
    if recording is None or recording.body is None or body not in (None, recording.body):
        raise CompileError(f"{what} belongs inside {_BODIES[body]}{user_line()}")
    return recording


def emit(op: Op) -> Op:
    return current(op.name).emit(op)
