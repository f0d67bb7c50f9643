"""The arithmetic and control flow that a core runs as MLIR."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at

COUNT = 64
TYPES = {"i8": np.int8, "i32": np.int32, "i64": np.int64, "bf16": bfloat16, "f32": np.float32}


def apply(npu, m, kind, pairs, expressions, result=None):
    """Row n of the result is expression n, which makes %r of %a and %b, on each pair."""
    result = result or kind
    inward, outward = f"2x{COUNT}x{kind}", f"{len(expressions)}x{COUNT}x{result}"
    loops = [
        f"""
        scf.for %i = %c0 to %count step %c1 {{
        %a = memref.load %x[%c0, %i] : memref<{inward}>
        %b = memref.load %x[%c1, %i] : memref<{inward}>
        %row = arith.constant {row} : index
        {expression}
        memref.store %r, %y[%row, %i] : memref<{outward}>
        }}"""
        for row, expression in enumerate(expressions)
    ]
    design = m.through_core(f"%count = arith.constant {COUNT} : index", *loops, kind=inward, result=outward)
    return dict(zip(expressions, npu.kernel(design)(pairs).numpy(), strict=True))


@pytest.mark.parametrize("kind", ["i8", "i32", "i64"])
def test_integer_arithmetic_wraps(npu, mlir, kind):
    limits = np.iinfo(TYPES[kind])
    pairs = np.random.default_rng(0).integers(limits.min, limits.max, (2, COUNT), TYPES[kind])
    pairs[1, ::2] >>= limits.bits - 4
    pairs[1, pairs[1] == 0] = 1
    pairs[:, :2] = [[limits.min, limits.max], [-1, limits.max]]
    whole = 1 << limits.bits
    references = {
        "addi": lambda a, b: a + b,
        "subi": lambda a, b: a - b,
        "muli": lambda a, b: a * b,
        "andi": lambda a, b: a & b,
        "ori": lambda a, b: a | b,
        "xori": lambda a, b: a ^ b,
        "divsi": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
        "remsi": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
        "floordivsi": lambda a, b: a // b,
        "ceildivsi": lambda a, b: -(-a // b),
        "divui": lambda a, b: (a % whole) // (b % whole),
        "remui": lambda a, b: (a % whole) % (b % whole),
        "ceildivui": lambda a, b: -(-(a % whole) // (b % whole)),
        "minsi": min,
        "maxsi": max,
        "minui": lambda a, b: min(a % whole, b % whole),
        "maxui": lambda a, b: max(a % whole, b % whole),
    }
    cases = {f"%r = arith.{name} %a, %b : {kind}": reference for name, reference in references.items()}
    shift = f"%n = arith.constant 3 : {kind}\n%r = arith.{{}} %a, %n : {kind}".format
    cases |= {shift("shli"): lambda a, b: a << 3, shift("shrsi"): lambda a, b: a >> 3}
    cases |= {shift("shrui"): lambda a, b: a % whole >> 3}
    for expression, got in apply(npu, mlir, kind, pairs, list(cases)).items():
        want = [cases[expression](int(a), int(b)) % whole for a, b in pairs.T]
        assert [int(value) % whole for value in got] == want, expression


@pytest.mark.parametrize("kind", ["bf16", "f32"])
def test_float_arithmetic_rounds_after_each_step(npu, mlir, kind):
    a, b = pairs = np.random.default_rng(1).standard_normal((2, COUNT)).astype(TYPES[kind])
    a[0] = np.nan
    with np.errstate(invalid="ignore"):
        cases = {"addf": a + b, "subf": a - b, "mulf": a * b, "divf": a / b, "maximumf": np.maximum(a, b)}
        cases |= {"minimumf": np.minimum(a, b), "maxnumf": np.fmax(a, b), "minnumf": np.fmin(a, b)}
    got = apply(npu, mlir, kind, pairs, [f"%r = arith.{name} %a, %b : {kind}" for name in cases])
    for (name, want), row in zip(cases.items(), got.values(), strict=True):
        np.testing.assert_array_equal(row.astype(float), want.astype(float), name)


def test_comparisons(npu, mlir):
    def check(op, kind, pairs, cases):
        expressions = [
            f"%t = arith.{op} {name}, %a, %b : {kind}\n%r = arith.extui %t : i1 to i32" for name in cases
        ]
        got = apply(npu, mlir, kind, pairs, expressions, "i32")
        for (name, want), row in zip(cases.items(), got.values(), strict=True):
            assert np.array_equal(row, want), name

    relations = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    a, b = pairs = np.random.default_rng(2).integers(-2, 3, (2, COUNT), np.int32)
    cases = {"eq": a == b, "ne": a != b} | {f"s{name}": test(a, b) for name, test in relations.items()}
    check(
        "cmpi",
        "i32",
        pairs,
        cases | {f"u{name}": test(*pairs.view(np.uint32)) for name, test in relations.items()},
    )

    a, b = pairs = np.where(pairs == 2, np.nan, pairs).astype(np.float32)
    unordered = np.isnan(a + b)
    ordered = {name: test(a, b) for name, test in relations.items()} | {"eq": a == b, "ne": (a < b) | (a > b)}
    cases = {f"o{name}": want for name, want in ordered.items()} | {"ord": ~unordered, "uno": unordered}
    check("cmpf", "f32", pairs, cases | {f"u{name}": want | unordered for name, want in ordered.items()})


def test_casts(npu, mlir):
    a, _ = pairs = np.random.default_rng(3).integers(-(10**6), 10**6, (2, COUNT), np.int32)
    to_float = "%f = arith.sitofp %a : i32 to f32\n"
    cases = {
        "%t = arith.trunci %a : i32 to i8\n%r = arith.extsi %t : i8 to i32": a.astype(np.int8),
        "%t = arith.trunci %a : i32 to i8\n%r = arith.extui %t : i8 to i32": a.astype(np.uint8),
        to_float + "%r = arith.bitcast %f : f32 to i32": a.astype(np.float32).view(np.int32),
        to_float + "%h = arith.truncf %f : f32 to bf16\n%r = arith.fptosi %h : bf16 to i32": (
            a.astype(np.float32).astype(bfloat16).astype(np.int32)
        ),
        "%f = arith.uitofp %a : i32 to f64\n%t = arith.fptoui %f : f64 to i64\n"
        "%r = arith.trunci %t : i64 to i32": a,
        "%r = math.absi %a : i32": abs(a),
    }
    for expression, got in apply(npu, mlir, "i32", pairs, list(cases)).items():
        assert np.array_equal(got, cases[expression]), expression


def test_control_flow(npu, mlir):
    a, b = pairs = np.random.default_rng(4).integers(1, 40, (2, COUNT), np.int32)
    cases = {
        """%zero = arith.constant 0 : i32
        %g:2 = scf.while (%p = %a, %q = %b) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi ne, %q, %zero : i32
          scf.condition(%more) %p, %q : i32, i32
        } do {
        ^bb0(%u: i32, %v: i32):
          %rest = arith.remsi %u, %v : i32
          scf.yield %v, %rest : i32, i32
        }
        %r = arith.addi %g#0, %zero : i32""": np.gcd(a, b),
        """%s:2 = scf.for %k = %c0 to %i step %c1 iter_args(%p = %a, %q = %b) -> (i32, i32) {
          scf.yield %q, %p : i32, i32
        }
        %r = arith.subi %s#0, %s#1 : i32""": np.where(np.arange(COUNT) % 2, b - a, a - b),
        """%less = arith.cmpi slt, %a, %b : i32
        %r = scf.if %less -> (i32) { scf.yield %b : i32 } else { scf.yield %a : i32 }""": np.maximum(a, b),
        """%r = scf.index_switch %i -> i32
        case 3 { scf.yield %b : i32 }
        default { scf.yield %a : i32 }""": np.where(np.arange(COUNT) == 3, b, a),
    }
    for expression, got in apply(npu, mlir, "i32", pairs, list(cases)).items():
        assert np.array_equal(got, cases[expression]), expression


def test_functions_views_globals_and_branches(npu, mlir):
    row = "memref<4xi32, strided<[1], offset: ?>>"
    design = mlir.through_core(
        "%table = memref.get_global @table : memref<4xi32>",
        "%local = memref.alloca() : memref<2x4xi32>",
        "memref.copy %x, %local : memref<2x4xi32> to memref<2x4xi32>",
        f"%row = memref.subview %local[%c1, 0] [1, 4] [1, 1] : memref<2x4xi32> to {row}",
        "%flat = memref.collapse_shape %y [[0, 1]] : memref<2x2xi32> into memref<4xi32>",
        f"""scf.for %i = %c0 to %c4 step %c1 {{
          %a = memref.load %row[%i] : {row}
          %b = memref.load %table[%i] : memref<4xi32>
          %r = func.call @larger(%a, %b) : (i32, i32) -> i32
          memref.store %r, %flat[%i] : memref<4xi32>
        }}""",
        declare="""
            memref.global "private" constant @table : memref<4xi32> = dense<[9, 0, 9, 0]>
            func.func @larger(%a: i32, %b: i32) -> i32 {
              %less = arith.cmpi slt, %a, %b : i32
              cf.cond_br %less, ^done(%b : i32), ^other
            ^other:
              cf.br ^done(%a : i32)
            ^done(%r: i32):
              return %r : i32
            }
        """,
        kind="2x4xi32",
        result="2x2xi32",
    )
    assert npu.kernel(design)(np.arange(8, dtype=np.int32)).numpy().tolist() == [[9, 5], [9, 7]]


def test_an_idle_core_does_not_hold_up_the_launch(npu, mlir):
    m = mlir
    spinning = "%v = memref.load %word[%c0] : memref<1xi32>"
    design = m.through_core(
        m.add("%y", "%x"),
        declare="\n".join(
            ["%word = aie.buffer(%core4) : memref<1xi32>", m.core("%core3"), m.core("%core4", spinning)]
        ),
    )
    assert npu.kernel(design)(np.arange(4, dtype=np.int32)).numpy().tolist() == [0, 1, 2, 3]


def test_memory_that_nothing_wrote_is_poisoned(npu, mlir):
    design = mlir.through_core(kind="4xf32")
    with pytest.warns(RuntimeWarning, match="sends garbage"):
        assert np.isnan(npu.kernel(design)(np.zeros(4, np.float32)).numpy()).all()


def test_vector_operations_are_refused_by_name(npu, mlir):
    design = mlir.through_core("%v = arith.constant dense<1> : vector<4xi32>")
    with pytest.raises(at.CompileError, match=r"arith\.constant on vector<4xi32> is not supported"):
        npu.kernel(design)(np.zeros(4, np.int32))
