"""The task that a `.rules` file and a table of samples make together."""

import copy
import hashlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ... import Error, KnowledgeBase
from .._reasoner import Reasoner
from .._training.methods import Method
from .._training.task import Example, Task
from ..networks._encoder import Encoder
from .checks import RowChecker
from .feeds.base import NetworkFeed, arguments_of
from .feeds.given import NumberFeed
from .feeds.stories import StoryFeed
from .learners import table_learner
from .network import CellNetworks, DirectNetwork
from .options import TableOptions
from .proofs import ProofsLearner
from .reader import SampleReader
from .sheet import MOST_SHOWN, SampleRow, Sheet
from .splits import HELD_SHARE, divided, stated_parts
from .tails import Labelling

_MOST_EPOCHS, _STEPS_OF_AN_ENCODER = 50, 2_200
_STEPS_TO_ONE_OF_WARM_UP, _WARM_UP_SIZES = 15, 2
_LABELLED_IN_A_BATCH, _CONCEPT_STEPS = 4, 120
_ROWS_FOR_A_SCALE = 256
_WITHOUT_SETS = ("best", "bounded", "proofs", "top-k")  # these cannot rule an answer out


class TableTask(Task):
    """`table` is the path or the data frame to train on. A run that only answers needs none.

    `state` is that of the reader of a run that has begun. Without it, the table decides.

    Attributes:
        conflicts: The rows that `split_examples` skipped, as `conflicts.csv` lists them.
        labels: The answer that each row's label was read as, by line.
    """

    rules: KnowledgeBase

    def __init__(
        self,
        kb: KnowledgeBase,
        table: object,
        options: TableOptions,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        self.rules, self.options, self._is_new = kb, options, state is None
        self.reader = SampleReader.restored(kb, state) if state else SampleReader(kb, options.label)
        if table is not None:
            self.sheet = self.reader.sheet(table, is_labelled=True, is_for_training=True)
        if self._is_new:
            self.reader.survey(self.sheet, options)
        self.feeds = self.reader.feeds
        self.network_feeds = [feed for feed in self.feeds.values() if isinstance(feed, NetworkFeed)]
        # A story's inputs share a network too, but each has a head of its own.
        by_cell = [feed for feed in self.network_feeds if not feed.declared.is_keyed]
        self.shared_networks = _groups(by_cell, lambda feed: feed.sharing)
        self.shared_sources = _groups(self.network_feeds, lambda feed: frozenset(feed.series))
        if not self.network_feeds:
            if not Reasoner(kb).probabilities():
                raise Error(f"{kb.name} has no `neural` or `learned` input to train")
            self.learning_rate = 0.1  # logits must move much further than a network's weights
        self._steps = max((feed.steps for feed in self.network_feeds), default=NetworkFeed.steps)
        if self.stories and options.encoding:
            self._steps = max(self._steps, _STEPS_OF_AN_ENCODER)
        self._checks_logits = options.make_network is not None
        self.conflicts, self._with_concepts = list[Example](), list[Example]()
        self.labels: dict[int, Any] = {}
        if table is not None:
            self.epochs = self._default_epochs()

    def _default_epochs(self) -> int:
        steps = math.ceil((1 - 2 * HELD_SHARE) * len(self.sheet.rows) / self.batch_size) or 1
        least = min((f.least_epochs for f in self.network_feeds), default=NetworkFeed.least_epochs)
        return min(max(math.ceil(self._steps / steps), least), _MOST_EPOCHS)

    @cached_property
    def _reasoner(self) -> Reasoner:
        """The others are copies of it, so that training uses what checking the rows compiled."""
        return super().make_reasoner()

    def checker(self, sheet: Sheet) -> RowChecker:
        return RowChecker(copy.deepcopy(self._reasoner), self.feeds, sheet)

    def make_reasoner(self) -> Reasoner:
        reasoner = copy.deepcopy(self._reasoner)
        reasoner.reset_parameters()
        return reasoner

    # Training.

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        """Check every row first."""
        sheet, checker = self.sheet, self.checker(self.sheet)
        if self.reader.has_set_labels and self.inference in _WITHOUT_SETS:
            cause = "has labels that are sets, such as {a, b} or {}, and proofs rule no answer out"
            advice = "give each row one answer, or leave out --method proofs and --inference"
            raise Error(f"{sheet.table.name} {cause}; {advice}")
        stated = stated_parts(sheet)
        examples = self.reader.examples(sheet, checker)
        labelled = [example for example in examples if example.y is not None]
        self.labels = {example.x.line: example.y for example in labelled}
        # A row without an answer still teaches its concept labels, and to obey the evidence.
        others = [
            example
            for example in examples
            if example.y is None and not stated.get(example.x.line)
            if example.symbols or example.x.measured or self.rules.has_evidence
        ]
        self.conflicts = checker.conflicts(list(map(_told, [*labelled, *others])))
        self._raise_problems(checker)
        has_many_answers = any(output.arity for output in self.rules.outputs.values())
        if has_many_answers and not (self.reader.has_set_labels or self.inference in _WITHOUT_SETS):
            sole = checker.sole_labels(list(map(_told, labelled)), self.limits)
            labelled = [_as_sole(each) if each.x.line in sole else each for each in labelled]
        train, validation, test = divided(labelled, stated, self._identity)
        skipped = {example.x.line for example in self.conflicts}
        train = [_told(example) for example in [*train, *others] if example.x.line not in skipped]
        if not (train and validation and test):
            raise Error(f"{sheet.table.name}: too few labelled rows to train, validate and test on")
        if self.options.part and (place := sheet.table.column(self.options.part)) is not None:
            test = [replace(each, part=sheet.rows[each.x.line][place]) for each in test]
        self._fit(train, examples)
        self._with_concepts = [each for each in train if each.symbols or each.x.measured]
        seen = set(map(self._identity, train))
        self.counts = {
            "rows": len(sheet.rows),
            "rows with no label": len(examples) - len(labelled),
            **self._gaps(labelled),
            "rows that conflict with the rules": len(self.conflicts),
            "rows whose label rules out other answers": sum(each.x.is_sole for each in labelled),
            "training rows with concept labels": len(self._with_concepts),
            "test rows that also occur in training": sum(self._identity(e) in seen for e in test),
        }
        return train, validation, test

    def _gaps(self, labelled: Sequence[Example]) -> dict[str, int]:
        """Count those of each of several outputs, so that a misspelt column shows."""
        names = self.rules.outputs if len(self.rules.outputs) > 1 else ()
        gaps = {name: sum(name not in example.y for example in labelled) for name in names}
        return {f"other rows with no `{name}`": count for name, count in gaps.items()}

    def _raise_problems(self, checker: RowChecker) -> None:
        if self.options.skip_conflicts or not self.conflicts:
            return self.sheet.raise_problems()
        for example in self.conflicts[:MOST_SHOWN]:  # a reason takes time to find
            self.sheet.add_problem(example.x.line, checker.reason(example))
        advice = "--skip-conflicts trains without the rows that the rules cannot derive"
        if any(feed.pairs_names and not feed.window for feed in self.stories):
            advice += ", and --window also pairs the names of different sentences"
        return self.sheet.raise_problems(len(self.conflicts[MOST_SHOWN:]), advice)

    @property
    def stories(self) -> list[StoryFeed]:
        return [feed for feed in self.network_feeds if isinstance(feed, StoryFeed)]

    def _identity(self, example: Example) -> Hashable:
        """Without a network, equal rows are separate observations, as two throws of a coin are."""
        sample: SampleRow = example.x
        if not self.network_feeds:
            return sample.line
        return tuple(feed.identity(sample.cells[name]) for name, feed in self.feeds.items())

    def _fit(self, train: Sequence[Example], examples: Sequence[Example]) -> None:
        digest, labelling = hashlib.sha256(), self._labelling(train)
        for name, feed in self.feeds.items():
            digest.update(feed.digest([example.x.cells[name] for example in examples]))
            if self._is_new:
                feed.fit([each.x.cells[name] for each in train], labelling)
        self.reader.habits = self.sheet.habits | self.reader.habits
        self.stored = {**self.stored, "files": digest.hexdigest()}

    def _labelling(self, train: Sequence[Example]) -> Labelling:
        columns: list[Any] = []
        for name, feed in self.feeds.items():
            rows = (feed.plain_values(example.x.cells[name]) for example in train)
            columns += map(np.array, zip(*rows, strict=False))  # as far as the shortest goes
        return Labelling([example.y for example in train], columns)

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

    def padded_length(self, x: SampleRow) -> int:
        """Only an encoder reads a story whole."""
        stories = self.stories if self.stories and self.options.encoding else ()
        return sum(len(x.cells[feed.name][0]) for feed in stories)

    def learning_rates(self, learner: nn.Module) -> Mapping[nn.Module, float]:
        encoders = (module for module in learner.modules() if isinstance(module, Encoder))
        return {part: rate for each in encoders for part, rate in each.learning_rates().items()}

    def network(self) -> nn.Module:
        return CellNetworks(self.feeds, self.options)

    def end_to_end_network(self, answers: int) -> nn.Module:
        if len(self.rules.outputs) > 1:
            raise Error(f"this baseline learns one output, and {self.rules.name} has several")
        return DirectNetwork(self.feeds, self.options, answers)

    def prepare_network(self, network: nn.Module, splits: Sequence[Sequence[Example]]) -> None:
        train, *others = ([example.x for example in split] for split in splits)
        for module in network.modules():
            if isinstance(module, CellNetworks):
                module.prepare(train, [sample for split in others for sample in split])
                for name, head in module.heads.items():
                    head.fit(*self._hints_of_scale(name, train))

    def _hints_of_scale(self, name: str, rows: Sequence[SampleRow]) -> list[list[float]]:
        """Return a real input's measured values, its thresholds, and all `given` numbers."""
        measured = [value for x in rows for value in (x.measured or {}).get(name, ())]
        some = rows[:: 1 + len(rows) // _ROWS_FOR_A_SCALE]
        thresholds = self._reasoner(**arguments_of(self.feeds, some)).thresholds.get(name)
        given = [n for n, feed in self.feeds.items() if isinstance(feed, NumberFeed)]
        numbers = [float(cell) for x in some for n in given for cell in x.cells[n]]
        return [measured, [] if thresholds is None else thresholds.flatten().tolist(), numbers]

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        return dict(network(xs))

    def make_learner(self, method: str, plr: float) -> nn.Module | None:
        if Method.named(method).is_told_symbols:
            advice = "give the classes that you know in columns such as `risk_label`"
            raise Error(f"`--method {method}` does not apply to a table; {advice}")
        if not Method.named(method).ranks_proofs:
            return table_learner(self, self.reader, plr)
        if len(self.rules.outputs) > 1:
            raise Error(f"`--method {method}` learns one output, and {self.rules.name} has several")
        return ProofsLearner(self, self.reader) if self.stories else None

    # Showing a row.

    def column_kinds(self) -> dict[str, str]:
        """Say what each column that a network reads was taken to hold."""
        return {n: kind for feed in self.network_feeds for n, kind in feed.column_kinds().items()}

    def note(self, x: SampleRow) -> Callable[[str, int], str]:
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


def _told(example: Example) -> Example:
    """The rules are told the concept labels only of a row to train on."""
    if not example.symbols:
        return example
    return replace(example, x=replace(example.x, known=example.symbols))


def _as_sole(example: Example) -> Example:
    return replace(example, x=replace(example.x, is_sole=True))


def _groups(
    feeds: Sequence[NetworkFeed], key: Callable[[NetworkFeed], Hashable]
) -> list[list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for feed in feeds:
        groups.setdefault(key(feed), []).append(feed.name)
    return [names for names in groups.values() if len(names) > 1]
