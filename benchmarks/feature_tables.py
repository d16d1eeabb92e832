"""Tables of feature columns: `feature_tables.py breast-cancer|digits SEED`, or `large ROWS`.

The first two train on one of the sets of scikit-learn, from the answers of a rule alone. Logistic
regression and gradient boosting get the true concepts of the same rows, and their predictions go
through the same rule. `large` times an epoch on a table of 30 columns. The figures come last.
"""

import csv
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import chdir
from pathlib import Path

from ruleengine._cli.main import main

# For each set: its rules, and the answer that they give a concept and a `given` number from 0 to 9.
TASKS = {
    "breast-cancer": (
        "neural tumour -> {malignant, benign} from (%s).\n"
        "given extra -> number.\n"
        "output refer/0.\n"
        "refer :- tumour(malignant).\n"
        "refer :- extra(N), N > 8.\n",
        lambda concept, number: concept == 0 or number > 8,
    ),
    "digits": (
        "neural digit -> 0..9 from (%s).\n"
        "given extra -> number.\n"
        "output band/1.\n"
        "band((D + N) // 3) :- digit(D), extra(N).\n",
        lambda concept, number: (concept + number) // 3,
    ),
}


def trained(rules: str, header: Sequence[str], rows: Iterable[Sequence], *options: str) -> dict:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("task.rules").write_text(rules)
        with open("table.csv", "w", newline="") as file:
            csv.writer(file).writerow(header)
            csv.writer(file).writerows(rows)
        if main(["train", "task.rules", "--data", "table.csv", "--out", "run", *options]):
            sys.exit(1)
        return json.loads(Path("run/metrics.json").read_text())


def beside_scikit_learn(name: str, seed: int) -> dict[str, float]:
    """The seed picks the quarter of the rows that all three are tested on."""
    from sklearn import datasets, ensemble, linear_model, pipeline, preprocessing

    data, dice = getattr(datasets, f"load_{name.replace('-', '_')}")(), random.Random(seed)
    (rules, answer), count = TASKS[name], len(data.target)
    numbers, test = dice.choices(range(10), k=count), dice.sample(range(count), count // 4)
    train = sorted(set(range(count)) - set(test))
    ys = [answer(*pair) for pair in zip(data.target.tolist(), numbers, strict=True)]
    columns = [column.replace(" ", "_") for column in data.feature_names]
    rows = [
        [*data.data[n].tolist(), numbers[n], ys[n], "train" if n in train else "test"]
        for n in range(count)
    ]
    header = [*columns, "extra", "answer", "split"]
    metrics = trained(rules % ", ".join(columns), header, rows, "--seed", str(seed))
    figures = {"ours": metrics["test_accuracy"]}
    for label, model in {
        "logistic regression": linear_model.LogisticRegression(max_iter=1000),
        "gradient boosting": ensemble.HistGradientBoostingClassifier(random_state=seed),
    }.items():
        scaled = pipeline.make_pipeline(preprocessing.StandardScaler(), model)
        concepts = scaled.fit(data.data[train], data.target[train]).predict(data.data[test])
        right = [answer(k, numbers[n]) == ys[n] for k, n in zip(concepts, test, strict=True)]
        figures[label] = float(sum(right) / len(test))
    return figures


def large(count: int) -> dict[str, float]:
    """Its columns are 24 of numbers, 5 of categories and a `given` number."""
    dice, columns = random.Random(0), [f"c{number}" for number in range(29)]

    def row() -> list:
        numbers = [round(dice.gauss(50, 20), 4) for _ in range(24)]
        kinds, debt = dice.choices("abcdefgh", k=5), round(dice.uniform(0, 120), 2)
        is_low = numbers[0] + 30 * (kinds[0] == "a") > numbers[1]
        return [*numbers, *kinds, debt, is_low and debt < 100]

    rules = f"neural risk -> {{low, high}} from ({', '.join(columns)}).\ngiven debt -> number.\n"
    rules += "output approved/0.\napproved :- risk(low), debt(D), D < 100.\n"
    rows = (row() for _ in range(count))
    metrics = trained(rules, [*columns, "debt", "answer"], rows, "--epochs", "1")
    return {
        "accuracy": metrics["test_accuracy"],
        "epoch seconds": metrics["train_seconds"],
        "processor seconds in all": time.process_time(),
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


if __name__ == "__main__":
    name, number = sys.argv[1], int(sys.argv[2])
    print(large(number) if name == "large" else beside_scikit_learn(name, number))
