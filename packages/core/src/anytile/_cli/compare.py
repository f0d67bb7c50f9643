import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

import anytile as at
from anytile import _text
from anytile._backend.kernel import BaseKernel
from anytile._cli.devices import default_specs
from anytile._cli.kernels import dtype_option, find_kernel
from anytile._cli.operands import TAKES_NUMBERS, read_operand, refuse_unknown_options
from anytile._command_options import check_option
from anytile._dtypes import Array, DType
from anytile._report.text import ON_THE_CHIP
from anytile.testing import reference

_EXAMPLES = """\b
Examples:
  anytile compare vecadd a.npy b.npy
  anytile compare model.py:layer x.npy w.npy --device npu:npu2 --device tenstorrent:blackhole --json
"""


@dataclass(frozen=True)
class Entry:
    """A device's row. Its fields are the keys of the JSON."""

    device: str
    predicted_seconds: float | None = None
    seconds_on_the_chip: float | None = None
    measured_seconds: float | None = None
    cycles: int | None = None
    bound_by: str | None = None
    roofline: float | None = None
    error: float | None = None
    accuracy: str | None = None
    notes: tuple[str, ...] = ()
    failure: str | None = None


@click.command(epilog=_EXAMPLES, context_settings=TAKES_NUMBERS)
@click.argument("what", metavar="KERNEL")
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option(
    "--device", "specs", multiple=True, metavar="SPEC", help="Repeat it. [default: one of each vendor]"
)
@dtype_option(help="Convert the inputs to this element type.")
@check_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
def compare(
    what: str, inputs: Sequence[str], specs: Sequence[str], dtype: DType | None, as_json: bool
) -> None:
    """Set devices side by side: predicted time, what binds it, and the error.

    KERNEL is exp, vecadd or FILE.py:FUNCTION, and an INPUT is as for `anytile run`. The time is that of a
    second call on arrays in host memory. The error is the largest difference from the reference, which
    is the function in float64, as a share of its largest value.
    """
    refuse_unknown_options([what, *inputs])
    function: Any = find_kernel(what)
    if isinstance(function, Path):
        raise click.ClickException(f"{what} is a design for one vendor; use anytile run {what} --profile")
    operands = [read_operand(argument, dtype) for argument in inputs]
    wanted = functools.cache(lambda: reference(function, *_copies(operands)))
    entries, failures = [], []
    for spec in dict.fromkeys(specs) or default_specs():
        try:
            entries.append(_try_on(spec, function, operands, wanted))
        except at.AnytileError as error:
            entries.append(Entry(spec, failure=str(error)))
            failures.append(error)
    click.echo(json.dumps([asdict(entry) for entry in entries]) if as_json else _describe(entries))
    # Of devices that the user did not name, some may well be missing or refuse the kernel.
    if failures and (specs or len(failures) == len(entries)):
        is_missing = all(isinstance(error, at.DeviceUnavailable) for error in failures)
        raise (at.DeviceUnavailable if is_missing else at.AnytileError)(
            f"the kernel did not run on {_text.count(len(failures), 'device')}"
        )


def _copies(operands: Sequence[Array | float]) -> list[object]:
    """The function may change its arguments."""
    return [x.copy() if isinstance(x, np.ndarray) else x for x in operands]


def _try_on(spec: str, function: Any, operands: Sequence[Array | float], wanted: Callable[[], Any]) -> Entry:
    with at.device(spec) as device:
        kernel = device.kernel(function)
        assert isinstance(kernel, BaseKernel)
        results = kernel(*_copies(operands))
        report = kernel.profile(*_copies(operands))
        return Entry(
            device.name,
            predicted_seconds=report.predicted_seconds,
            seconds_on_the_chip=report.predicted.get(ON_THE_CHIP),
            measured_seconds=report.seconds if report.cycles is None else None,
            cycles=report.cycles,
            bound_by=report.bound_by,
            roofline=report.roofline,
            error=None if results is None else _error(results, wanted()),
            accuracy=report.card.accuracy if report.card else None,
            notes=report.notes,
        )


def _error(results: Any, wanted: Any) -> float:
    """A NaN or an infinity that should not be there counts as 1."""
    if isinstance(results, tuple):
        return max(_error(*pair) for pair in zip(results, wanted, strict=True))
    got, want = (np.asarray(each).astype(np.float64) for each in (results, wanted))
    differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
    if not np.isfinite([got[differs], want[differs]]).all():
        return 1.0
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    return float(np.abs(got[differs] - want[differs]).max(initial=0) / (largest or 1))


def _describe(entries: Sequence[Entry]) -> str:
    rows, remarks = [["device", "time", "on the chip", "bound by", "roofline", "error"]], []
    for entry in entries:
        on_the_chip = entry.seconds_on_the_chip
        rows.append(
            [
                entry.device,
                _time(entry),
                "" if on_the_chip is None else _text.duration(on_the_chip),
                entry.bound_by or "",
                "" if entry.roofline is None else f"{entry.roofline:.0%}",
                "" if entry.error is None else f"{entry.error:.2g}",
            ]
        )
        remarks += [
            f"{entry.device}: {text}" for text in (entry.failure, entry.accuracy, *entry.notes) if text
        ]
    return "\n\n".join(filter(None, [_text.table(rows), "\n".join(remarks)]))


def _time(entry: Entry) -> str:
    if entry.predicted_seconds is not None:
        return f"{_text.duration(entry.predicted_seconds)} predicted"
    if entry.measured_seconds is not None:
        return f"{_text.duration(entry.measured_seconds)} measured"
    return "did not run" if entry.cycles is None else f"{entry.cycles:,} cycles"
