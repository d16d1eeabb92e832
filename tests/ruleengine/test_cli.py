import json
import math
import subprocess
import sys
from html.parser import HTMLParser
from importlib.resources import files
from pathlib import Path

import pytest
import regex
from programs import RandomProgram
from pygments.lexers import get_lexer_by_name
from pygments.token import Error, Keyword, Name

import ruleengine
from ruleengine._syntax.imports import bundled

WARNED = "p(1).\nq :- p(X).\n"


def test_exit_codes(cli, write):
    assert cli("check", write("a."))[0] == 0
    assert cli("check", write(WARNED))[0] == 0
    assert cli("check", "main.rules", "--strict")[0] == 1
    assert cli("check", write("a :- b."))[0] == 1
    for misuse in (
        ["check", "gone.rules"],
        ["check"],
        ["chek"],
        [],
        ["explain", "nope"],
        ["check", "temporal", "--size", "x=3"],
        ["check", "temporal", "--select", "nope"],
    ):
        assert cli(*misuse)[0] == 2


def test_proofs_of_several_projects_hold_up_to_the_fewest_rows(cli, write):
    for folder, rows in ("a", 10), ("b", 2):
        write("facts t(key id, n: whole). assert N + 1 > N :- t(_, N).", f"{folder}/main.rules")
        write(f"[tool.ruleengine]\nrows = {rows}", f"{folder}/pyproject.toml")
    assert cli("check", "a", "b")[1].endswith("2 claims proved up to 2 rows.\n")


def test_formats(cli, write):
    write(WARNED, "a,b/x.rules")
    write("broken", ".hidden/y.rules")
    [found] = json.loads(cli("check", ".", "--format", "json")[1])
    message = found.pop("message")
    assert found == {
        "code": "singleton-variable",
        "severity": "warning",
        "file": "a,b/x.rules",
        "line": 2,
        "column": 8,
        "end_line": 2,
        "end_column": 9,
    }
    assert (
        cli("check", ".", "--format", "concise")[1]
        == f"a,b/x.rules:2:8: warning[singleton-variable]: {message}\n"
    )
    assert cli("check", ".", "--format", "github")[1].startswith(
        "::warning file=a%2Cb/x.rules,line=2,"
    )
    assert "2 | q :- p(X).\n  |        ^\n" in cli("check", ".")[1]


def test_a_name_cannot_start_an_annotation_of_its_own(cli, write):
    out = cli("check", write("q :- 'a\\n::error::%'."), "--format", "github")[1]
    assert out.count("\n") == 1 and "%0A::error::%25" in out


def test_settings_and_flags(cli, write):
    write(WARNED)
    assert cli("check", "main.rules", "--strict", "--ignore", "singleton-variable")[0] == 0
    assert cli("check", "main.rules", "--strict", "--select", "bracketing,never-fires")[0] == 0
    write("[tool.ruleengine]\nstrict = true", "pyproject.toml")
    assert cli("check", "main.rules")[0] == 1
    write('[tool.ruleengine]\nstrict = true\nignore = ["singleton-variable"]', "pyproject.toml")
    assert cli("check", "main.rules")[0] == 0
    write("[tool.ruleengine]\nignor = []", "pyproject.toml")
    status, _, errors = cli("check", "main.rules")
    assert status == 2 and "did you mean `ignore`" in errors


def test_check_imports_neither_torch_nor_numba():
    code = (
        "import sys; from ruleengine._cli.main import main; main(['check', "
        "'arithmetic/addition']); sys.exit(len({'torch', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_query(cli, write):
    write(
        "0.6::e(a, b).\n0.5::e(b, c).\np(X, Y) :- e(X, "
        "Y).\np(X, Z) :- p(X, Y), e(Y, Z).\nquery(p(c, a))."
    )
    assert json.loads(cli("query", "main.rules", "--format", "json")[1]) == [
        {"atom": "p(c,a)", "probability": 0, "log_probability": None}
    ]
    [found] = json.loads(cli("query", "main.rules", "p(a, b)", "--format", "json")[1])
    assert found["log_probability"] == pytest.approx(math.log(0.6))
    assert cli("query", "main.rules", "p(a, c)", "--explain")[1].splitlines()[:5] == [
        "p(a,c): 0.3",
        "  p(a,c)  p=0.3  main.rules:4",
        "  ├─ p(a,b)  p=0.6  main.rules:3",
        "  │  └─ e(a,b)  p=0.6  main.rules:1",
        "  └─ e(b,c)  p=0.5  main.rules:2",
    ]
    assert ruleengine.load("main.rules").explain("p(a, X)").location == "main.rules:3"
    assert "1 answers" in cli("compile", "main.rules")[1]
    status, _, errors = cli("query", "main.rules", "pp(a, X)")
    assert status == 1 and "did you mean `p`" in errors


def test_compile_reports_sizes_and_asks_for_missing_ones(cli):
    assert "19 answers, 2 variables" in cli("compile", "arithmetic/addition")[1]
    status, _, errors = cli("compile", "arithmetic/formula")
    assert status == 2 and "--size symbol=" in errors


def test_fmt(cli, write):
    messy = (
        "% top\n\n\n\ntype t={a,b}|0 .. 3.%why\n0.2 :: a ;1/6::b.\np(X,-1):-X in t,\n"
        '/* c */ \\+( a;b ),not(a).\noutput p / 2.\ntest "t"{\n\nexpect a=0.2.\n\n}'
    )
    tidy = (
        "% top\n\ntype t = {a, b} | 0..3.  %why\n0.2::a; 1/6::b.\np(X, -1) :- X in t,\n"
        '    /* c */ \\+ (a ; b), not (a).\noutput p/2.\ntest "t" {\n    expect a = 0.2.\n}\n'
    )
    path = Path(write(messy))
    assert cli("fmt", "--check", path)[0] == 1 and path.read_text() == messy
    assert cli("fmt", path)[0] == 0 and path.read_text() == tidy
    assert cli("fmt", "--check", path)[0] == 0
    assert cli("fmt", write("a :-  b c."))[0] == 1 and path.read_text() == "a :-  b c."


@pytest.mark.parametrize("seed", range(10))
def test_fmt_keeps_meaning(cli, write, seed):
    program = RandomProgram(seed, aggregates=True, evidence=False)
    assert cli("fmt", write(program.text))[0] == 0
    expected = program.probabilities()
    assert ruleengine.load("main.rules").query(*expected) == pytest.approx(expected)


def test_dot_shows_dependencies_and_keeps_names_as_text(cli, write):
    out = cli("export", write("neural n. 'a\"]; x'. q :- n, \\+ 'a\"]; x'."), "--to", "dot")[1]
    assert '"n/0" -> "q/0";' in out
    assert '"a\\"]; x/0" -> "q/0" [style=dashed' in out


def test_the_table_marks_gaps_and_conflicts_and_keeps_names_as_text(cli, write):
    write(
        "relations r = {a, '<script>'}. a(X,Z) :- a(X,Y), "
        "a(Y,Z). '<script>'(X,Z) :- a(X,Y), a(Y,Z)."
    )
    assert cli("export", "main.rules", "--to", "table", "--out", "t.html")[0] == 0
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(
        (tag, dict(attributes).get("class"))
    )
    parser.feed(Path("t.html").read_text())
    assert [kind for tag, kind in tags if tag == "td"] == ["conflict", "gap", "gap", "gap"]
    assert ("script", None) not in tags
    assert cli("export", "main.rules", "--to", "table", "--out", "main.rules")[0] == 2


def test_pygments_lexer_knows_every_bundled_file():
    lexer = get_lexer_by_name("rules")
    assert not [
        t
        for path in bundled().values()
        for t in lexer.get_tokens(path.read_text())
        if t[0] is Error
    ]
    tokens = list(lexer.get_tokens("type t = 0..9. type(X)."))
    assert {(Keyword, "type"), (Name.Function, "type"), (Name.Variable, "X")} <= set(tokens)


def test_the_textmate_grammar_scopes_a_statement():
    grammar = json.loads((files("ruleengine.grammars") / "rules.tmLanguage.json").read_text())
    rules = [rule for rule in grammar["patterns"] if "match" in rule]
    scanner = regex.compile("|".join(f"({rule['match']})" for rule in rules))
    found = scanner.finditer("never type(Été, 'a%', 1.5), not x. % why")
    scopes = [rules[token.lastindex - 1]["name"].split(".")[0] for token in found]
    assert " ".join(scopes) == "keyword entity variable string constant keyword constant comment"
