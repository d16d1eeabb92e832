"""Makes the tables and the plot in docs/results.md from the runs in `results/`.

A run is a copy of its `metrics.json`, or what `record.py` kept. It is named NAME-SEED.json.
"""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pages
from matplotlib.figure import Figure

Run = dict[str, Any]
Table = list[list[str]]
RUNS: dict[str, list[Run]] = defaultdict(list)
for path in sorted(Path(__file__).with_name("results").glob("*.json")):
    RUNS[path.stem.rpartition("-")[0]].append(json.loads(path.read_text()))
LONG_SETS, ROBUSTNESS_SETS = ["2-3", "2-4"], ["clean", "supporting", "irrelevant", "disconnected"]


def mean(runs: list[Run], figure: str | Callable[[Run], Any], scale: int = 100) -> str:
    """Return the mean over the seeds, and their standard deviation if there are several."""
    found = [run[figure] if isinstance(figure, str) else figure(run) for run in runs]
    values, digits = [scale * each for each in found if each is not None], 1 if scale > 1 else 3
    spread = f" ± {statistics.stdev(values):.{digits}f}" if values[1:] else ""
    return f"{statistics.mean(values):.{digits}f}{spread}" if values else ""


def setting(run: Run) -> list[str]:
    """Return the method, the input, the encoder and the further options of a run on text."""
    options = run["options"]
    encoder = "BiLSTM" if options["encoder"] == "bilstm" else "RoBERTa"
    further = " ".join(re.findall(r"--(?:aid|plr|rules|epochs) \S+", run["command"]))
    return [f"`{run['method']}`", options.get("input", "path"), encoder, further and f"`{further}`"]


def by_setting(sets: list[str], figures: list[str]) -> Table:
    rows: dict[tuple[str, ...], dict[str, list[Run]]] = defaultdict(dict)
    for own in sets:
        for runs in starting(f"kinship-{own}-").values():
            rows[tuple(setting(runs[0]))][own] = runs
    return [
        [*key, *(mean(found.get(own, []), figure) for own in sets for figure in figures)]
        for key, found in sorted(rows.items())
    ]


def starting(prefix: str) -> Mapping[str, list[Run]]:
    return {name: runs for name, runs in RUNS.items() if name.startswith(prefix)}


def long_chains() -> Table:
    header = ["method", "input", "encoder", "options", "2-3", "hops read", "2-4", "hops read"]
    return [header, *by_setting(LONG_SETS, ["test_accuracy", "symbol_accuracy"])]


def robustness() -> Table:
    header = ["method", "input", "encoder", "options", *ROBUSTNESS_SETS]
    return [header, *by_setting(ROBUSTNESS_SETS, ["test_accuracy"])]


def temporal() -> Table:
    header = ["method", "encoder", "options", "487 chains", "macro-F1", "hops read", "all 1,903"]
    figures: list[Any] = ["test_accuracy", "macro_f1", "symbol_accuracy"]
    figures.append(lambda run: run["other_tests"]["all chains"])
    rows = []
    for runs in starting("temporal-").values():
        method, _, encoder, options = setting(runs[0])
        rows.append([method, encoder, options, *(mean(runs, figure) for figure in figures)])
    return [header, *sorted(rows)]


def _validated(run: Run) -> float:
    return run["history"][run["best_epoch"] - 1]["validation_probability"]


def plr() -> Table:
    """λ is chosen by seed 0's mean probability of the validation answers."""
    table = [["task", "chosen λ", "λ 0, by seed", "chosen λ, by seed", "gain"]]
    kinship = "kinship-{}-ws-nesyl-path-roberta-warm-up"
    names = {"`temporal`": "temporal-ws-nesyl-roberta"}
    names |= {f"`kinship`, {own}": kinship.format(own) for own in ("clean", "irrelevant")}
    for label, name in names.items():
        chosen = max(starting(f"{name}-plr").values(), key=lambda runs: _validated(runs[0]))
        both = [[run["test_accuracy"] for run in runs] for runs in (RUNS[name], chosen)]
        gains = [{"gain": after - before} for before, after in zip(*both, strict=False)]
        by_seed = (", ".join(f"{100 * value:.1f}" for value in values) for values in both)
        table.append([label, str(chosen[0]["plr"]), *by_seed, mean(gains, "gain")])
    return table


def pictures_and_tables() -> Table:
    table = [["`ruleengine train ...`", "answers", "symbols read"]]
    for runs in (runs for n, runs in RUNS.items() if re.match("addition|formula|table", n)):
        command = re.sub(r"ruleengine train | --(seed|out) \S+", "", runs[0]["command"])
        table.append([f"`{command}`", mean(runs, "test_accuracy"), mean(runs, "symbol_accuracy")])
    return table


def of_examples(rows: Iterable[tuple[str, str, str, str]]) -> Table:
    table = [["work", "figure", "ours", "published"]]
    for label, name, figure, published in rows:
        ours = mean(RUNS[name], figure, 1 if figure == "AU(PRC)" else 100)
        table.append([label, figure, ours, published])
    return table


def beyond_circuits() -> Table:
    table = of_examples(
        [
            ("`maze.py mnist.npz`", "maze-sample", "grids right", ""),
            ("`maze.py mnist.npz ws-nesyl`", "maze-ws-nesyl", "grids right", ""),
            ("`sudoku9.py mnist.npz`", "sudoku9", "boards wholly right", ""),
        ]
    )
    return [row[:-1] for row in table]


def visual_questions() -> Table:
    runs = RUNS["clevr"]
    attributes = ["color", "shape", "material", "size"]
    kinds = ["count", "exist", "less_than", "greater_than", "equal_integer"]
    kinds += [f"{verb}_{name}" for verb in ("query", "equal") for name in attributes]
    read = [*attributes, "left", "right", "front", "behind"]
    answered = [("all", "answers"), *((f"`{kind}`", kind) for kind in kinds)]
    left = [[label, mean(runs, figure)] for label, figure in answered]
    right = [[name, mean(runs, name)] for name in read]
    rows = [[*one, *other] for one, other in zip_longest(left, right, fillvalue=["", ""])]
    return [["questions", "answered right", "attribute or relation", "read right"], *rows]


def hierarchies() -> Table:
    table = [["set", "AU(PRC)", "C-HMCNN's", "exact match", "valid"]]
    published = {"cellcycle": 0.255, "eisen": 0.306, "enron": 0.756, "imclef07a": 0.956}
    for name, theirs in published.items():
        runs = RUNS[f"hierarchies-{name}"]
        shares = mean(runs, "exact match"), mean(runs, "valid")
        table.append([name, mean(runs, "AU(PRC)", 1), str(theirs), *shares])
    return table


def shortest_paths() -> Table:
    figures = ["exact match", "valid", "knowing the removed edges"]
    return [figures, [mean(RUNS["shortest-paths"], figure) for figure in figures]]


def learned_rules() -> Table:
    published = ["90.8, 100.0", "87.4, 93.0", "56.7, 77.3"]
    return of_examples(
        [
            ("`composition.py`, with hop labels given", "composition", "test rows right", ""),
            *(
                (f"`countries.py`, S{n}", f"countries-s{n}", "AUC-PR", theirs)
                for n, theirs in enumerate(published, 1)
            ),
        ]
    )


def plot_by_hops() -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    colours: dict[str, str] = {}
    for own, axes in zip(LONG_SETS, figure.subplots(1, 2, sharey=True), strict=True):
        for runs in starting(f"kinship-{own}-").values():
            label = " ".join(setting(runs[0])).replace("`", "").replace(" story", ",")
            by_size = [[run["accuracy_by_size"][str(n)] for run in runs] for n in range(2, 11)]
            style = {"label": "_" if label in colours else label}
            style["color"] = colours.setdefault(label, f"C{len(colours)}")
            axes.plot(range(2, 11), [100 * statistics.mean(x) for x in by_size], "o-", **style)
        axes.set(title=f"trained on the {own} set", xlabel="hops", ylim=(0, 100))
        axes.grid(alpha=0.3)
    figure.supylabel("test accuracy, %")
    figure.legend(loc="outside lower center", ncols=2)
    figure.savefig(pages.DOCS / "accuracy_by_hops.png", dpi=100)


TABLES = [pictures_and_tables, long_chains, robustness, temporal, plr, beyond_circuits]
TABLES += [visual_questions, hierarchies, shortest_paths, learned_rules]

if __name__ == "__main__":
    for table in TABLES:
        pages.fill(table.__name__, table())
    plot_by_hops()
