import dataclasses
import json
from collections import Counter, defaultdict

import click

import anytile as at
from anytile import _text

_EXAMPLES = """\b
Examples:
  anytile devices
  anytile devices tenstorrent:blackhole
  anytile devices --json
"""

_SYMBOLS = {at.TileKind.COMPUTE: "C", at.TileKind.MEMORY: "M", at.TileKind.IO: "I"}


@click.command(epilog=_EXAMPLES)
@click.argument("spec", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def devices(spec: str | None, as_json: bool) -> None:
    """List the devices, or draw the tile grid of one."""
    if spec is None:
        click.echo(
            json.dumps(list(map(dataclasses.asdict, at.devices())), indent=2) if as_json else _listing()
        )
        return
    with at.device(spec) as device:
        tiles = [{"col": t.col, "row": t.row, "kind": t.kind.value, "memory": t.memory} for t in device.tiles]
        described = {"spec": device.name, "runtime": device.runtime, "tiles": tiles}
        click.echo(json.dumps(described, indent=2) if as_json else _grid(device))


def _listing() -> str:
    """Many models share an obstacle, so each is a numbered note."""
    notes: dict[str, int] = {}
    rows = [("DEVICE", "RUNTIMES")]
    for info in at.devices():
        runtimes = [
            f"{runtime} (unavailable [{notes.setdefault(why, len(notes) + 1)}])"
            if (why := info.unavailable.get(runtime))
            else runtime
            for runtime in info.runtimes
        ]
        rows.append((info.spec, ", ".join(runtimes)))
    return "\n".join([_text.table(rows), "", *(f"[{n}] {why}" for why, n in notes.items())]).rstrip()


def _grid(device: at.Device) -> str:
    symbols = defaultdict(lambda: ".", {(tile.col, tile.row): _SYMBOLS[tile.kind] for tile in device.tiles})
    columns = range(max(tile.col for tile in device.tiles) + 1)
    rows = reversed(range(max(tile.row for tile in device.tiles) + 1))
    grid = [[str(row), *(symbols[col, row] for col in columns)] for row in rows]
    legend = [
        f"{_SYMBOLS[kind]}  {_text.count(number, f'{kind.value} tile')}"
        + (f", with {_text.size(memory)} of memory each" if memory else "")
        for (kind, memory), number in Counter((tile.kind, tile.memory) for tile in device.tiles).items()
    ]
    return "\n\n".join([device.name, _text.table([*grid, ["", *map(str, columns)]]), "\n".join(legend)])


def default_specs() -> list[str]:
    """The default model of each installed vendor."""
    defaults: dict[str, str] = {}
    for info in at.devices():
        defaults.setdefault(info.spec.partition(":")[0], info.spec)
    return list(defaults.values())
