"""One report for a model's call."""

import contextvars
import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from anytile import _text
from anytile._backend.schedule import launch_log
from anytile._report import Report
from anytile._report.data import as_data
from anytile._report.sequence import in_sequence
from anytile._report.text import prediction
from anytile.torch._lines import module_of

_calls = contextvars.ContextVar[list[Report] | None]("calls", default=None)


@dataclass(frozen=True)
class ModelReport(Report):
    modules: Mapping[str, Report] = field(default_factory=dict)
    """By path. A launch counts for the module of its matmul or reduction, or else of its last operation."""

    def __str__(self) -> str:
        alike = defaultdict[str, list[Report]](list)
        for path, report in self.modules.items():
            alike[re.sub(r"(?<=\.)\d+\b", "*", path) or "(the model)"].append(report)
        parts = {path: _total(reports) for path, reports in alike.items()}
        rows = [["module", "launches", *["design changes", "modelled cycles"] * bool(self.cycles), "share"]]
        for path, part in (*sorted(parts.items(), key=lambda item: -_cost(item[1])), ("all", self)):
            modelled = [f"{part.design_changes:,}", f"{part.cycles:,}"] if self.cycles else []
            rows.append([path, f"{part.launches:,}", *modelled, f"{_cost(part) / _cost(self):.1%}"])
        headline = f"{self.title}: {self.seconds:.3g} s on this host"
        return "\n".join([headline, *prediction(self), _text.table(rows)])

    def to_json(self) -> str:
        modules = {
            path: as_data(replace(each, actors={}, channels={})) for path, each in self.modules.items()
        }
        return json.dumps(as_data(self) | {"modules": modules})


def profile(model: Callable[..., Any], /, *inputs: Any, **named: Any) -> ModelReport:
    """Calls a model that anytile has compiled, or anything that calls one, such as `generate`."""
    calls, launches = list[Report](), list[tuple[str, Report]]()
    tokens = _calls.set(calls), launch_log.set(launches)
    try:
        model(*inputs, **named)
    finally:
        _calls.reset(tokens[0])
        launch_log.reset(tokens[1])
    if not launches:
        raise ValueError(
            "profile: the call launched nothing; pass what torch.compile(model, backend='anytile') returned"
        )
    modules = defaultdict[str, list[Report]](list)
    for line, report in launches:
        modules[module_of(line)].append(report)
    whole = replace(
        _total([report for _, report in launches]),
        host_bytes=sum(call.host_bytes for call in calls),
        title=calls[0].title.replace("graph", "model", 1),
        tiles=calls[0].tiles,
    )
    return ModelReport(**vars(whole), modules={path: _total(reports) for path, reports in modules.items()})


def watched(kernel: Any) -> Callable[..., Any]:
    """The kernel, or within `profile`, a function that also keeps its report."""
    if (calls := _calls.get()) is None:
        return kernel  # type: ignore[no-any-return]

    def call(*inputs: Any) -> Any:
        results, report = kernel.run_profiled(inputs)
        calls.append(report)
        return results

    return call


def _total(reports: Sequence[Report]) -> Report:
    return replace(
        in_sequence(reports),
        seconds=sum(report.seconds for report in reports),
        launches=sum(report.launches for report in reports),
    )


def _cost(report: Report) -> float:
    return report.seconds if report.cycles is None else report.cycles
