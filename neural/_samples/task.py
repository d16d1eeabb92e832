"""The task that a `.rules` file and a table of samples make together."""

import hashlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from ... import Error, KnowledgeBase
from ..._plugin.files import Table, write_text
from .._reasoner import Reasoner
from .._training.task import Example, Task
from .checks import RowChecker
from .csv_text import csv_line
from .feeds import fed_inputs, stored_feeds, surveyed_feeds
from .feeds.base import Maker, NetworkFeed
from .feeds.features import FeatureFeed
from .feeds.stories import StoryFeed
from .labels import Known, answers_in, concepts_in, with_observed
from .learners import table_learner
from .network import CellNetworks, DirectNetwork
from .sheet import MOST_SHOWN, Sample, Sheet
from .splits import HELD_SHARE, divided, stated_parts

_MOST_EPOCHS = 50
_STEPS_TO_ONE_OF_WARM_UP, _WARM_UP_SIZES = 15, 2
_LABELLED_IN_A_BATCH, _CONCEPT_STEPS = 4, 120
_LISTED_COLUMNS = 12


@dataclass(frozen=True)
class TableOptions:
    label: str | None = None
    window: int = 0
    skips_conflicts: bool = False


class Rows(NamedTuple):
    """A table as a trained run reads it: an example for each good row, and the others' faults."""

    table: Table
    examples: list[Example]
    problems: dict[int, str]


class TableTask(Task):
    """`table` is the path or the data frame to train on. A run that only answers needs none.

    `stored` is how a run that has begun reads its inputs. Without it, the table decides.

    Attributes:
        feeds: By input.
        conflicts: The rows that `split_examples` skipped, as `conflicts.csv` lists them.
    """

    rules: KnowledgeBase

    def __init__(
        self,
        kb: KnowledgeBase,
        table: object,
        make: Maker,
        stored: Mapping[str, Any] | None,
        options: TableOptions | None = None,
    ) -> None:
        self.rules, self.make, self.options = kb, make, options or TableOptions()
        program, self._is_new = kb._program, stored is None
        if program.output is None:
            raise Error(f"{program.parsed.main.name} has no `output`, so it has no answer to learn")
        self.output, self.conflicts = program.output, list[Example]()
        # Runs of 0.2 lack the last entry. They resume with their own split, and no concept labels.
        self.stored = stored or {"header": (), "label": self.options.label, "groups_rows": True}
        if table is not None:
            self.sheet = self._sheet(table, is_labelled=True, label=self.options.label)
        if stored:
            self.feeds = stored_feeds(program, stored["feeds"])
        else:
            self.feeds = surveyed_feeds(program, self.sheet, self.options.window)
            self._store(header=self.sheet.columns.keys)
        self.network_feeds = [feed for feed in self.feeds.values() if isinstance(feed, NetworkFeed)]
        # A story's inputs share a network too, but each has a head of its own.
        by_cell = [feed for feed in self.network_feeds if not feed.declared.key_types]
        self.shared_networks = _groups(by_cell, lambda feed: feed.sharing)
        self.shared_sources = _groups(self.network_feeds, lambda f: frozenset(f.series))
        if not self.network_feeds:
            if not Reasoner(kb).probabilities():
                name = program.parsed.main.name
                raise Error(f"{name} has no `neural` or `learned` input to train")
            self.learning_rate = 0.1  # logits must move much further than a network's weights
        self._steps = max((feed.steps for feed in self.network_feeds), default=NetworkFeed.steps)
        self._with_concepts: list[Example] = []
        if table is not None:
            self.epochs = self._default_epochs()

    def _default_epochs(self) -> int:
        steps = math.ceil((1 - 2 * HELD_SHARE) * len(self.sheet.rows) / self.batch_size)
        least = min((f.least_epochs for f in self.network_feeds), default=NetworkFeed.least_epochs)
        return min(max(math.ceil(self._steps / steps), least), _MOST_EPOCHS)

    def _store(self, **entries: Any) -> None:
        if self._is_new:
            entries["feeds"] = {name: feed.stored for name, feed in self.feeds.items()}
        self.stored = {**self.stored, **entries}

    # Reading a table.

    def _sheet(self, table: object, is_labelled: bool, label: str | None) -> Sheet:
        label = label or self.stored.get("label")
        names = [label] if label else ["answer", self.output.predicate.name]
        inputs = fed_inputs(self.rules._program)
        return Sheet(table, inputs, names if is_labelled else [], self.stored["header"])

    def _examples(self, sheet: Sheet, checker: RowChecker) -> list[Example]:
        """Return the rows that can be read, each with its label and its `known` concepts."""
        read = {name: feed.read(sheet) for name, feed in self.feeds.items()}
        samples = [
            Sample(line, {name: cells[line] for name, cells in read.items()})
            for line in sheet.rows
            if all(line in cells for cells in read.values())
        ]
        ys: Mapping[int, Any] = {}
        known: Mapping[int, Known] = {}
        if sheet.label_place is not None and samples:
            ys = answers_in(sheet, self.output, checker.some_answers(samples))
            if "groups_rows" in self.stored:
                known = concepts_in(sheet, self.feeds, samples)
        unknown = {name: () for own in known.values() for name in own}
        return [
            Example(
                replace(x, known=known.get(x.line)),
                ys.get(x.line),
                self._size(x),
                unknown | known.get(x.line, {}),
                name=f"line {x.line}",
            )
            for x in samples
            if x.line not in sheet.problems
        ]

    def _size(self, sample: Sample) -> int:
        sizes = {feed.series: feed.size(sample.cells[name]) for name, feed in self.feeds.items()}
        return sum(sizes.values())

    def rows(self, table: object, labelled: bool, label: str | None = None) -> Rows:
        """Read a table for a trained run. Only a fault of the whole table raises."""
        sheet = self._sheet(table, labelled, label)
        checker = self._checker(sheet)
        examples = list(map(_held_out, self._examples(sheet, checker)))
        if labelled or self.rules._program.facts or self.rules._program.has_structured_inputs:
            checker.conflicts(examples)  # for the rows on which the rules fail
        problems = {line: "; ".join(causes) for line, causes in sorted(sheet.problems.items())}
        return Rows(sheet.table, [e for e in examples if e.x.line not in problems], problems)

    # The reasoner that checks the rows has compiled what training will need.

    @cached_property
    def _first_reasoner(self) -> Reasoner:
        return super().make_reasoner()

    def _checker(self, sheet: Sheet) -> RowChecker:
        self._first_reasoner._questions.plans.clear()  # they may be for another device
        return RowChecker(self._first_reasoner, self.feeds, sheet)

    def make_reasoner(self) -> Reasoner:
        reasoner = super().make_reasoner()
        reasoner._questions = self._first_reasoner._questions
        reasoner._questions.plans.clear()
        return reasoner

    # Training.

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        """Check every row first."""
        sheet, checker = self.sheet, self._checker(self.sheet)
        stated = stated_parts(sheet)
        examples = self._examples(sheet, checker)
        labelled = [example for example in examples if example.y is not None]
        # A row without an answer still teaches its concept labels, and to obey the evidence.
        others = [
            example
            for example in examples
            if example.y is None and not stated.get(example.x.line)
            if example.x.known or self.rules._program.evidence
        ]
        self.conflicts = checker.conflicts([*labelled, *others])
        self._raise_problems(checker)
        train, validation, test = divided(labelled, stated, self._identity)
        skipped = {example.x.line for example in self.conflicts}
        train = [example for example in [*train, *others] if example.x.line not in skipped]
        if not (train and validation and test):
            raise Error(f"{sheet.table.name}: too few labelled rows to train, validate and test on")
        self._fit(train, examples)
        self._with_concepts = [example for example in train if example.x.known]
        seen = set(map(self._identity, train))
        self.counts = {
            "rows": len(sheet.rows),
            "rows with no label": len(examples) - len(labelled),
            "rows that conflict with the rules": len(self.conflicts),
            "training rows with concept labels": len(self._with_concepts),
            "test rows that also occur in training": sum(self._identity(e) in seen for e in test),
        }
        return train, list(map(_held_out, validation)), list(map(_held_out, test))

    def _raise_problems(self, checker: RowChecker) -> None:
        if self.options.skips_conflicts or not self.conflicts:
            return self.sheet.raise_problems()
        for example in self.conflicts[:MOST_SHOWN]:  # a reason takes time to find
            self.sheet.add_problem(example.x.line, checker.reason(example))
        advice = "--skip-conflicts trains without the rows that the rules cannot derive"
        stories = [feed for feed in self.network_feeds if isinstance(feed, StoryFeed)]
        if any(feed.form.names == 2 and not feed.window for feed in stories):
            advice += ", and --window also pairs the names of different sentences"
        return self.sheet.raise_problems(len(self.conflicts[MOST_SHOWN:]), advice)

    def _identity(self, example: Example) -> Hashable:
        """Without a network, equal rows are separate observations, as two throws of a coin are."""
        sample: Sample = example.x
        if not self.network_feeds or "groups_rows" not in self.stored:
            return sample.line
        return tuple(feed.identity(sample.cells[name]) for name, feed in self.feeds.items())

    def _fit(self, train: Sequence[Example], examples: Sequence[Example]) -> None:
        digest = hashlib.sha256()
        for name, feed in self.feeds.items():
            digest.update(feed.digest([example.x.cells[name] for example in examples]))
            if self._is_new:
                feed.fit([example.x.cells[name] for example in train])
        # Runs from before version 3 have None here, and resume with any files.
        self._store(files=None if self.stored.get("files", "") is None else digest.hexdigest())

    def write_conflicts(self, path: Path) -> None:
        checker, sheet = self._checker(self.sheet), self.sheet
        lines = [csv_line(["line", "reason", *sheet.table.header])] + [
            csv_line([str(e.x.line), checker.reason(e), *sheet.rows[e.x.line]])
            for e in self.conflicts
        ]
        self._first_reasoner._questions.plans.clear()
        write_text(path, "".join(lines))

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Concept labels say most, and then short samples, which have few readings that fit."""
        sizes = sorted({example.size for example in train})[:-1][:_WARM_UP_SIZES]
        wanted = self._steps // _STEPS_TO_ONE_OF_WARM_UP * self.batch_size
        passes: list[tuple[Sequence[Example], int]] = []
        if 0 < len(few := self._with_concepts[:wanted]) < len(train) / 2:
            # Until the network has learnt these, the other rows would lead it into a shortcut.
            repeats = _CONCEPT_STEPS // math.ceil(len(few) / self.batch_size)
            passes += [(few, self.batch_size)] * repeats
        for size in sizes:
            examples = [example for example in train if example.size <= size]
            repeats = round(wanted / max(len(examples[:wanted]), 8 * self.batch_size))
            passes += [(examples[:wanted], self.batch_size)] * repeats
        return passes

    def batch_examples(self, shuffled: list[Example], size: int) -> list[Sequence[Example]]:
        """Where concept labels are few, every batch gets some more, or they would be drowned."""
        batches, few = super().batch_examples(shuffled, size), self._with_concepts
        if not few or len(few) * size >= _LABELLED_IN_A_BATCH * len(shuffled):
            return batches
        turns, count = cycle(few), min(len(few), _LABELLED_IN_A_BATCH)
        return [[*batch, *islice(turns, count)] for batch in batches]

    def network(self) -> nn.Module:
        return CellNetworks(self.feeds, self.make)

    def end_to_end_network(self, answers: int) -> nn.Module:
        return DirectNetwork(self.feeds, self.make, answers)

    def prepare_network(self, network: nn.Module, splits: Sequence[Sequence[Example]]) -> None:
        train, *others = ([example.x for example in split] for split in splits)
        for module in network.modules():
            if isinstance(module, CellNetworks):
                module.prepare(train, [sample for split in others for sample in split])

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        return with_observed(network(xs), self.feeds, xs)

    def make_learner(self, method: str, plr: float) -> nn.Module | None:
        return table_learner(self, self.feeds, method, plr)

    # Showing a row.

    def column_kinds(self) -> dict[str, str]:
        """Say what each column that a network reads was taken to hold."""
        return {n: kind for feed in self.feeds.values() for n, kind in feed.column_kinds().items()}

    def guessed_columns(self) -> str:
        """Return a line for the user on that, if some input reads columns of features."""
        by_kind: dict[str, list[str]] = {}
        for name, kind in self.column_kinds().items():
            by_kind.setdefault(kind, []).append(name)
        if not any(isinstance(feed, FeatureFeed) for feed in self.network_feeds):
            return ""
        return "; ".join(f"read as {kind}: {_some(names)}" for kind, names in by_kind.items())

    def note(self, x: Sample) -> Callable[[str, int], str]:
        def quote(name: str, position: int) -> str:
            return self.feeds[name].quote(x.cells[name], position) if name in self.feeds else ""

        return quote

    def show(self, example: Example, name: str | None = None, position: int = 0) -> Any:
        x = example.x
        if name is not None:
            return self.feeds[name].show(x.cells[name], position) if name in self.feeds else None
        shown = {"line": str(x.line)}
        for name, feed in self.feeds.items():
            own = feed.show(x.cells[name])
            shown |= own if isinstance(own, dict) else {feed.series[0].name: own}
        return shown


def _held_out(example: Example) -> Example:
    """The rules are never told the concept labels of a row that is to be answered."""
    return replace(example, x=replace(example.x, known=None)) if example.x.known else example


def _groups(
    feeds: Sequence[NetworkFeed], key: Callable[[NetworkFeed], Hashable]
) -> list[list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for feed in feeds:
        groups.setdefault(key(feed), []).append(feed.name)
    return [names for names in groups.values() if len(names) > 1]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _LISTED_COLUMNS
    return ", ".join(names[:_LISTED_COLUMNS]) + (f" and {more:,} more" if more > 0 else "")
