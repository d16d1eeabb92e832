"""The speed of the symbolic half: checking, tables of facts, lists and functions."""

import gc
import gzip
import random
import subprocess
import sys
import tempfile
from fractions import Fraction
from functools import partial
from itertools import cycle
from pathlib import Path

import peers
import torch
from problems import RULES
from timing import Table, best_seconds, cold_seconds, kept, shown

import ruleengine
from ruleengine.neural import Exact, Reasoner

ANCESTORS = "above(X, Y) :- under(X, Y). above(X, Z) :- under(X, Y), above(Y, Z).\n"
MEASURING = """
import sys, time, ruleengine
started = time.perf_counter()
{work}
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - started, int(peak) / 1024)
"""
LOADING = """
ruleengine.loads("facts triple/3.", facts={"triple": sys.argv[1]}).query("triple(a, b, X)")
"""
COUNTING = """
rules = "facts sale(id, shop, amount). facts shop(shop, region)."
rules += "total(N) :- N is count(I : sale(I, S, _), shop(S, north))."
kb = ruleengine.loads(rules, facts={"sale": sys.argv[1], "shop": sys.argv[2]})
assert kb.query("total(N)") == {f"total({sys.argv[3]})": 1}
"""


def rule_file(count: int) -> str:
    """Layers of joins, negations, comparisons and recursion over a small graph."""
    shapes = [
        "p{i}(X, Z) :- p{j}(X, Y), edge(Y, Z) ; edge(X, Z), X < 2.",
        "p{i}(X, Y) :- edge(X, Y), \\+ p{j}(Y, X) ; p{j}(X, Y).",
        "p{i}(X, Y) :- p{j}(X, Y), X + 1 =< Y * 2, Y \\= {i} + 9 ; edge(Y, X).",
        "p{i}(X, Z) :- p{j}(X, Z) ; p{i}(X, Y), edge(Y, Z).",
    ]
    rules = [shapes[i % 4].format(i=i, j=i // 2) for i in range(1, count)]
    return "\n".join(["edge(1, 2). edge(2, 3).", "p0(X, Y) :- edge(X, Y).", *rules, ""])


def checking() -> Table:
    table = [["rules", "seconds"]]
    with tempfile.TemporaryDirectory() as folder:
        for count in (100, 1_000, 10_000):
            (path := Path(folder, "many.rules")).write_text(rule_file(count))
            command = [sys.executable, "-m", "ruleengine", "check", "--format", "concise", path]
            check = partial(subprocess.check_output, command, stderr=subprocess.DEVNULL)
            note = ", cut short" * (b"cut-short" in check())
            seconds = cold_seconds(f"{count} rules", check, 5 if count == 100 else 1)
            table.append([f"{count:,}", f"{seconds:.2f}{note}"])
    return table


def _triples(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]


def _as_text(name: str, rows: list[list[str]], prefix: str = "") -> str:
    numbers: dict[str, int] = {}
    cells = ([f"c{numbers.setdefault(cell, len(numbers))}" for cell in row] for row in rows)
    return "".join(f"{prefix}{name}({', '.join(row)}).\n" for row in cells)


def facts(graphs: Path) -> Table:
    header = ["work", "ours", "clingo", "ProbLog"]
    return [header, *_loading(graphs), *_changing(graphs), *_counting(), *_hypernyms(graphs)]


def _in_new_processes(
    work: str, arguments: list[object], pythons: dict[str, str], rounds: int = 1
) -> Table:
    """Return a row for each interpreter, by its label, with its best time and its memory."""
    runs: dict[str, list[list[float]]] = {label: [] for label in pythons}
    for _ in range(rounds):
        for label, python in pythons.items():
            command = [python, "-P", "-c", MEASURING.format(work=work), *map(str, arguments)]
            runs[label].append([*map(float, subprocess.check_output(command).split())])
    return [
        [label, f"{shown(kept(label, [run[0] for run in own]))}, {own[0][1]:,.0f} MB", "", ""]
        for label, own in runs.items()
    ]


def _counting() -> Table:
    """Every sale has its shop, so the join has as many rows as the table. Loading is included."""
    table = []
    with tempfile.TemporaryDirectory() as folder:
        sales, shops = Path(folder, "sales.csv"), Path(folder, "shops.csv")
        shops.write_text("shop,region\n" + "".join(f"s{n},north\n" for n in range(5000)))
        for count in (200_000, 2_000_000):
            lines = (f"o{n},s{n % 5000},{n % 997}\n" for n in range(count))
            sales.write_text("id,shop,amount\n" + "".join(lines))
            ours = {f"load and count a join of {count:,} rows": sys.executable}
            table += _in_new_processes(COUNTING, [sales, shops, count], ours)
    return table


def _changing(graphs: Path) -> Table:
    """The table has an index by then, which the new knowledge base takes over."""
    kb = ruleengine.loads("facts triple/3.", facts={"triple": graphs / "fb15k-237/train.tsv.gz"})

    def change() -> None:
        changed = kb.with_facts(add={"triple": [("a", "b", "c")]})
        assert changed.query("triple(a, b, X)") == {"triple(a,b,c)": 1}

    assert not kb.query("triple(a, b, X)")
    label = "`with_facts` of one row on FB15k-237, and a query"
    return [[label, shown(best_seconds(label, change)), "", ""]]


def _loading(graphs: Path) -> Table:
    rows = _triples(path := graphs / "fb15k-237/train.tsv.gz")
    pythons = {"load FB15k-237, 272,115 rows": sys.executable}
    table = _in_new_processes(LOADING, [path], pythons, rounds=3)
    with tempfile.TemporaryDirectory() as folder:
        lines = (f"{x}{n}\t{r}\t{y}{n}\n" for n in range(10) for x, r, y in rows)
        (larger := Path(folder, "larger.tsv")).write_text("".join(lines))
        table += _in_new_processes(LOADING, [larger], {"ten times the rows": sys.executable})
    whole = partial(peers.clingo_grounded, _as_text("triple", rows))
    table[0][2] = shown(cold_seconds("FB15k-237: clingo", whole, 1))
    text = _as_text("triple", rows[:50_000])
    runs = {
        "ours": lambda: ruleengine.loads(text).query("triple(c0, c1, X)"),
        "clingo": partial(peers.clingo_grounded, text),
        "ProbLog": lambda: peers.problog_asker(text)("triple(c0, c1, X)"),
    }
    times = [cold_seconds(f"text: {name}", run, 1) for name, run in runs.items()]
    return [*table, ["50,000 facts as text", *map(shown, times)]]


def _hypernyms(graphs: Path) -> Table:
    """Every timed query is about a word that was not asked about before."""
    triples = _triples(graphs / "wn18rr/train.tsv.gz")
    links = [(f"w{x}", f"w{y}") for x, relation, y in triples if relation == "_hypernym"]
    words = random.Random(0).sample(sorted({word for word, _ in links}), 40)
    unrelated = [(f"{x}_{n}", f"{y}_{n}") for n in range(10) for x, y in links]
    plain, likely = "facts under/2.", "facts link/2. 0.9::under(X, Y) :- link(X, Y)."

    def mean(label: str, ask: peers.Asker, some: list[str]) -> tuple[str, list[dict[str, float]]]:
        ask(f"above({words[-1]}, Y)")
        gc.collect()  # or the set-up's garbage would be collected within the timing
        found: list[dict[str, float]] = []
        seconds = cold_seconds(label, lambda: found.extend(ask(f"above({w}, Y)") for w in some), 1)
        return shown(seconds / len(some)), found

    table = []
    for label, rules, rows, prefix in [
        ("WN18RR: one word's hypernyms", plain, links, ""),
        ("with ten times the unrelated facts", plain, links + unrelated, None),
        ("with a probability on each fact, exact", likely, links, "0.9::"),
    ]:
        kb = ruleengine.loads(ANCESTORS + rules, facts={"link" if prefix else "under": rows})
        ours, answers = mean(f"{label}: 39 queries, ours", kb.query, words[:-1])
        table.append([label, ours, "", ""])
        if prefix is None:
            continue
        text = "".join(f"{prefix}under({x}, {y}).\n" for x, y in rows)
        theirs = peers.problog_asker(text + ANCESTORS)
        table[-1][3], expected = mean(f"{label}: 39 queries, ProbLog", theirs, words[:-1])
        for own, other in zip(answers, expected, strict=True):
            torch.testing.assert_close(own, other)
        if not prefix:
            table[-1][2], expected = mean(
                f"{label}: 39, clingo", peers.clingo_asker(text), words[:-1]
            )
            assert answers == expected
    return table


def evaluate(symbols: tuple[int | str, ...]) -> Fraction | None:
    """The value of digits and operators in turn, with the usual precedence."""
    if any(isinstance(symbol, str) != place % 2 for place, symbol in enumerate(symbols)):
        return None
    terms = [Fraction(symbols[0])]
    for operator, digit in zip(symbols[1::2], map(int, symbols[2::2]), strict=True):
        if operator in ("plus", "minus"):
            terms.append(Fraction(digit if operator == "plus" else -digit))
        else:
            terms[-1] *= digit if operator == "times" else Fraction(1, digit)
    return sum(terms, Fraction())


def lists_and_functions() -> Table:
    def step(reasoner: Reasoner, name: str, logits: torch.Tensor, y: object) -> None:
        loss = Exact()(reasoner(**{name: logits.requires_grad_()}), [y] * len(logits))
        assert torch.autograd.grad(loss, logits)[0].any()

    def sorting() -> None:
        reasoner = Reasoner(ruleengine.load(RULES / "sort.rules"))
        step(reasoner, "digit", torch.randn(16, 4, 10), (1, 3, 3, 7))

    def black_box(inference: str) -> Reasoner:
        kb = ruleengine.load(RULES / "black_box.rules", functions={"evaluate": evaluate})
        return Reasoner(kb, inference=inference, draws=100)

    fib = "fib(0, 0). fib(1, 1). fib(N, A + B) :- N > 1, fib(N - 1, A), fib(N - 2, B)."
    cold = {
        "`fib(90, X)`, doubly recursive": lambda: ruleengine.loads(fib).query("fib(90, X)"),
        "`sort`, 4 digits, exact: first gradient": sorting,
        "`black_box`, 5 symbols, exact: first gradient": lambda: step(
            black_box("exact"), "symbol", torch.randn(16, 5, 13), 7
        ),
    }
    table = [["work", "time"], *([n, shown(cold_seconds(n, run))] for n, run in cold.items())]
    # A reader that tells digits from operators, so that some draws derive the label.
    is_fitting = (torch.arange(13) >= 9) == (torch.arange(7)[:, None] % 2 == 1)
    batches = cycle(torch.randn(50, 16, 7, 13) + 6 * is_fitting)
    sampled, label = black_box("sample"), "`black_box`, 7 symbols, `sample` with 100 draws: a step"
    first = cold_seconds(
        f"{label}, the first", lambda: step(sampled, "symbol", next(batches), 7), 1
    )
    seconds = best_seconds(label, lambda: step(sampled, "symbol", next(batches), 7))
    return [*table, [label, f"{shown(seconds)}; the first takes {shown(first)}"]]


SECTIONS = [checking, lists_and_functions]
