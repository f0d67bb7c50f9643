"""Runs the manual as a reader would: each page's `python` and `console` blocks, in order, in a new folder.

What a block prints must match the `text` block straight after it, or the lines without `$ ` of a `console`
block. `...` stands for anything. `py` and `sh` blocks are not run: they install something, or need a card, a
vendor's tools or PyTorch.
"""

import doctest
import os
import re
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARK = "\x1e"  # starts each block's output


def blocks(page):
    """Each fenced block: the number of its first line, its language, its lines, and the prose before it."""
    text, end = page.read_text(), 0
    for match in re.finditer(r"(?ms)^( *)```(\w*)\n(.*?)^\1```$", text):
        lines = textwrap.dedent(match[3]).splitlines()
        yield text.count("\n", 0, match.start(3)) + 1, match[2], lines, text[end : match.start()].strip()
        end = match.end()


def as_script(page):
    """The page's code on its own line numbers, and what the page says that each block prints."""
    script, shown, last = [], {}, None
    for first, language, lines, prose in blocks(page):
        if language == "text" and last and not prose:
            shown[last] = lines
        last = first if language in ("python", "console") else None
        if language == "console":
            shown[first] = [line for line in lines if not line.startswith("$ ")]
            call = "__import__('subprocess').run({!r}, shell=True, check=True)"
            lines = [call.format(line[2:]) if line.startswith("$ ") else "" for line in lines]
        if last:
            script += [""] * (first - 2 - len(script)) + [f"print(end={f'{MARK}{first} '!r})", *lines]
    return "\n".join(script), {first: "\n".join(lines) + "\n" for first, lines in shown.items() if lines}


def run_page(page, folder):
    script, shown = as_script(page)
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "pytest.ini").touch()  # or a folder within the checkout would get its settings
    (folder / "page.py").write_text(script)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-u", "page.py"]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | {"PATH": path}, text=True)
    printed = dict(part.split(" ", 1) for part in output.split(MARK)[1:])
    for first, wanted in shown.items():
        got = printed[str(first)]
        if not doctest.OutputChecker().check_output(wanted, got, doctest.ELLIPSIS):
            assert got == wanted, f"{page.name}:{first} prints something else"


@pytest.mark.parametrize("page", [page for page in PAGES if as_script(page)[0]], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize(
    "text", ["```python\nprint(1)\n```\n\n```text\n2\n```", "```console\n$ echo 1\n2\n```"]
)
def test_output_that_differs_is_noticed(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match="page.md:2 prints something else"):
        run_page(tmp_path / "page.md", tmp_path)


def without_blocks(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", without_blocks(page))
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def dead_links(page):
    prose = re.sub(r"`[^`\n]*`", "", without_blocks(page))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    assert list(dead_links(page)) == []


def test_a_dead_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    live, dead = (
        ["page.md", "#the-aie_api-rules", "page.md#the-aie_api-rules"],
        ["gone.md", "page.md#comment"],
    )
    links = " ".join(f"[`text`]({link})" for link in live + dead)
    page.write_text(f"## The `aie_api` rules?\n\n{links}\n\n```sh\n# comment\n```\n")
    assert list(dead_links(page)) == dead


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
