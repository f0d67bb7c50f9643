import inspect
from pathlib import Path

import numpy as np
import pytest

import anytile as at
from anytile.tenstorrent import metal

KERNELS = Path(__file__).parent / "kernels"
CORE = (0, 0)


@pytest.fixture(scope="session")
def wormhole():
    with at.device("tenstorrent:wormhole") as device:
        yield device


@pytest.fixture(scope="session")
def blackhole():
    with at.device("tenstorrent:blackhole") as device:
        yield device


@pytest.fixture(scope="module")
def theirs():
    try:
        device = at.device("tenstorrent:wormhole", runtime="vendor", timeout=240)
    except at.DeviceUnavailable as error:
        if "is a blackhole" not in str(error):
            raise
        device = at.device("tenstorrent:blackhole", runtime="vendor", timeout=240)
    with device:
        yield device


class Cases:
    """Snippets compiled as one kernel, since compiling is what these tests spend their time on.

    The kernel runs the snippet that its first common argument picks.
    """

    def __init__(self, snippets, *, before="", around="CASES"):
        self.names = list(snippets)
        arms = "".join(
            f"case {number}: {{  // {name}\n{inspect.cleandoc(text)}\n}} break;\n"
            for number, (name, text) in enumerate(snippets.items())
        )
        body = around.replace("CASES", f"switch (get_common_arg_val<uint32_t>(0)) {{\n{arms}}}")
        self.source = f"{inspect.cleandoc(before)}\nvoid kernel_main() {{\n{body}\n}}\n"

    def pick(self, name):
        return [self.names.index(name)]

    def marked_line(self, name):
        """The number of the snippet's line that ends in `// here`."""
        lines = self.source.splitlines()
        start = next(number for number, line in enumerate(lines) if line.endswith(f"// {name}"))
        return next(number for number in range(start, len(lines)) if lines[number].endswith("// here")) + 1


@pytest.fixture(scope="session")
def cases():
    return Cases


@pytest.fixture(scope="session")
def stream():
    """Runs a compute kernel on one core: inputs come through cb0, cb1, ... and the result leaves by cb16.

    The kernel's one argument is `rounds`; each round has an equal share of every input's tiles.
    """

    def run(device, kernel, *inputs, like=None, rounds=1, layout="tile", extra=(), depth=None, **options):
        like = inputs[0] if like is None else like
        sources = [device.buffer(array, layout=layout) for array in inputs]
        result = device.empty(like.shape, like.dtype, layout=layout)
        program = metal.Program()
        for index, buffer in [*enumerate(sources), (16, result)]:
            program.circular_buffer(CORE, index, pages=depth or buffer.pages // rounds, dtype=buffer.dtype)
        for index, pages, dtype in extra:
            program.circular_buffer(CORE, index, pages=pages, dtype=dtype)
        shares = [word for buffer in sources for word in (buffer.address, buffer.pages // rounds)]
        program.reader(KERNELS / "read.cpp", CORE, args=[rounds, len(sources), *shares])
        program.compute(kernel, CORE, args=[rounds], **options)
        program.writer(KERNELS / "write.cpp", CORE, args=[result.address, result.pages])
        device.run(program)
        return result.numpy()

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(7)
