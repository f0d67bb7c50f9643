"""Predicted against measured, as a table and a plot."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    chip: str
    what: str
    source: str
    measured: float
    """A time, as `predicted` is."""
    predicted: float
    unit: str
    held_out: bool = False
    """No constant was fitted to it."""
    sweep: bool = False
    """One size of many, which share a line of the table."""

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


def spread(rows: Iterable[Row]) -> str:
    errors = [abs(row.error) for row in rows]
    return f"median {statistics.median(errors):.0%}, worst {max(errors):.0%}"


def table(rows: Sequence[Row]) -> str:
    """Markdown, with the rows that were held out first."""
    parts = []
    for title, held_out in (("Held out", True), ("Fitted", False)):
        if not (chosen := [row for row in rows if row.held_out == held_out]):
            continue
        alike = defaultdict[tuple[str, str, int], list[Row]](list)
        for number, row in enumerate(chosen):
            alike[row.chip, row.what, 0 if row.sweep else number + 1].append(row)
        single = [row for row in chosen if not row.sweep] or chosen
        lines = [
            "| Chip | Measurement | Source | Measured | Predicted | Error |",
            "|---|---|---|--:|--:|--:|",
        ]
        lines += map(_line, alike.values())
        parts.append(f"**{title}**, {len(single)} measurements: {spread(single)}.\n\n" + "\n".join(lines))
    return "\n\n".join(parts)


def _line(rows: Sequence[Row]) -> str:
    row = rows[0]
    if row.sweep:
        figures = f"{len(rows):,} sizes", "", spread(rows)
    else:
        figures = _figure(row.measured, row.unit), _figure(row.predicted, row.unit), f"{row.error:+.0%}"
    return f"| {' | '.join([row.chip, row.what, row.source, *figures])} |"


def _figure(value: float, unit: str) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f} {unit}"


def plot(rows: Sequence[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "anytile"})
    units = list(dict.fromkeys(row.unit for row in rows))
    figure = Figure(figsize=(4.5 * len(units), 4.5), layout="constrained")
    chips = list(dict.fromkeys(row.chip for row in rows))
    for axes, unit in zip(figure.subplots(1, len(units), squeeze=False)[0], units, strict=True):
        shown = [row for row in rows if row.unit == unit and not row.sweep]
        ends = [min(row.measured for row in shown) / 2, max(row.measured for row in shown) * 2]
        axes.fill_between(ends, [0.85 * end for end in ends], [1.15 * end for end in ends], color="0.85")
        for chip, held_out in dict.fromkeys((row.chip, row.held_out) for row in shown):
            points = [
                (row.measured, row.predicted) for row in shown if (row.chip, row.held_out) == (chip, held_out)
            ]
            colour = f"C{chips.index(chip)}"
            label = f"{chip}, {'held out' if held_out else 'fitted'}"
            axes.plot(
                *zip(*points, strict=True), "o", color=colour, mfc=colour if held_out else "none", label=label
            )
        axes.set(xscale="log", yscale="log", xlabel=f"measured, {unit}", ylabel=f"predicted, {unit}")
        axes.legend(title="grey: within 15%")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
