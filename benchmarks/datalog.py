"""Plain Datalog from CSV files to the answer, beside clingo and DuckDB.

Each engine runs in a process of its own, on one thread: `datalog.py ENGINE WORKLOAD FOLDER` prints
its count of answers, the processor time after its imports, and the memory that it added.
"""

import csv
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from timing import Table, kept, shown
from workloads import WORKLOADS, Workload, write

SCALE = 10


def our_count(workload: Workload, folder: Path) -> int:
    import ruleengine

    [atom] = ruleengine.load(folder / "main.rules").query("total(N)")
    return int(atom[len("total(") : -1])


def our_rows(workload: Workload, folder: Path) -> int:
    import ruleengine

    return len(ruleengine.load(folder / "main.rules").rows(pattern(workload)))


def pattern(workload: Workload) -> str:
    return f"p({', '.join('XYZ'[: workload.arity])})"


def clingo_grounded(workload: Workload, folder: Path) -> Any:
    import clingo

    control = clingo.Control()
    for path in folder.glob("*.csv"):
        with path.open() as file:
            _, *rows = csv.reader(file)
        control.add("".join(f"{path.stem}({','.join(row)}).\n" for row in rows))
    control.add(workload.clingo or workload.rules)
    control.ground()
    return control


def clingo_count(workload: Workload, folder: Path) -> int:
    """It only has to tell how many atoms it holds."""
    control = clingo_grounded(workload, folder)
    return len(control.symbolic_atoms)


def clingo_rows(workload: Workload, folder: Path) -> int:
    control = clingo_grounded(workload, folder)
    atoms = control.symbolic_atoms.by_signature("p", workload.arity)
    return len([atom.symbol.arguments for atom in atoms])


def duckdb_count(workload: Workload, folder: Path) -> int:
    import duckdb

    base = duckdb.connect(config={"threads": 1})
    for path in folder.glob("*.csv"):
        base.execute(f'create table "{path.stem}" as from read_csv(?, header=true)', [str(path)])
    return base.execute(f"with recursive p as ({workload.sql}) select count(*) from p").fetchone()[
        0
    ]


ENGINES: dict[str, tuple[str, Callable[[Workload, Path], int]]] = {
    "query": ("ruleengine", our_count),
    "rows": ("ruleengine", our_rows),
    "clingo": ("clingo", clingo_count),
    "clingo's rows": ("clingo", clingo_rows),
    "DuckDB": ("duckdb", duckdb_count),
}


def megabytes(field: str) -> float:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


def measure(engine: str, name: str, folder: Path) -> None:
    module, run = ENGINES[engine]
    import_module(module)
    if module == "ruleengine":
        import_module(module).loads("a.").query("a")  # builds the parser
    before, started = megabytes("VmRSS"), time.process_time()
    count = run(WORKLOADS[name], folder)
    print(json.dumps([count, time.process_time() - started, megabytes("VmHWM") - before]))


def in_a_process(*arguments: object) -> tuple[bytes, float]:
    """Return the output of Python with these arguments, and all its processor time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.check_output([sys.executable, *map(str, arguments)])
    return output, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def timed(engine: str, name: str, folder: Path) -> tuple[int, float, float]:
    count, seconds, memory = json.loads(in_a_process(__file__, engine, name, folder)[0])
    return count, kept(f"{name} in {folder.name}: {engine}", [seconds]), memory


def datalog() -> Table:
    """DuckDB pays for each of the long chain's rounds, and has no query for points-to."""
    table = [["program", "cells", "answers", "`query`", "clingo", "ratio", "DuckDB"]]
    ratios = []
    for (name, workload), prefix in ((each, p) for each in WORKLOADS.items() for p in ("", "n")):
        with tempfile.TemporaryDirectory() as parent:
            (folder := Path(parent, "names" if prefix else "numbers")).mkdir()
            write(workload, folder, SCALE, prefix)
            runs = [timed(engine, name, folder) for engine in ("query", "clingo")]
            if workload.sql and name != "a long chain":
                runs.append(timed("DuckDB", name, folder))
                assert runs[0][0] == runs[2][0]
        cells = [f"{shown(seconds)}, {memory:,.0f} MB" for _, seconds, memory in runs]
        ratios.append(runs[1][1] / runs[0][1])
        ours, theirs, duckdb, *_ = *cells, ""
        table.append(
            [name, folder.name, f"{runs[0][0]:,}", ours, theirs, f"{ratios[-1]:.1f}", duckdb]
        )
    return [*table, ["geometric mean", *[""] * 4, f"{statistics.geometric_mean(ratios):.1f}", ""]]


def datalog_interfaces() -> Table:
    """With names. The commands' times include the start of Python and the imports."""
    table = [["program", "`rows`", "clingo's rows", "`ruleengine query`", "clingo's process"]]
    table[0].append("`query` on ten times the rows")
    for name, workload in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as parent:
            (folder := Path(parent, "small")).mkdir()
            write(workload, folder, SCALE // 10, "n")
            small = timed("query", name, folder)[1]
            (folder := Path(parent, "large")).mkdir()
            write(workload, folder, SCALE, "n")
            ours, theirs = (timed(engine, name, folder) for engine in ("rows", "clingo's rows"))
            assert ours[0] == theirs[0]
            command = "-m", "ruleengine", "query", folder / "main.rules", "total(N)"
            whole = in_a_process(*command)[1], in_a_process(__file__, "clingo", name, folder)[1]
            growth = timed("query", name, folder)[1] / small
        table.append([name, *map(shown, (ours[1], theirs[1], *whole)), f"{growth:.1f} times"])
    return table


SECTIONS = [datalog, datalog_interfaces]

if __name__ == "__main__":
    measure(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
