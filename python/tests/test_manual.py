"""Runs the Python of README.md and docs/. A page is one program, and a comment after a `print` is what that prints.

tests/manual.rs runs the other examples, and the blocks that are kernel files.
"""

import pathlib
import re
import runpy
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]


def program_of(page):
    """Its lines keep their numbers."""
    text, program = page.read_text(encoding="utf-8"), ""
    for block in re.finditer(r"^```python\n(?!# \S+\.cinn\n)(.*?)^```", text, re.MULTILINE | re.DOTALL):
        program += "\n" * (text.count("\n", 0, block.start(1)) - program.count("\n")) + block[1]
    return program


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if program_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, tmp_path, monkeypatch):
    program, printed = program_of(page), {}
    lines = enumerate(program.splitlines(), 1)
    shown = {number: found[1] for number, line in lines if (found := re.fullmatch(r"\s*print\(.*\)  # (.*)", line))}

    def record(*values):
        printed[sys._getframe(1).f_lineno] = " ".join(map(str, values))

    monkeypatch.chdir(tmp_path)
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program, encoding="utf-8")
    runpy.run_path(str(script), {"print": record})
    assert {number: printed.get(number) for number in shown} == shown
