"""Each page's ``python`` blocks and ``sh`` commands run in order, in an empty folder."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from sparsestream.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            script = tmp_path / "example.py"  # numba wants a kernel to have a file
            script.write_text(code)
            exec(compile(code, script, "exec"), names)
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            assert (program, main(arguments)) == ("sparsestream", 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor.replace("-", " ") in headings


@pytest.mark.parametrize("name", ["fourier_dictionary", "grown_terms", "regret"])
def test_example_programs_run(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert "SeqSEW" in capsys.readouterr().out
