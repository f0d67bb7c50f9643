"""`python -m benchmarks.calibration [VENDOR]... [--write]`"""

import importlib
import re
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.calibration._table import plot, table

_VENDORS = ("npu", "tenstorrent")
_DOCS = Path(__file__).parents[2] / "docs"


@click.command()
@click.argument("vendors", nargs=-1, type=click.Choice(_VENDORS))
@click.option("--write", is_flag=True, help="Rewrite the tables and plots of docs/cycles.md.")
def main(vendors: Sequence[str], write: bool) -> None:
    """Replay published measurements on the simulators, and set the predictions beside them."""
    for vendor in vendors or _VENDORS:
        rows = list(importlib.import_module(f"benchmarks.calibration.{vendor}").rows())
        click.echo(table(rows))
        if write:
            plot(rows, _DOCS / f"calibration-{vendor}.svg")
            picture = f"![Predicted against measured](calibration-{vendor}.svg)"
            _replace_part(_DOCS / "cycles.md", f"calibration of {vendor}", f"{picture}\n\n{table(rows)}")


def _replace_part(page: Path, name: str, text: str) -> None:
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    before, after = re.split(f"(?s){start}.*{end}", page.read_text("utf-8"))
    page.write_text(f"{before}{start}\n{text}\n{end}{after}", "utf-8")


if __name__ == "__main__":
    main()
