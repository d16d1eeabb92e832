"""Makes the tables and the plot in docs/results.md from the runs in `results/`.

A run is a copy of its `metrics.json`, or what `record.py` kept. It is named NAME-SEED.json.
`rerun.py` repeats the runs.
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
# The task, the setting, the runs without PLR, and the paper's gain.
PLR_TRIALS = [
    ("`temporal`", "the paper's", "temporal-ws-nesyl-bilstm-literal", "5.4"),
    ("`kinship`, clean", "the paper's", "kinship-clean-ws-nesyl-path-bilstm-literal", "7.1"),
    (
        "`kinship`, irrelevant",
        "the paper's",
        "kinship-irrelevant-ws-nesyl-path-bilstm-literal",
        "3.4",
    ),
    ("`kinship`, clean", "ours", "kinship-clean-ws-nesyl-path-roberta-1epoch", "7.1"),
    ("`kinship`, irrelevant", "ours", "kinship-irrelevant-ws-nesyl-path-roberta-1epoch", "3.4"),
]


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
    further = " ".join(re.findall(r"--literal|--(?:plr|epochs) \S+", run["command"]))
    return [
        f"`{run['method']}`",
        options.get("input", "story"),
        encoder,
        further and f"`{further}`",
    ]


def by_setting(sets: list[str], figures: list[str]) -> Table:
    """Return a row for each setting that was run on all the sets."""
    rows: dict[tuple[str, ...], dict[str, list[Run]]] = defaultdict(dict)
    for own in sets:
        for runs in without_plr(f"kinship-{own}-"):
            rows[tuple(setting(runs[0]))][own] = runs
    return [
        [*key, *(mean(found[own], figure) for own in sets for figure in figures)]
        for key, found in sorted(rows.items())
        if len(found) == len(sets)
    ]


def starting(prefix: str) -> Mapping[str, list[Run]]:
    return {name: runs for name, runs in RUNS.items() if name.startswith(prefix)}


def without_plr(prefix: str) -> list[list[Run]]:
    return [runs for runs in starting(prefix).values() if not runs[0]["plr"]]


def published(method: str, *figures: float | str) -> list[str]:
    return [f"{method}, published", "", "BiLSTM", "", *map(str, figures)]


def long_chains() -> Table:
    header = ["method", "input", "encoder", "options", "2-3", "hops read", "2-4", "hops read"]
    theirs = [
        published("end to end", 40.2, "", 42.0, ""),
        published("WS-NeSyL", 42.1, "", 45.3, ""),
    ]
    return [header, *by_setting(LONG_SETS, ["test_accuracy", "symbol_accuracy"]), *theirs]


def robustness() -> Table:
    header = ["method", "input", "encoder", "options", *ROBUSTNESS_SETS]
    theirs = [
        published("end to end", 69.6, 71.6, 48.2, 41.3),
        published("GSM", 62.0, 50.1, 64.7, 59.1),
        published("WS-NeSyL", 80.3, 77.9, 60.2, 64.3),
    ]
    return [header, *by_setting(ROBUSTNESS_SETS, ["test_accuracy"]), *theirs]


def temporal() -> Table:
    header = ["method", "encoder", "options", "487 chains", "macro-F1", "hops read", "all 1,903"]
    figures: list[Any] = ["test_accuracy", "macro_f1", "symbol_accuracy"]
    figures.append(lambda run: run["other_tests"]["all chains"])
    rows = []
    for runs in without_plr("temporal-"):
        method, _, encoder, options = setting(runs[0])
        rows.append([method, encoder, options, *(mean(runs, figure) for figure in figures)])
    theirs = [
        [f"{method}, published", "BiLSTM", "", figure, "", "", ""]
        for method, figure in [("end to end", "62.0"), ("WS-NeSyL", "72.9")]
    ]
    return [header, *sorted(rows), *theirs]


def _best(run: Run) -> dict[str, float]:
    return run["history"][run["best_epoch"] - 1]


def plr() -> Table:
    """λ is chosen by seed 0's mean probability of the validation answers."""
    header = ["task", "setting", "chosen λ", "λ 0, by seed", "chosen λ, by seed", "gain"]
    table = [[*header, "gain on validation", "published gain"]]
    for label, procedure, name, theirs in PLR_TRIALS:
        with_plr = [runs for runs in starting(f"{name}-plr").values() if runs[0]["seed"] == 0]
        chosen = max(with_plr, key=lambda runs: _best(runs[0])["validation_probability"])
        both = RUNS[name], chosen
        by_seed = (", ".join(mean([run], "test_accuracy") for run in runs) for runs in both)
        gains = (_gain(*both, figure) for figure in ("test_accuracy", "validation_accuracy"))
        table.append([label, procedure, str(chosen[0]["plr"]), *by_seed, *gains, theirs])
    return table


def _gain(before: list[Run], after: list[Run], figure: str) -> str:
    values = ([(run | _best(run))[figure] for run in runs] for runs in (before, after))
    return mean([{"gain": new - old} for old, new in zip(*values, strict=True)], "gain")


def _arguments(runs: list[Run]) -> str:
    return re.sub(r"ruleengine train | --(seed|out) \S+| --data data/\S+", "", runs[0]["command"])


def pictures_and_tables() -> Table:
    table = [["`ruleengine train ...`", "answers", "symbols read", "published"]]
    for name, runs in RUNS.items():
        if re.match(TABLES[pictures_and_tables], name):
            figures = mean(runs, "test_accuracy"), mean(runs, "symbol_accuracy")
            theirs = "98.5 (Li et al. 2020)" if name == "formula-official-ngs" else ""
            table.append([f"`{_arguments(runs)}`", *figures, theirs])
    return table


def feature_columns() -> Table:
    figures = ["ours", "logistic regression", "gradient boosting"]
    rows = [
        [name.replace("-", " "), *(mean(RUNS[f"features-{name}"], figure) for figure in figures)]
        for name in ("breast-cancer", "digits")
    ]
    return [["set", *figures], *rows]


def large_tables() -> Table:
    table = [["rows", "an epoch", "the whole command", "peak memory"]]
    for rows in (10_000, 100_000):
        [run] = RUNS[f"large-{rows}"]
        times = (f"{run[key]:.1f} s" for key in ("epoch seconds", "processor seconds in all"))
        table.append([f"{rows:,}", *times, f"{run['MB']:.0f} MB"])
    return table


def few_rows() -> Table:
    labels = {
        "neither": "the default CNN",
        "labels": "with 10 concept labels",
        "encoder": "`--encoder facebook/dinov2-small`",
    }
    figures = [mean(RUNS[f"few-rows-{name}"], "test_accuracy") for name in labels]
    return [list(labels.values()), figures]


def stories_in_tables() -> Table:
    table = [["table", "method", "options", "test rows right"]]
    for label, names in [
        ("StepGame", starting("stepgame-")),
        ("CLUTRR's 2-3 set", ["clutrr-table"]),
        ("the same without brackets", ["clutrr-table-plain"]),
    ]:
        for runs in map(RUNS.__getitem__, names):
            options = re.findall(r"--(?:window|encoder) \S+|--skip-\S+", runs[0]["command"])
            shown = " ".join(f"`{option}`" for option in options)
            table.append([label, f"`{runs[0]['method']}`", shown, mean(runs, "test_accuracy")])
    return table


def events_in_time() -> Table:
    by_task = {int(name.partition("-")[2]): runs for name, runs in starting("babi-").items()}
    tasks = sorted(by_task)
    right = [mean(by_task[task], "test_accuracy") for task in tasks]
    overall = statistics.mean(by_task[task][0]["test_accuracy"] for task in tasks)
    return [["task", *map(str, tasks), "mean"], ["right", *right, f"{100 * overall:.1f}"]]


def multihop_formulas() -> Table:
    table = [
        ["options", "all", "2 to 4", "5 to 10", "symbols read", "published: all, 2 to 4, 5 to 10"]
    ]
    figures = ["test_accuracy", "same_length_accuracy", "longer_accuracy", "symbol_accuracy"]
    theirs = {
        "multihop-deepproblog": "73.5, 90.2, 68.7, by DeepProbLog itself",
        "multihop-ngs": "92.8, 97.4, 91.5",
        "multihop-pretrained": "56.2, 77.9, 50.0",
        "multihop-ws-nesyl-plr0.5": "96.7, 98.5, 96.2",
    }
    for name, runs in starting("multihop-").items():
        options = _arguments(runs).removeprefix("multihop-formula ")
        ours = (mean(runs, figure) for figure in figures)
        table.append([f"`{options}`", *ours, theirs.get(name, "")])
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
    published = {"umls": "88", "kinship": "60", "family": "93.4", "wn18rr": "43.5"}
    return of_examples(
        [
            ("`composition.py`, with hop labels given", "composition", "test rows right", ""),
            *(
                (f"`link_rules.py`, {name}", f"links-{name}", "MRR", theirs)
                for name, theirs in published.items()
            ),
        ]
    )


def plot_by_hops() -> None:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    colours: dict[str, str] = {}
    for own, axes in zip(LONG_SETS, figure.subplots(1, 2, sharey=True), strict=True):
        for runs in without_plr(f"kinship-{own}-"):
            label = " ".join(setting(runs[0])).replace("`", "").replace(" story", ",")
            by_size = [[run["accuracy_by_part"][f"1.{n}"] for run in runs] for n in range(2, 11)]
            style = {"label": "_" if label in colours else label}
            style["color"] = colours.setdefault(label, f"C{len(colours)}")
            axes.plot(range(2, 11), [100 * statistics.mean(x) for x in by_size], "o-", **style)
        axes.set(title=f"trained on the {own} set", xlabel="hops", ylim=(0, 100))
        axes.grid(alpha=0.3)
    figure.supylabel("test accuracy, %")
    figure.legend(loc="outside lower center", ncols=2)
    figure.savefig(pages.ROOT / "docs/accuracy_by_hops.png", dpi=100)


# For each table, how the names of its runs begin.
TABLES: dict[Callable[[], Table], str] = {
    pictures_and_tables: "addition|formula|table",
    feature_columns: "features",
    large_tables: "large",
    few_rows: "few-rows",
    stories_in_tables: "stepgame|clutrr-table",
    events_in_time: "babi",
    multihop_formulas: "multihop",
    long_chains: "kinship-2",
    robustness: "kinship-[a-z](?!.*plr)",
    temporal: "temporal(?!.*plr)",
    plr: "|".join(name for _, _, name, _ in PLR_TRIALS),
    beyond_circuits: "maze|sudoku9",
    visual_questions: "clevr",
    hierarchies: "hierarchies",
    shortest_paths: "shortest-paths",
    learned_rules: "composition|links",
}

if __name__ == "__main__":
    for table in TABLES:
        pages.fill(table.__name__, table())
    plot_by_hops()
