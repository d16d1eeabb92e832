"""Plants mistakes in `tests/policies`, and counts those that `check` and `diff` find.

Usage: planted_mistakes.py [--each N] [--seed N] [--write]. It plants N changes of each kind in each
policy, and prints those that were missed. `--write` rewrites the tables in `README.md`. Whether a
change alters an answer is decided by running the clauses, with no declarations, on random tables.
"""

import argparse
import random
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import mutations
import pages

import ruleengine

POLICIES = Path(__file__).parents[1] / "tests/policies"
_NO_FINDING = {"not-proved", "cut-short"}
_DIFF_SECONDS = 5


class Edit(NamedTuple):
    kind: str
    file: str
    old: re.Match[str]
    new: str


class Policy:
    def __init__(self, folder: Path, dice: random.Random) -> None:
        self.folder, self.main = folder, f"{folder.name}.rules"
        self.texts = {path.name: path.read_text() for path in sorted(folder.glob("*.rules"))}
        self.tables = _random_tables("\n".join(self.texts.values()), dice)
        declared = re.findall(
            r"^derived (\w+)(\(.*?\))?( ->)?", "\n".join(self.texts.values()), re.M
        )
        self.asked = []
        for name, types, arrow in declared:
            arity = len(re.sub(r"\{.*?\}", "", types).split(",")) * bool(types) + bool(arrow)
            self.asked.append(f"{name}({', '.join(f'A{n}' for n in range(arity))})")
        self.right_answers = self.answers(self.texts)
        assert self.right_answers

    def edits(self, change: mutations.Change, count: int, dice: random.Random) -> list[Edit]:
        clauses = [
            (file, found, mutations.tokens_of(found[0]))
            for file, text in self.texts.items()
            for found in mutations.statements(text)
            if mutations.is_clause(found[0])
        ]
        others = [tokens for _, _, tokens in clauses]
        edits = [
            Edit(change.__name__.replace("_", " "), file, found, mutations.text_of(new))
            for file, found, tokens in clauses
            for new in change(mutations.Clause(tokens, others), dice)
            if new != tokens
        ]
        return dice.sample(edits, min(count, len(edits)))

    def with_edit(self, edit: Edit) -> dict[str, str]:
        text = self.texts[edit.file]
        return self.texts | {
            edit.file: text[: edit.old.start()] + edit.new + text[edit.old.end() :]
        }

    def answers(self, texts: dict[str, str]) -> set[str] | None:
        """Return what the clauses alone derive on the random tables, or None on an error."""
        found = (each[0] for text in texts.values() for each in mutations.statements(text))
        bare = [statement for statement in found if mutations.is_clause(statement)]
        bare += [f"facts {name}/{len(rows[0])}." for name, rows in self.tables.items()]
        try:
            return set(ruleengine.loads("\n".join(bare), facts=self.tables).query(*self.asked))
        except ruleengine.Error:
            return None


def _random_tables(text: str, dice: random.Random) -> dict[str, list[tuple[Any, ...]]]:
    """Fill each table by its declaration. Numbers are of all sizes, and most dates are recent."""
    types = dict(re.findall(r"^type (\w+) = \{(.*?)\}", text, re.MULTILINE))
    tables: dict[str, list[tuple[Any, ...]]] = {}

    def cell(declared: str) -> Any:
        if declared.endswith("?"):
            return dice.choice([None, cell(declared[:-1])])
        if declared in types:
            return dice.choice(types[declared].split(", "))
        if declared in tables:
            return dice.choice(tables[declared])[0]
        if declared == "date":
            return date(2025, 7, 15) - timedelta(
                dice.randrange(dice.choice([90, 900, 9000, 30000]))
            )
        if declared == "boolean":
            return dice.random() < 0.3
        return dice.randint(
            1, dice.choice([3, 12, 60] if declared == "whole" else [20, 300, 900, 2000, 20000])
        )

    for name, columns in re.findall(r"^facts (\w+)\((.*?)\)", text, re.MULTILINE):
        declared = [column.partition(": ")[2] for column in columns.split(", ")[1:]]
        count = 600 if len(tables) == 1 else 250
        tables[name] = [(f"{name}{n}", *map(cell, declared)) for n in range(count)]
    return tables


@dataclass
class Outcome:
    edit: Edit
    is_refused: bool  # even with no declaration
    changes_answers: bool  # on the random tables
    codes: set[str]
    verdict: str = ""
    diff_seconds: float = 0.0

    @property
    def is_mistake(self) -> bool:
        """`diff` has run its example, so it may show a change that the random tables lack."""
        return self.changes_answers or self.verdict == "different"


def tried(policy: Policy, edit: Edit, runs_check: bool) -> Outcome:
    texts = policy.with_edit(edit)
    answers = policy.answers(texts)
    outcome = Outcome(edit, answers is None, answers != policy.right_answers, set())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(policy.folder, Path(scratch, "new")))
        (folder / edit.file).write_text(texts[edit.file])
        # This is `check` on the folder, less the files that can show nothing more.
        for file in dict.fromkeys([policy.main, edit.file]) if runs_check else ():
            if not outcome.codes - {"failed-test"}:
                outcome.codes |= {
                    each.code for each in ruleengine.check(folder / file)
                } - _NO_FINDING
        start, empty = time.process_time(), dict.fromkeys(policy.tables, ())
        try:
            versions = policy.folder / policy.main, folder / policy.main
            outcome.verdict = ruleengine.diff(*versions, facts=empty).verdict
        except ruleengine.RulesError:
            outcome.verdict = "refused"
        outcome.diff_seconds = time.process_time() - start
    return outcome


def _share(hits: list[bool]) -> str:
    return f"{sum(hits)} of {len(hits)}"


def _row(label: str, outcomes: list[Outcome]) -> list[str]:
    loading = [each for each in outcomes if each.verdict != "refused"]
    return [
        label,
        _share([bool(each.codes) for each in outcomes]),
        _share([bool(each.codes - {"failed-test"}) for each in outcomes]),
        _share([e.verdict == "different" and e.diff_seconds < _DIFF_SECONDS for e in loading]),
    ]


def mistakes_table(outcomes: list[Outcome]) -> list[list[str]]:
    mistakes = [each for each in outcomes if each.is_mistake]
    kinds = dict.fromkeys(each.edit.kind for each in mistakes)
    return [
        ["mistake", "`check`", "without the tests", f"`diff` in {_DIFF_SECONDS} s, if it loads"],
        *(_row(kind, [each for each in mistakes if each.edit.kind == kind]) for kind in kinds),
        _row("all", mistakes),
        _row("those that run without declarations", [e for e in mistakes if not e.is_refused]),
    ]


def rewrites_table(outcomes: list[Outcome]) -> list[list[str]]:
    verdicts = [each.verdict for each in outcomes]
    names = ["same", "undecided", "different"]
    return [
        ["harmless rewrites", *names],
        [f"{len(verdicts)}", *(f"{verdicts.count(n)}" for n in names)],
    ]


def _report(outcome: Outcome) -> None:
    old = " ".join(outcome.edit.old[0].split())
    found = (
        f"check: {sorted(outcome.codes)}, diff: {outcome.verdict} in {outcome.diff_seconds:.1f} s"
    )
    print(f"{outcome.edit.kind}; {found}\n  - {old}\n  + {outcome.edit.new}", flush=True)


def _edits(changes: list[mutations.Change], count: int, seed: int) -> Iterator[tuple[Policy, Edit]]:
    for folder in sorted(POLICIES.iterdir()):
        policy = Policy(folder, dice := random.Random(seed))
        yield from ((policy, e) for change in changes for e in policy.edits(change, count, dice))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--each", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    mistakes, rewrites = [], []
    for policy, edit in _edits(mutations.MISTAKES, given.each, given.seed):
        mistakes.append(outcome := tried(policy, edit, runs_check=True))
        is_found = (
            outcome.verdict not in ("same", "undecided") and outcome.diff_seconds < _DIFF_SECONDS
        )
        if outcome.is_mistake and not (outcome.codes and is_found):
            _report(outcome)
    print(pages.markdown(mistakes_table(mistakes)))
    for policy, edit in _edits(mutations.REWRITES, given.each, given.seed):
        rewrites.append(outcome := tried(policy, edit, runs_check=False))
        assert not outcome.changes_answers, edit
        if outcome.verdict != "same":
            _report(outcome)
    print(pages.markdown(rewrites_table(rewrites)))
    if given.write:
        pages.fill("planted_mistakes", mistakes_table(mistakes))
        pages.fill("harmless_rewrites", rewrites_table(rewrites))


if __name__ == "__main__":
    main()
