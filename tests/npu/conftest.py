import itertools
import textwrap

import pytest

import anytile as at


class Mlir:
    """Short spellings of AIE MLIR. A design has column 0: %shim, %mem, and %core2 to %core5."""

    def __init__(self, folder):
        self._folder = folder
        self._serial = itertools.count()

    def file(self, *parts, device="npu1_1col", name="design.mlir"):
        tiles = ["%shim = aie.tile(0, 0)", "%mem = aie.tile(0, 1)"]
        tiles += [f"%core{row} = aie.tile(0, {row})" for row in range(2, 6)]
        constants = [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8, 16)]
        constants += ["%forever = arith.constant 9223372036854775807 : index"]
        body = "\n".join([*tiles, *constants, *(textwrap.dedent(part).strip() for part in parts)])
        return self.write(name, f"module {{\naie.device({device}) {{\n{body}\n}}\n}}\n")

    def write(self, name, text):
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    @staticmethod
    def line(path, marker):
        """Where a message should point: the first line of the file that has the marker."""
        lines = path.read_text(encoding="utf-8").splitlines()
        return f"{path}:{next(number for number, line in enumerate(lines, 1) if marker in line)}"

    @staticmethod
    def fifo(name, producer, consumers, depth=2, kind="4xi32", options="", rest=""):
        return (
            f"aie.objectfifo @{name}({producer}, {{{consumers}}}, {depth}) {options} "
            f": !aie.objectfifo<memref<{kind}>> {rest}"
        )

    @staticmethod
    def core(tile, *body, rounds="%forever", options=""):
        lines = "\n".join(textwrap.dedent(part).strip() for part in body)
        loop = f"scf.for %round = %c0 to {rounds} step %c1 {{\n{lines}\n}}"
        return f"aie.core({tile}) {{\n{loop}\naie.end\n}} {options}"

    @staticmethod
    def take(names, fifo, kind="4xi32", port="Consume"):
        count = names.count("%")
        return f"{names} = aie.objectfifo.acquire @{fifo}({port}, {count}) : " + ", ".join(
            [f"memref<{kind}>"] * count
        )

    def make(self, names, fifo, kind="4xi32"):
        return self.take(names, fifo, kind, "Produce")

    @staticmethod
    def done(fifo, count=1):
        return f"aie.objectfifo.release @{fifo}(Consume, {count})"

    @staticmethod
    def send(fifo, count=1):
        return f"aie.objectfifo.release @{fifo}(Produce, {count})"

    @staticmethod
    def add(result, *terms):
        """Sum objects of four int32."""
        lines = ["%sum0 = arith.constant 0 : i32"]
        for n, term in enumerate(terms):
            lines += [f"%term{n} = memref.load {term}[%i] : memref<4xi32>"]
            lines += [f"%sum{n + 1} = arith.addi %sum{n}, %term{n} : i32"]
        lines += [f"memref.store %sum{len(terms)}, {result}[%i] : memref<4xi32>"]
        return "\n".join(["scf.for %i = %c0 to %c4 step %c1 {", *lines, "}"])

    def relay(self, tile, sources, sink, **options):
        """A core that adds an object of each source."""
        names = [f"%from_{source}" for source in sources]
        takes = [self.take(name, source) for name, source in zip(names, sources, strict=True)]
        steps = [
            *takes,
            self.make("%y", sink),
            self.add("%y", *names),
            *map(self.done, sources),
            self.send(sink),
        ]
        return self.core(tile, *steps, **options)

    def task(self, fifo, array, kind, pattern="", options=""):
        name = f"%task{next(self._serial)}"
        descriptor = f"aie.dma_bd({array} : memref<{kind}> {pattern})\naie.end"
        text = f"{name} = aiex.dma_configure_task_for @{fifo} {{\n{descriptor}\n}} {options}"
        return name, f"{text}\naiex.dma_start_task({name})"

    def sequence(self, fills, drains, *, first="", pattern="", options=""):
        """`fills` and `drains` map FIFOs to their arrays' types. `pattern` and `options` are the fills'."""
        arguments = ", ".join(f"%host_{fifo}: memref<{kind}>" for fifo, kind in (fills | drains).items())
        started = [self.task(fifo, f"%host_{fifo}", kind, pattern, options) for fifo, kind in fills.items()]
        awaited = [
            self.task(fifo, f"%host_{fifo}", kind, "", "{issue_token = true}")
            for fifo, kind in drains.items()
        ]
        lines = [first, *(text for _, text in started + awaited)]
        lines += [f"aiex.dma_await_task({name})" for name, _ in awaited]
        return "\n".join([f"aie.runtime_sequence({arguments}) {{", *lines, "}"])

    def through_core(self, *body, declare="", kind="4xi32", result=None, total=None, **options):
        """A design whose one core runs `body` on each object %x of `in`, with an object %y of `out`."""
        result = result or kind
        return self.file(
            self.fifo("in", "%shim", "%core2", kind=kind),
            self.fifo("out", "%core2", "%shim", kind=result),
            declare,
            self.core(
                "%core2",
                *(self.take("%x", "in", kind), self.make("%y", "out", result)),
                *(*body, self.done("in"), self.send("out")),
            ),
            self.sequence({"in": total or kind}, {"out": total or result}, **options),
        )

    def calling(self, symbol, kind="4xi32", **options):
        """A design whose one core passes each input and output object to a C++ kernel."""
        types = f"(memref<{kind}>, memref<{kind}>)"
        declare = f'func.func private @{symbol}{types} attributes {{link_with = "kernels.a"}}'
        return self.through_core(
            f"func.call @{symbol}(%x, %y) : {types} -> ()", declare=declare, kind=kind, **options
        )


@pytest.fixture
def mlir(tmp_path):
    return Mlir(tmp_path)


@pytest.fixture(scope="session")
def mlir_in():
    """For a fixture that outlives a test: takes the folder."""
    return Mlir


@pytest.fixture(scope="session")
def npu():
    with at.device("npu") as device:
        yield device
