"""Asks the rules, before any network has read them, what they make of a table's rows."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import torch

from ... import Error, RulesError
from ..._plugin.messages import did_you_mean
from ..._plugin.questions import UNDERIVABLE, Inference, Question, why_no_label
from ..._plugin.values import UNKNOWN, show, to_python
from .._answers import Answers
from .._reasoner import Reasoner
from .._training.task import Example
from .feeds.base import Feed, arguments_of
from .feeds.given import ClassFeed
from .labels import with_observed
from .sheet import Sample, Sheet

_AT_ONCE, _SECONDS_FOR_A_REASON = 256, 5
_CPU = torch.device("cpu")


class RowChecker:
    """It gives the rules even odds for every reading of each cell."""

    def __init__(self, reasoner: Reasoner, feeds: Mapping[str, Feed], sheet: Sheet) -> None:
        self.reasoner, self.feeds, self.sheet = reasoner, feeds, sheet
        self._names: list[str] = []  # the answers among which a misspelt label may be

    def some_answers(self, samples: Sequence[Sample]) -> list[Any]:
        """Return the answers that the first rows, and rows of each length, can have."""
        if (declared := self.reasoner._questions.goals.declared_answers) is not None:
            return list(map(to_python, declared))
        by_lengths = {tuple(map(len, x.cells.values())): x for x in samples}
        some = [*by_lengths.values(), *islice(samples, _AT_ONCE)]
        groups = self._alike([Example(sample, None) for sample in some])
        found = {value: None for _, answers in self._asked(groups) for value in answers.values}
        self._names = [value for value in found if isinstance(value, str)]
        return list(found)

    def conflicts(self, examples: Sequence[Example]) -> list[Example]:
        """Return the rows that no reading of their cells gives their labels, in order.

        A row on which the rules fail, as they do on a missing number, gets a problem instead.
        """
        found: list[Example] = []
        for groups, answers in self._asked(self._alike(examples)):
            # Without a ground program, only the answers that were drawn are known.
            if all(each.is_grounded for each in answers._batch.inferences):
                for group, fits in zip(groups, self._fits(groups, answers), strict=True):
                    found += () if fits else group
        return sorted(found, key=lambda example: example.x.line)

    def reason(self, example: Example) -> str:
        """Say why a row is a conflict, and name the rule that it breaks."""
        sample, label = example.x, example.y
        asked = "this row's evidence" if label is None else f"the answer {show(label)}"
        cause = f"the rules cannot derive {asked} from this row's cells"
        is_new_name = isinstance(label, str) and label not in self._names
        if is_new_name and (advice := did_you_mean(label, self._names)):
            return cause + advice
        if why := why_not(self.reasoner, self.feeds, sample, label):
            return f"{cause}: {why}"
        if sample.known:
            return f"{cause}, together with its labels of `{'`, `'.join(sample.known)}`"
        return cause

    def _alike(self, examples: Sequence[Example]) -> list[list[Example]]:
        """Put together the rows that the rules cannot tell apart."""
        groups: dict[Hashable, list[Example]] = {}
        for example in examples:
            x = example.x
            parts = (feed.structure(x.cells[name]) for name, feed in self.feeds.items())
            groups.setdefault((example.y, repr(x.known), *parts), []).append(example)
        return list(groups.values())

    def _asked(self, groups: list[list[Example]]) -> Iterator[tuple[list[list[Example]], Answers]]:
        pending = [groups[low : low + _AT_ONCE] for low in range(0, len(groups), _AT_ONCE)]
        while pending:
            some = pending.pop()
            samples = [group[0].x for group in some]
            arguments = arguments_of(self.feeds, samples, _CPU, {})
            try:
                answers = self.reasoner(**with_observed(arguments, self.feeds, samples))
            except RulesError as error:
                [problem, *_] = error.diagnostics
                if problem.code == "too-large" or not self.feeds:
                    raise
                if len(some) > 1:
                    pending += some[: len(some) // 2], some[len(some) // 2 :]
                    continue
                for example in some[0]:
                    cause = problem.message.replace("is NaN in some sample", "is empty")
                    self.sheet.add_problem(example.x.line, f"{cause} ({problem._span.place})")
            else:
                yield some, answers

    def _fits(self, groups: list[list[Example]], answers: Answers) -> list[bool]:
        ys = [group[0].y for group in groups]
        try:
            batch = answers._batch.sized_for(ys)
            numbers = batch.numbers(ys).tolist()
        except Error:
            return self._refuse_other_kinds(groups)
        if batch.circuits:
            return list(answers.given(ys).feasible.tolist())
        pairs = enumerate(zip(numbers, ys, strict=True))
        return [_may_hold(batch.part_of(row).inference, n, y) for row, (n, y) in pairs]

    def _refuse_other_kinds(self, groups: list[list[Example]]) -> list[bool]:
        """A label of a kind that no answer has is a bad cell, and no conflict to be skipped."""
        if len(groups) > 1:
            alone = (pair for group in groups for pair in self._asked([group]))
            return [fits for pair in alone for fits in self._fits(*pair)]
        for example in groups[0]:
            cause = f"the rules cannot derive the answer {show(example.y)} from this row's cells"
            self.sheet.add_problem(
                example.x.line, cause + did_you_mean(str(example.y), self._names)
            )
        return [True]


def why_not(reasoner: Reasoner, feeds: Mapping[str, Feed], sample: Sample, label: Any) -> str:
    """Say why no world of a row has a label. Return "" if the rules are too large to probe."""
    try:
        limits = replace(reasoner._limits, seconds=_SECONDS_FOR_A_REASON)
        return why_no_label(_question(reasoner, feeds, sample), label, limits)
    except Error:
        return ""


def _question(reasoner: Reasoner, feeds: Mapping[str, Feed], sample: Sample) -> Question:
    """Return the row's question, in which all that is known of it is stated as facts."""
    arguments = arguments_of(feeds, [sample], reasoner._anchor.device, {})
    lengths = arguments.pop("lengths")
    plan, inputs = reasoner._plan((), arguments, lengths, shares_circuits=False)
    [(question, _)] = plan.questions(plan.with_tables(inputs, reasoner._weights), lengths)
    for name, feed in feeds.items():
        classes, known = feed.declared.classes, (sample.known or {}).get(name, [UNKNOWN])
        if isinstance(feed, ClassFeed):
            known = sample.cells[name]
        if UNKNOWN not in known:
            pairs = zip(question.index_rows(name), known, strict=True)
            rows = [(*i, classes[k]) if classes else i for i, k in pairs if classes or k]
            question = question.with_facts(name, rows)
    return question


def _may_hold(inference: Inference, number: int, label: Any) -> bool:
    """Without an exact circuit, we only know of the answers that no rule reaches."""
    if number == UNDERIVABLE:
        return False
    return label is None or label is False or inference.is_reached(number)
