"""The manual's code runs, and its navigation is whole."""

import inspect
import re
import shlex
import sys
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import pytest

import pgagents
from pgagents.cli.parser import parse
from tests.tools.loopback import ROOT, run_isolated

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
USES_RAY = re.compile(r"\bray\b|RayVectorEnv")


def blocks(page, language):
    """Each fenced block, with blank lines before it so that tracebacks give the page's lines."""
    text = page.read_text(encoding="utf-8")
    fenced = re.finditer(
        rf"^( *)```{language}\b[^\n]*\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL
    )
    return ["\n" * text.count("\n", 0, match.start(2)) + dedent(match[2]) for match in fenced]


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name)
def test_the_python_runs(page, monkeypatch):
    code = blocks(page, "python")
    if any(map(USES_RAY.search, code)):
        Path("page.py").write_text("\n".join(code), encoding="utf-8")
        run_isolated("page.py")
        return
    script = ModuleType("__main__")  # as for a reader, whose classes are pickled by value
    monkeypatch.setitem(sys.modules, "__main__", script)
    for block in code:
        exec(compile(block, page, "exec"), vars(script))


def test_the_commands_parse():
    shell = "\n".join(block for page in PAGES for block in blocks(page, "sh"))
    commands = re.findall(r"(?:^|bin/)pgagents (.+)", shell.replace("\\\n", ""), re.MULTILINE)
    chosen = {parse(shlex.split(command, comments=True)).command for command in commands}
    assert chosen == {"train", "evaluate", "play", "plot", "compare", "export"}


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    readme = PAGES[0].read_text(encoding="utf-8")
    links = {ROOT / link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", readme)}
    assert [link for link in links if not link.exists()] == []
    included = {ROOT / "docs/benchmark-tables.md"}  # part of benchmark.md
    assert set(PAGES[1:]) - included - links == set()


def test_the_reference_covers_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    documented = {target.split(".")[-1] for target in re.findall(r"^::: (\S+)", reference, re.M)}
    assert {*pgagents.__all__, *pgagents.callbacks.__all__} - documented == set()


@pytest.mark.parametrize("function", [pgagents.plot_learning_curve, pgagents.Comparison.plot])
def test_a_signature_that_names_an_optional_package_can_be_read(function):
    assert inspect.signature(function).return_annotation == "Axes"
