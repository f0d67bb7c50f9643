"""What `KernelChecks` adds to a build."""

import functools
import warnings

import pytest

import anytile as at
from anytile import _jit, _sim

SOURCE = """\
#include <cstdlib>
#include "anytile/checks.hpp"
namespace sim = anytile::sim;
int* volatile kept;
int sign(int x) { if (x > 0) return 1; }
void body(void* mistake) {
  static int words[4];
  int unused;
  kept = words;
  if (mistake == (void*)1) kept = new int[4];
  if (mistake == (void*)2) kept = (int*)std::malloc(8);
  if (mistake == (void*)3) words[0] = sign(kept[1]);
  if (mistake == (void*)4) kept[3] = 1;
}
[[gnu::no_sanitize_thread]] void watch(const void* address, std::size_t, bool is_store, const void* from) {
  if (is_store && address == kept + 3) sim::fault(sim::code_site(from), "stores to word 3");
}
extern "C" void begin(long mistake) {
  sim::engine().add_actor("core", {}, body, (void*)mistake);
  sim::on_access = watch;
}
"""
JOB = "from anytile._jit import load_library as load; load(path, 'void begin(long);').begin(mistake)"


def build():
    checks, link = _jit.KernelChecks(watch_memory=True), _jit.engine_link_flags()
    return _jit.compile_library(
        {"checked.cpp": SOURCE}, name="checked", flags=_jit.SIMULATOR_FLAGS, link_flags=link, checks=checks
    )


@pytest.fixture(scope="module")
def built():
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        return build(), build(), [str(each.message) for each in shown]


def test_the_compilers_warning_is_shown_once(built):
    (warning,) = built[2]
    assert warning.startswith("checked.cpp:5: ") and "-Wreturn-type" in warning


@pytest.mark.parametrize(
    ("mistake", "cause", "line"),
    [(1, "heap", 10), (2, "heap", 11), (3, "falls off the end", 5), (4, "stores to word 3", 13)],
)
def test_a_fault_has_the_users_line(worker, built, mistake, cause, line):
    job = functools.partial(exec, JOB, {"path": built[0], "mistake": mistake})
    with pytest.raises(at.KernelFault, match=rf"^core: .*{cause}.*\n  at checked.cpp:{line}$"):
        _sim.simulate(worker, job, profile=False)
