"""Lowers the `arith`, `math`, `scf`, `cf`, `memref` and `func` operations that cores and sequences share."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from xdsl.dialects import arith, builtin, func, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from anytile.npu._design.errors import refuse
from anytile.npu._design.netlist import Design
from anytile.npu._design.read import array_type
from anytile.npu._mlir import aie, standard
from anytile.npu._mlir.syntax import INDEX, Mixed, numpy_type
from anytile.npu._simulator.assembler import Assembler, Label

Registers: TypeAlias = tuple[int, ...]
"""One for a scalar. A memref has two: its object, and its offset in bytes."""

_INTEGER_OPS = {
    "arith.addi": "add",
    "arith.subi": "subtract",
    "arith.muli": "multiply",
    "arith.andi": "bit_and",
    "arith.ori": "bit_or",
    "arith.xori": "bit_xor",
    "arith.shli": "shift_left",
    "arith.shrsi": "shift_right",
    "arith.shrui": "shift_right_unsigned",
    "arith.divsi": "divide",
    "arith.divui": "divide_unsigned",
    "arith.floordivsi": "divide_floor",
    "arith.ceildivsi": "divide_ceiling",
    "arith.ceildivui": "divide_ceiling_unsigned",
    "arith.remsi": "remainder",
    "arith.remui": "remainder_unsigned",
    "arith.minsi": "minimum",
    "arith.maxsi": "maximum",
    "arith.minui": "minimum_unsigned",
    "arith.maxui": "maximum_unsigned",
    "math.absi": "absolute",
    "arith.index_cast": "sign_extend",
    "arith.extsi": "sign_extend",
    "arith.trunci": "sign_extend",
    "arith.fptosi": "float_to_integer",
    "arith.fptoui": "float_to_integer",
}
_FLOAT_OPS = {
    "arith.addf": "add_float",
    "arith.subf": "subtract_float",
    "arith.mulf": "multiply_float",
    "arith.divf": "divide_float",
    "arith.negf": "negate_float",
    "arith.minimumf": "minimum_float",
    "arith.maximumf": "maximum_float",
    "arith.minnumf": "minimum_number",
    "arith.maxnumf": "maximum_number",
    "math.absf": "absolute_float",
    "math.sqrt": "square_root",
    "arith.extf": "round_float",
    "arith.truncf": "round_float",
    "arith.sitofp": "integer_to_float",
}
_VIEWS = ("memref.cast", "memref.collapse_shape", "memref.expand_shape", "memref.memory_space_cast")

_LESS, _EQUAL, _GREATER, _UNORDERED = 1, 2, 4, 8
# In the order of MLIR's predicates: eq, ne, then lt, le, gt and ge, signed and unsigned.
_INTEGER_MASKS = (_EQUAL, _LESS | _GREATER, *(_LESS, _LESS | _EQUAL, _GREATER, _GREATER | _EQUAL) * 2)
_FIRST_UNSIGNED_PREDICATE = 6
_RELATIONS = (_EQUAL, _GREATER, _GREATER | _EQUAL, _LESS, _LESS | _EQUAL, _LESS | _GREATER)
_FLOAT_MASKS = (0, *_RELATIONS, 7, *(mask | _UNORDERED for mask in _RELATIONS), _UNORDERED, 15)

_STORAGE = ("bool", "int8", "int16", "int32", "int64", "bfloat16", "float32", "float64")


class ScalarLowering(abc.ABC):
    def __init__(self, design: Design) -> None:
        self.design = design
        self.asm = Assembler()
        self.zero = -1  # made by `lower`, after the registers of any arguments
        self._values: dict[SSAValue, Registers] = {}
        self._handlers: dict[str, Callable[[Any], None]] = {
            **dict.fromkeys(_INTEGER_OPS, self._integer),
            **dict.fromkeys(_FLOAT_OPS, self._float),
            **dict.fromkeys(_VIEWS, lambda op: self.define(op.results[0], *self.registers(op.operands[0]))),
            "memref.assume_alignment": lambda op: None,
            **dict.fromkeys(("arith.extui", "arith.index_castui", "arith.uitofp"), self._from_unsigned),
            "arith.constant": self._constant,
            "arith.cmpi": self._compare_integers,
            "arith.cmpf": self._compare_floats,
            "arith.select": self._select,
            "arith.bitcast": self._bitcast,
            "memref.load": self._load,
            "memref.store": self._store,
            "memref.copy": self._copy,
            "memref.subview": self._subview,
            "memref.reinterpret_cast": self._reinterpret,
            "memref.view": self._view,
            "scf.for": self._for,
            "affine.for": self._affine_for,
            "scf.while": self._while,
            "scf.if": self._if,
            "scf.index_switch": self._switch,
            "scf.execute_region": lambda op: self._region(op.regions[0], self._fresh(op.results)),
            "func.call": self._call,
        }

    @abc.abstractmethod
    def enter(self, op: Operation) -> None:
        """Set the assembler's site."""

    @abc.abstractmethod
    def lower_own(self, op: Operation) -> None:
        """Lower an operation that only this kind of script has, or refuse it."""

    @abc.abstractmethod
    def outer_value(self, value: SSAValue) -> Registers:
        """The registers of a value that the script uses, but the device defines."""

    def lower(self, body: Region) -> None:
        self.zero = self.asm.constant(0)
        self._region(body, [])

    def define(self, value: SSAValue, *registers: int) -> None:
        self._values[value] = registers

    def registers(self, value: SSAValue) -> Registers:
        if value not in self._values and isinstance(value.owner, arith.ConstantOp):
            self._constant(value.owner)
        return self._values[value] if value in self._values else self.outer_value(value)

    def scalar(self, number: Mixed) -> int:
        return self.asm.constant(number) if isinstance(number, int) else self.registers(number)[0]

    # Control flow. Values that meet are moved into registers made for the purpose.

    def _fresh(self, values: Sequence[SSAValue]) -> list[int]:
        for value in values:
            self.define(value, *(self.asm.register() for _ in range(1 + isinstance(value.type, MemRefType))))
        return self._flat(values)

    def _flat(self, values: Sequence[SSAValue]) -> list[int]:
        return [register for value in values for register in self.registers(value)]

    def _move(self, op: Operation, targets: Sequence[int], values: Sequence[SSAValue]) -> None:
        sources = self._flat(values)
        if len(sources) != len(targets):
            refuse(op, f"{op.name} does not pass the values that are expected of it")
        if not set(sources).isdisjoint(targets):
            sources = [self.asm.compute("move", source) for source in sources]
        for target, source in zip(targets, sources, strict=True):
            self.asm.emit("move", source, to=target)

    def _region(self, region: Region, results: Sequence[int], otherwise: Label | None = None) -> None:
        """Run a region, whose arguments are defined. An `scf.condition` that fails jumps to `otherwise`."""
        blocks = list(region.blocks)
        labels = {block: Label() for block in blocks}
        for block in blocks[1:]:
            self._fresh(block.args)
        end = Label()

        def branch(op: Operation, block: Block, arguments: Sequence[SSAValue]) -> None:
            self._move(op, self._flat(block.args), arguments)
            self.asm.jump("go_to", labels[block])

        for block in blocks:
            self.asm.mark(labels[block])
            for op in block.ops:
                self.enter(op)
                any_op: Any = op
                if handler := self._handlers.get(op.name):
                    handler(op)
                elif isinstance(op, scf.YieldOp | func.ReturnOp | aie.EndOp):
                    self._move(op, results, op.operands)
                    if block is not blocks[-1]:
                        self.asm.jump("go_to", end)
                elif isinstance(op, scf.ConditionOp) and otherwise:
                    self._move(op, results, op.operands[1:])
                    self.asm.jump("jump_unless", otherwise, self.scalar(op.operands[0]))
                elif op.name == "cf.br":
                    branch(op, any_op.successor, any_op.arguments)
                elif op.name == "cf.cond_br":
                    self.asm.jump("jump_unless", other := Label(), self.scalar(any_op.cond))
                    branch(op, any_op.then_block, any_op.then_arguments)
                    self.asm.mark(other)
                    branch(op, any_op.else_block, any_op.else_arguments)
                else:
                    self.lower_own(op)
        self.asm.mark(end)

    def _for(self, op: scf.ForOp) -> None:
        if (
            all(isinstance(inner, scf.ForOp | scf.YieldOp | arith.ConstantOp) for inner in op.walk())
            and not op.res
        ):
            return  # an idle core's endless loop
        if (step := self.asm.value_of(self.scalar(op.step))) is not None and step < 1:
            refuse(op, f"a loop's step must be positive, not {step}")
        index, *carried = self._fresh(op.body.block.args)
        self._move(op, [index, *carried], [op.lb, *op.iter_args])
        done = Label()
        self.asm.jump("jump_unless", done, self.asm.compute("compare", index, self.scalar(op.ub), _LESS))
        start = self.asm.mark()
        self._region(op.body, carried)
        self.enter(op)
        self.asm.jump("loop", start, self.scalar(op.step), self.scalar(op.ub), to=index)
        self.asm.mark(done)
        for result, argument in zip(op.results, op.body.block.args[1:], strict=True):
            self.define(result, *self.registers(argument))

    def _affine_for(self, op: standard.AffineForOp) -> None:
        if op.start < op.stop:
            (index,) = self._fresh(op.body.block.args)
            self.asm.emit("move", self.scalar(op.start), to=index)
            start = self.asm.mark()
            self._region(op.body, [])
            self.asm.jump("loop", start, self.scalar(op.step), self.scalar(op.stop), to=index)

    def _while(self, op: scf.WhileOp) -> None:
        before = self._fresh(op.before_region.block.args)
        after = self._fresh(op.after_region.block.args)
        self._move(op, before, op.arguments)
        start, done = self.asm.mark(), Label()
        self._region(op.before_region, after, done)
        self._region(op.after_region, before)
        self.asm.jump("go_to", start)
        self.asm.mark(done)
        for result, argument in zip(op.results, op.after_region.block.args, strict=True):
            self.define(result, *self.registers(argument))

    def _choose(self, op: Operation, cases: Sequence[tuple[int, Region]], default: Region) -> None:
        results, done = self._fresh(op.results), Label()
        for condition, region in cases:
            self.asm.jump("jump_unless", following := Label(), condition)
            self._region(region, results)
            self.asm.jump("go_to", done)
            self.asm.mark(following)
        self._region(default, results)
        self.asm.mark(done)

    def _if(self, op: scf.IfOp) -> None:
        self._choose(op, [(self.scalar(op.cond), op.true_region)], op.false_region)

    def _switch(self, op: scf.IndexSwitchOp) -> None:
        tests = [
            self.asm.compute("compare", self.scalar(op.arg), self.scalar(int(case)), _EQUAL)
            for case in op.cases.get_values()
        ]
        self._choose(op, list(zip(tests, op.case_regions, strict=True)), op.default_region)

    def _call(self, op: func.CallOp) -> None:
        callee = self.design.functions[op.callee.root_reference.data]
        if callee.is_declaration:
            self.lower_own(op)
            return
        for parameter, argument in zip(callee.body.blocks[0].args, op.arguments, strict=True):
            self.define(parameter, *self.registers(argument))
        self._region(callee.body, self._fresh(op.results))

    # Arithmetic.

    @staticmethod
    def _spare_bits(op: Operation, kind: Attribute) -> int:
        if kind == INDEX:
            return 0
        if not isinstance(kind, builtin.IntegerType) or not 0 < kind.bitwidth <= 64:
            refuse(op, f"{op.name} on {kind} is not supported; write vector code as a C++ kernel")
        return 64 - kind.bitwidth

    @staticmethod
    def _storage(op: Operation, kind: Attribute) -> int:
        name = str(numpy_type(kind)).removeprefix("u")
        if name not in _STORAGE:
            refuse(op, f"{op.name} on {kind} is not supported; write such code as a C++ kernel")
        return _STORAGE.index(name)

    def _result(self, op: Operation, opcode: str, c: int) -> None:
        a, b = (self.scalar(op.operands[index]) for index in (0, -1))
        self.define(op.results[0], self.asm.compute(opcode, a, b, c))

    def _integer(self, op: Operation) -> None:
        self._result(op, _INTEGER_OPS[op.name], self._spare_bits(op, op.results[0].type))

    def _float(self, op: Operation) -> None:
        self._result(op, _FLOAT_OPS[op.name], self._storage(op, op.results[0].type))

    def _from_unsigned(self, op: Operation) -> None:
        (source,), (result,) = op.operands, op.results
        wide = self.asm.compute("zero_extend", self.scalar(source), c=self._spare_bits(op, source.type))
        if op.name == "arith.uitofp":
            self.define(result, self.asm.compute("unsigned_to_float", wide, c=self._storage(op, result.type)))
        else:
            self.define(result, self.asm.compute("sign_extend", wide, c=self._spare_bits(op, result.type)))

    def _constant(self, op: arith.ConstantOp) -> None:
        if isinstance(op.value, builtin.FloatAttr):
            self._storage(op, op.result.type)
            self.define(op.result, self.asm.constant(float(op.value.value.data)))
            return
        half = 1 << (63 - self._spare_bits(op, op.result.type))
        assert isinstance(op.value, builtin.IntegerAttr)
        self.define(op.result, self.asm.constant((op.value.value.data + half) % (2 * half) - half))

    def _compare_integers(self, op: arith.CmpiOp) -> None:
        predicate = op.predicate.value.data
        opcode = "compare" if predicate < _FIRST_UNSIGNED_PREDICATE else "compare_unsigned"
        self._result(op, opcode, _INTEGER_MASKS[predicate])

    def _compare_floats(self, op: arith.CmpfOp) -> None:
        self._result(op, "compare_float", _FLOAT_MASKS[op.predicate.value.data])

    def _select(self, op: arith.SelectOp) -> None:
        pairs = zip(self.registers(op.lhs), self.registers(op.rhs), strict=True)
        self.define(op.result, *(self.asm.compute("select", a, b, self.scalar(op.cond)) for a, b in pairs))

    def _bitcast(self, op: Operation) -> None:
        (source,), (result,) = op.operands, op.results
        bits = self.scalar(source)
        if not isinstance(source.type, builtin.IntegerType):
            bits = self.asm.compute("float_bits", bits, c=self._storage(op, source.type))
        if isinstance(result.type, builtin.IntegerType):
            self.define(result, self.asm.compute("sign_extend", bits, c=self._spare_bits(op, result.type)))
        else:
            self.define(result, self.asm.compute("bits_float", bits, c=self._storage(op, result.type)))

    # Memory.

    def _address(self, op: Operation, array: SSAValue, indices: Sequence[Mixed]) -> tuple[int, int]:
        assert isinstance(array.type, MemRefType)
        element = array_type(MemRefType(array.type.element_type, []), op)
        strides = array.type.get_strides()
        number, offset = self.registers(array)
        for position, index in enumerate(indices):
            if strides is None or (stride := strides[position]) is None:
                refuse(op, f"{op.name} needs a memref with fixed strides, not {array.type}")
            offset = self.asm.scale_add(self.scalar(index), stride * element.nbytes, offset)
        return number, offset

    def _load(self, op: memref.LoadOp) -> None:
        address = self._address(op, op.memref, op.indices)
        self.define(op.res, self.asm.compute("load", *address, self._storage(op, op.res.type)))

    def _store(self, op: memref.StoreOp) -> None:
        address = self._address(op, op.memref, op.indices)
        self.asm.emit("store", *address, self._storage(op, op.value.type), to=self.scalar(op.value))

    def _copy(self, op: Operation) -> None:
        for kind in op.operand_types:
            assert isinstance(kind, MemRefType)
            if kind.get_strides() != MemRefType(kind.element_type, kind.get_shape()).get_strides():
                refuse(op, f"memref.copy needs contiguous memrefs, not {kind}")
        nbytes = array_type(op.operand_types[0], op).nbytes
        self.asm.emit("copy", b=self.asm.listed(self._flat(op.operands)), c=nbytes)

    @staticmethod
    def _offsets(op: memref.SubviewOp | memref.ReinterpretCastOp) -> list[Mixed]:
        computed = iter(op.offsets)
        return [next(computed) if n == DYNAMIC_INDEX else int(n) for n in op.static_offsets.get_values()]

    def _subview(self, op: memref.SubviewOp) -> None:
        self.define(op.result, *self._address(op, op.source, self._offsets(op)))

    def _reinterpret(self, op: memref.ReinterpretCastOp) -> None:
        itemsize = array_type(op.result.type, op).dtype.itemsize
        offset = self.asm.scale_add(self.scalar(self._offsets(op)[0]), itemsize, self.zero)
        self.define(op.result, self.registers(op.source)[0], offset)

    def _view(self, op: memref.ViewOp) -> None:
        number, offset = self.registers(op.source)
        self.define(op.result, number, self.asm.scale_add(self.scalar(op.byte_shift), 1, offset))
