"""What `count_scalar_work` reads in a kernel's text, and that the text still computes the same."""

import cffi
import pytest

from anytile.backend.build import compile_library, count_scalar_work, load_library


def blocks(text):
    """The work of each block that has any, innermost first."""
    found = []
    count_scalar_work(text, lambda work: found.append(work) or (0, 0))
    counts = [(each.operations, each.products, each.divisions, each.accesses, each.calls) for each in found]
    return [each for each in counts if any(each)]


@pytest.mark.parametrize(
    ("statement", "counts"),
    [
        ("y[i] = k * x[i];", (0, 1, 0, 2, 0)),
        ("sum += x[i * n + j];", (1, 0, 0, 1, 0)),
        ("n = WIDTH * 2 + k, m = (lanes - 1) / 4;", (1, 0, 0, 0, 0)),
        ("const T* __restrict p = q + 1;", (1, 0, 0, 0, 0)),
        ("*p = *q / k % 10 / WIDTH / lanes;", (0, 3, 1, 2, 0)),
        ("v = f(aie::load_v<8>(p + i * 8), static_cast<int>(k), float(k));", (0, 0, 0, 0, 2)),
        ('puts("a / b;}"); /* a / b */ // a / b', (0, 0, 0, 0, 1)),
    ],
)
def test_a_statement_is_costed_from_its_text(statement, counts):
    assert blocks(f"constexpr int lanes = 8;\nvoid f() {{ {statement}\n}}") == [counts]


def test_brackets_that_do_not_match_are_left_alone():
    assert count_scalar_work("#if A\nvoid f() {\n#else\nvoid g() {\n#endif\n}", lambda work: (1, 1)) is None


@pytest.mark.parametrize(
    "body",
    ["if (x) y = 1; else " * 1200 + ";", "{" * 400 + ";" + "}" * 400, "(" * 1100 + "x" + ")" * 1100 + ";"],
    ids=["else if", "braces", "parentheses"],
)
def test_text_too_deep_for_python_is_left_alone(body):
    assert count_scalar_work(f"void f() {{ {body} }}", lambda work: (1, 1)) is None


@pytest.mark.parametrize("literal", ['u8R"(\n{ x; }\n)"', 'R"--(\n{ x; }\n)--"', '"a \\\r\n{ x; }"'])
def test_a_string_keeps_its_text(literal):
    assert literal in count_scalar_work(f"void f() {{ puts({literal}); }}", lambda work: (1, 1))


def test_a_table_is_no_work():
    assert blocks(f"void f() {{ const Table table = {{{'-1, 0x2, ' * 50}}}; }}") == []


AWKWARD = """#include <anytile/scalar_work.hpp>\r
#define STEP(x) { x += 1; }\r
namespace {
template <class T> struct alignas(8) Box { T held[2] = {1, 2}; T get() const { return held[1]; } };
constexpr int triangle(int n) { int sum = 0; while (n) sum += n--; return sum; }
static_assert(triangle(3) == 6);
}
extern "C" {
int run(int n, unsigned long* rounds) {
  int total = Box<int>{}.get();
  for (int i = 0; i < n; ++i) STEP(total)
  total *= 2;
#pragma GCC unroll 2
  for (int i = 0; i < n;) if (i++ % 2) total += 1; else total += 10;
  switch (n) { case 4: { total += triangle(n); break; } default: total = 0; }
  do { total += [&] { return n; }(); } while (--n);
  *rounds = anytile::sim::take_scalar_work().stalled;
  return total;
}
}
"""


def test_counted_text_keeps_its_lines_and_its_meaning():
    counted = count_scalar_work(AWKWARD, lambda work: (1, int(work.is_round)))
    assert counted.count("\n") == AWKWARD.count("\n")
    library = compile_library({"awkward.cpp": counted}, name="awkward", flags=["-Wall", "-Werror"])
    rounds = bytearray(8)
    total = load_library(library, "int run(int, void*);").run(4, cffi.FFI().from_buffer(rounds))
    assert total == (2 + 4) * 2 + 22 + 10 + 10
    assert int.from_bytes(rounds, "little") == 4 + 4 + 5 + 4
