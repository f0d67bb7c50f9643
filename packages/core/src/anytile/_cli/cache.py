import click

from anytile import _text
from anytile._jit import store


@click.command(epilog="\b\nExamples:\n  anytile cache\n  anytile cache clear")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
def cache(action: str) -> None:
    """Show or clear the compile cache.

    ANYTILE_CACHE_DIR moves it. When it is full, what was used least recently is deleted, except for builds
    that took hours. Only your own builds are cleared, and not those that a running program needs.
    """
    if action == "clear":
        store.clear()
    found = store.entries()
    line = f"{_amount([entry for entry in found if not entry.kept])} of {_text.size(store.MAX_BYTES)}"
    if kept := [entry for entry in found if entry.kept]:
        line += f"; kept until cleared: {_amount(kept)}"
    click.echo(f"{click.format_filename(store.cache_folder())}: {line}")


def _amount(entries: list[store.Entry]) -> str:
    return f"{_text.count(len(entries), 'build')}, {_text.size(sum(entry.nbytes for entry in entries))}"
