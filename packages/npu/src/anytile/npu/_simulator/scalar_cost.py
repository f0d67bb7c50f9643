"""What a kernel's plain C++ costs a core. The latencies are those of Peano's schedule for AIE2."""

import functools
import re

from anytile.backend.build import Work, count_scalar_work

_LOAD_LATENCY, _VECTOR_LATENCY = 7, 6
_PRODUCT_LATENCY = 2
_DIVISION = 32
"""A core's instruction gives one bit of a quotient."""

_PIPELINES = re.compile(
    r"(?<!no_)(?:prepare_for_pipelining|pipelined\b|unroll(?!\W+disable))"
    r"|min_iteration_count|min_loop_count|loop_range|loop_count|flatten",
    re.IGNORECASE,
)

NOTE = (
    "The scalar code of a kernel is costed from its text, as integer arithmetic. Scalar floats, which a core "
    "emulates, library calls, macros and headers from other folders cost more on a card. A loop is taken as "
    "pipelined only if it has a hint, such as AIE_LOOP_MIN_ITERATION_COUNT."
)
UNCOUNTED_NOTE = "The scalar code of {} could not be counted, so it costs more on a card."
GENERATED_NOTE = "Generated code is costed by its vector instructions alone, as if every loop were pipelined."


@functools.lru_cache(64)
def counted(text: str) -> str | None:
    return count_scalar_work(text, _cost)


def _cost(work: Work) -> tuple[int, int]:
    # A pipeline fills each time that its loop is entered.
    entered = ((work.hints or "") + each for each in work.inner_loops if "unroll" not in each.lower())
    stalled = (_LOAD_LATENCY + _VECTOR_LATENCY) * sum(bool(_PIPELINES.search(each)) for each in entered)
    stalled += _DIVISION * work.divisions
    if work.hints is None or _PIPELINES.search(work.hints):
        # Among vector code, subscripts pick registers.
        accesses = 0 if work.calls > 0 else work.accesses
        return max(work.operations + work.products, accesses), stalled

    # With no pipeline, a round waits for its first load, and then for each result in turn.
    chain = work.operations + _PRODUCT_LATENCY * work.products + max(work.accesses - 1, 0)
    if work.is_round:
        chain = max(chain, _VECTOR_LATENCY if work.calls > 0 else 1)
        chain += _LOAD_LATENCY if work.accesses or work.calls > 0 else 0
    return 0, stalled + chain
