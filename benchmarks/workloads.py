"""Plain Datalog over tables, in our rules, in clingo's and in SQL. Each derives `p`."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Rows = list[tuple[int, ...]]


class Workload(NamedTuple):
    tables: Callable[[int], dict[str, Rows]]  # of a scale, with which `p` grows in proportion
    arity: int
    rules: str
    sql: str
    clingo: str = ""  # if not the same rules


def pairs(count: int, nodes: int, seed: int = 0) -> Rows:
    dice = random.Random(seed)
    return list({(dice.randrange(nodes), dice.randrange(nodes)): 0 for _ in range(count)})


def copies(rows: Rows, count: int) -> Rows:
    """Return so many copies of a graph, side by side."""
    width = max(map(max, rows)) + 1
    return [tuple(node + width * n for node in row) for n in range(count) for row in rows]


def pointers(scale: int) -> dict[str, Rows]:
    counts = {"address": 150, "assign": 150, "load": 30, "store": 30}
    return {
        name: copies([*pairs(count, 230, seed), (229, 229)], scale)
        for seed, (name, count) in enumerate(counts.items())
    }


def sales(scale: int) -> dict[str, Rows]:
    dice, shops = random.Random(0), 200 * scale
    rows = [(n, dice.randrange(shops), dice.randrange(1000)) for n in range(30_000 * scale)]
    return {"sale": rows, "shop": [(n, n % (5 * scale)) for n in range(shops)]}


WORKLOADS = {
    "closure": Workload(
        lambda scale: {"e": copies(pairs(700, 250), scale)},
        2,
        "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).",
        "select a, b from e union select p.a, e.b from p join e on p.b = e.a",
    ),
    "a long chain": Workload(
        lambda scale: {"e": [(n, n + 1) for n in range(10_000 * scale)], "first": [(0, 1)]},
        1,
        "p(X) :- first(X, _). p(Y) :- p(X), e(X, Y).",
        "select a from first union select e.b from p join e on p.a = e.a",
    ),
    "same generation": Workload(
        lambda scale: {"e": copies([(n, n // 2) for n in range(2, 384)], scale)},
        2,
        "p(X, Y) :- e(X, P), e(Y, P). p(X, Y) :- e(X, A), p(A, B), e(Y, B).",
        "select x.a, y.a as b from e x join e y on x.b = y.b union "
        "select x.a, y.a from e x join p on x.b = p.a join e y on y.b = p.b",
    ),
    "triangles": Workload(
        lambda scale: {"e": copies(pairs(10_000, 400), scale)},
        3,
        "p(X, Y, Z) :- e(X, Y), e(Y, Z), e(Z, X).",
        "select x.a, y.a as b, z.a as c from e x join e y on x.b = y.a "
        "join e z on y.b = z.a and z.b = x.a",
    ),
    "points-to": Workload(
        pointers,
        2,
        """p(Y, X) :- address(Y, X). p(Y, X) :- assign(Y, Z), p(Z, X).
        p(Y, W) :- load(Y, X), p(X, Z), p(Z, W). p(Z, W) :- store(Y, X), p(Y, Z), p(X, W).""",
        "",  # a recursive query may use itself only once
    ),
    "a join with sums": Workload(
        sales,
        2,
        "p(R, T) :- shop(_, R), T is sum(A, I : sale(I, S, A), shop(S, R)).",
        "select shop.b as a, sum(sale.c) as b from sale join shop on sale.b = shop.a group by 1",
        "r(R) :- shop(_, R). p(R, T) :- r(R), T = #sum{A, I : sale(I, S, A), shop(S, R)}.",
    ),
}


def write(workload: Workload, folder: Path, scale: int, prefix: str) -> None:
    """Write the tables and `main.rules`. With a prefix, all cells but amounts are names."""
    lines, variables = [], ", ".join("XYZ"[: workload.arity])
    for name, rows in workload.tables(scale).items():
        header = "abc"[: len(rows[0])]
        cells = ([*(f"{prefix}{cell}" for cell in row[:2]), *map(str, row[2:])] for row in rows)
        (folder / f"{name}.csv").write_text("".join(f"{','.join(r)}\n" for r in [header, *cells]))
        lines.append(f'facts {name}({", ".join(header)}) from "{name}.csv".')
    lines += workload.rules, f"total(N) :- N is count({variables} : p({variables}))."
    (folder / "main.rules").write_text("\n".join(lines) + "\n")
