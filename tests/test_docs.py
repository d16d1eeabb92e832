"""Runs the examples in the README and the docs."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from api_page import api_page

from ruleengine._inference.protocol import Ability
from ruleengine._inference.table import INFERENCES

ROOT = Path(__file__).parents[1]
GENERATED = ("api.md", "diagnostics.md")
PAGES = [
    *(ROOT / folder / "README.md" for folder in (".", "benchmarks", "examples")),
    *(p for p in sorted(ROOT.glob("docs/*.md")) if p.name not in GENERATED),
]
BLOCK = re.compile(
    r"^```(rules|prolog|python|console|csv)(.*?)\n(.*?)^```", re.DOTALL | re.MULTILINE
)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, cli, write, capsys):
    names = {}
    for language, words, code in BLOCK.findall(page.read_text()):
        if words:
            file = write(code, words.split()[0])
            if language in ("rules", "prolog"):
                assert cli("check", file, "--strict")[0] == ("fails" in words)
        elif language == "python":
            exec(code, names)
            capsys.readouterr()
        else:
            for command, shown in re.findall(r"\$ ruleengine (.*)\n([^$]*)", code):
                _, out, errors = cli(*shlex.split(command))
                assert out and doctest.OutputChecker().check_output(shown, out, doctest.ELLIPSIS), (
                    out + errors
                )


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\(([^\s#)]*)#?([^\s)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)$", linked.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_api_page_is_the_docstrings():
    assert (ROOT / "docs/api.md").read_text() == api_page()


def test_the_table_of_inferences_is_what_they_declare():
    page = (ROOT / "docs/inference.md").read_text()
    for name, kind in INFERENCES.items():
        otherwise = "where it is exact" if kind.may_be_exact() else "no"
        able = ["yes" if ability in kind.abilities else otherwise for ability in Ability]
        assert " | ".join([f'`"{name}"`', kind.gives.value, *able]) in page
