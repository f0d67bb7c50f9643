"""`iron.jit` builds a design again when anything that it was built from has changed, and only then."""

import argparse
import dataclasses
import functools
import sys
import threading
import types

import numpy as np
import pytest

from anytile.npu import iron
from anytile.npu.iron import CompileTime, ExternalFunction, In, Out, algorithms

TILE = np.ndarray[(16,), np.dtype[np.int32]]
X = np.ones(16, np.int32)
FACTOR = 2
settings = types.ModuleType("settings")


def first(design, **values):
    design(X, y := np.zeros_like(X), **values)
    return y[0]


def scaling(factor, builds):
    @iron.jit
    def design(x: In, y: Out):
        builds.append(True)
        return algorithms.transform(lambda value: value * int(factor()), TILE)

    return design


@dataclasses.dataclass(slots=True, eq=False)
class Options:
    factor: int = 2
    lock: object = dataclasses.field(default_factory=threading.Lock)

    def get(self):
        return self.factor


def a_global(patch, folder):
    return lambda: FACTOR, lambda: patch.setitem(globals(), "FACTOR", 3)


def a_cell(patch, folder):
    factor = 2

    def change():
        nonlocal factor
        factor = 3

    return lambda: factor, change


def an_array_in_a_dict(patch, folder):
    table = {"factors": [np.full(4, 2)]}
    return lambda: table["factors"][0][3], lambda: table["factors"][0].fill(3)


def a_tensor(patch, folder):
    factors = iron.tensor(np.full(4, 2))
    return lambda: factors[0], lambda: factors.fill_(3)


def an_attribute(patch, folder):
    options = Options()
    return options.get, lambda: setattr(options, "factor", 3)


def a_method(patch, folder):
    options = Options()
    return lambda: options.get(), lambda: patch.setattr(Options, "get", lambda self: 3)


def parsed_arguments(patch, folder):
    parsed = argparse.Namespace(factor=2)
    return functools.partial(getattr, parsed, "factor"), lambda: setattr(parsed, "factor", 3)


def another_module(patch, folder):
    settings.factor = 2
    return lambda: settings.factor, lambda: setattr(settings, "factor", 3)


def a_module_that_is_passed_on(patch, folder):
    def read(modules):
        return getattr(modules[0], "factor", 1)

    settings.factor = 2
    return lambda: read([settings]), lambda: setattr(settings, "factor", 3)


def a_module_that_it_imports(patch, folder):
    def read():
        from design_settings import factor

        return factor

    settings.factor = 2
    patch.setitem(sys.modules, "design_settings", settings)
    return read, lambda: setattr(settings, "factor", 3)


def the_command_line(patch, folder):
    patch.setattr(sys, "argv", ["design.py", "2"])
    return lambda: sys.argv[-1], lambda: sys.argv.append("3")


def a_file(patch, folder):
    (path := folder / "factor.txt").write_text("2")
    return path.read_text, lambda: path.write_text("3")


@pytest.mark.parametrize(
    "case",
    [
        a_global,
        a_cell,
        an_array_in_a_dict,
        a_tensor,
        an_attribute,
        a_method,
        parsed_arguments,
        another_module,
        a_module_that_is_passed_on,
        a_module_that_it_imports,
        the_command_line,
        a_file,
    ],
)
def test_what_the_function_reads(case, monkeypatch, tmp_path):
    factor, change = case(monkeypatch, tmp_path)
    design = scaling(factor, builds := [])
    assert [first(design), first(design)] == [2, 2]
    change()
    assert [first(design), first(design)] == [3, 3]
    assert len(builds) == 2
    design._kernel_cache.clear()
    assert (first(design), len(builds)) == (3, 3)


def test_a_compile_time_value_that_changes_in_place():
    @iron.jit
    def design(x: In, y: Out, *, options: CompileTime[Options]):
        return algorithms.transform(lambda value: value * options.factor, TILE)

    options = Options()
    assert first(design, options=options) == 2
    options.factor = 3
    assert first(design, options=options) == 3


def test_the_cpp_and_its_headers(tmp_path):
    source, header = tmp_path / "kernel.cc", tmp_path / "headers/factor.h"
    header.parent.mkdir()

    @iron.jit
    def design(x: In, y: Out):
        types = [TILE, TILE, np.int32]
        kernel = ExternalFunction("f", source_file=source, arg_types=types, include_dirs=[header.parent])
        return algorithms.transform(kernel, TILE)

    for factor, term in ((2, 0), (3, 0), (3, 4)):
        header.write_text(f"#define FACTOR {factor}\n")
        body = f"y[0] = x[0] * FACTOR + {term};"
        source.write_text(f'#include <factor.h>\nextern "C" void f(int* x, int* y, int) {{ {body} }}')
        assert first(design) == factor + term


def test_a_file_of_mlir(mlir):
    design = iron.jit(mlir.through_core(mlir.add("%y", "%x"), total="16xi32"))
    assert first(design) == 1
    mlir.through_core(mlir.add("%y", "%x", "%x"), total="16xi32")
    assert first(design) == 2
