"""Asks the rules, before any network has read them, what they make of a table's rows."""

import copy
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice
from typing import Any

import torch

from ... import Error, Limits, RulesError
from ..._diagnostics import did_you_mean
from ..._inference.table import UnableError
from ..._values import show
from .._answers import Answers
from .._reasoner import Reasoner
from .._training.concepts import spelt
from .._training.joint import ByOutput
from .._training.task import Example
from .feeds.base import Feed, arguments_of
from .labels import as_sole
from .sheet import SampleRow, Sheet

Group = list[Example]  # rows that the rules cannot tell apart
_IN_DOUBLE = torch.zeros((), dtype=torch.double, device="cpu")
_AT_ONCE, _ROUNDING = 256, 1e-11
# The search for two answers at once looks at so many rows, a few at a time, for so long.
_ROWS_SEARCHED, _SEARCHED_AT_ONCE, _SECONDS_OF_SEARCH = 2_048, 16, 3.0


def fault_of_a_row(error: Error) -> str | None:
    """Return the cause in one line, or None if any row would meet it, or take as long again."""
    if not isinstance(error, RulesError):
        return None if isinstance(error, UnableError) else str(error).partition("\n")[0]
    [problem, *_] = error.diagnostics
    cause = problem.message.partition("\n")[0].replace("is NaN in some sample", "is empty")
    return None if problem.code == "too-large" else f"{cause} ({problem.file}:{problem.line})"


def _shown(label: Any) -> str:
    return spelt(label) if isinstance(label, ByOutput) else show(label)


class RowChecker:
    """It gives the rules some odds for every reading of each cell."""

    def __init__(self, reasoner: Reasoner, feeds: Mapping[str, Feed], sheet: Sheet) -> None:
        self.reasoner, self.feeds, self.sheet = reasoner, feeds, sheet
        self._names: list[str] = []  # the answers among which a misspelt label may be

    def some_answers(self, samples: Sequence[SampleRow]) -> dict[str, Sequence[Any]]:
        """Return, by output, the answers that the first rows, and rows of each length, can have."""
        outputs = self.reasoner.kb.outputs
        declared = {name: own.answers for name, own in outputs.items() if own.answers is not None}
        if len(declared) == len(outputs):
            return dict(declared)
        by_lengths = {tuple(map(len, x.cells.values())): x for x in samples}
        some = [*by_lengths.values(), *islice(samples, _AT_ONCE)]
        groups = self._alike([Example(sample, None) for sample in some])
        found: dict[str, dict[Any, None]] = {name: {} for name in outputs if name not in declared}
        for _, answers in self._asked(groups):
            for name, own in found.items():
                own |= dict.fromkeys(answers[name].values)
        every = {**declared, **{name: list(own) for name, own in found.items()}}
        self._names = [value for own in every.values() for value in own if isinstance(value, str)]
        return every

    def conflicts(self, examples: Sequence[Example]) -> list[Example]:
        """Return the rows that no reading of their cells gives their labels, in order.

        A row on which the rules fail, as they do on a missing number, gets a problem instead.
        """
        found: list[Example] = []
        for groups, answers in self._asked(self._alike(examples)):
            for group, fits in zip(groups, self._fits(groups, answers), strict=True):
                found += () if fits else group
        return sorted(found, key=lambda example: example.x.line)

    def sole_labels(self, examples: Sequence[Example], limits: Limits) -> set[int]:
        """Return the lines whose label must be told to be the only answer.

        There are none if the rules give one answer at a time. A label that the rules cannot give
        without another stays one among others.
        """
        examples = self._without_one_answer(examples)
        if not (examples and self._gives_other_answers_too(examples, limits)):
            return set()
        never_alone = self.conflicts([replace(each, y=as_sole(each.y)) for each in examples])
        return {each.x.line for each in examples} - {each.x.line for each in never_alone}

    @torch.no_grad()
    def _without_one_answer(self, examples: Sequence[Example]) -> list[Example]:
        """Leave out the rows whose every reading gives one answer, which takes no new circuit.

        At odds that are picked at random, only their answers' probabilities add up to 1.
        """
        reasoner, found = copy.deepcopy(self.reasoner).double(), []
        for weights in reasoner.parameters():
            weights.add_(torch.randn_like(weights))
        groups = self._alike(examples, by_label=False)
        for some in (groups[low : low + _AT_ONCE] for low in range(0, len(groups), _AT_ONCE)):
            answers = reasoner(**arguments_of(self.feeds, [own[0].x for own in some], _IN_DOUBLE))
            totals = [answers[name].log_probs.exp().sum(1) for name in reasoner.kb.outputs]
            is_off = ((torch.stack(totals) - 1).abs() > _ROUNDING).any(0)
            found += [each for group in compress(some, is_off.tolist()) for each in group]
        return found

    def _gives_other_answers_too(self, examples: Sequence[Example], limits: Limits) -> bool:
        """Tell whether some reading of a row is found to give its label and another answer."""
        rows = [group[0] for group in self._alike(examples)]
        rows = sorted(rows[:: 1 + len(rows) // _ROWS_SEARCHED], key=lambda row: row.size)
        limits = replace(limits, seconds=min(limits.seconds, _SECONDS_OF_SEARCH))
        exact = Reasoner(self.reasoner.kb, limits=limits, check_logits=False).double()
        deadline = time.monotonic() + _SECONDS_OF_SEARCH
        with suppress(RulesError), torch.no_grad():  # it is past a limit
            while rows and time.monotonic() < deadline:
                some, rows = rows[:_SEARCHED_AT_ONCE], rows[_SEARCHED_AT_ONCE:]
                answers = exact(**arguments_of(self.feeds, [row.x for row in some], _IN_DOUBLE))
                for name in exact.kb.outputs:
                    own, ys = answers[name], [row.y for row in some]
                    ys = [y.get(name) if isinstance(y, ByOutput) else y for y in ys]
                    if (own.log_prob(ys) > own.log_prob(ys, only=True) + _ROUNDING).any():
                        return True
        return False

    def reason(self, example: Example) -> str:
        """Say why a row is a conflict, and name the rule that it breaks."""
        sample, label = example.x, example.y
        parts = list(label.values()) if isinstance(label, ByOutput) else [label]
        if frozenset in map(type, parts):
            return f"the rules cannot derive just the answers {spelt(label)} from this row's cells"
        asked = "this row's evidence" if label is None else f"the answer {_shown(label)}"
        cause = f"the rules cannot derive {asked} from this row's cells"
        for name in (part for part in parts if isinstance(part, str) and part not in self._names):
            if advice := did_you_mean(name, self._names):
                return cause + advice
        if why := self.reasoner.why_not([label], **arguments_of(self.feeds, [sample]))[0]:
            return f"{cause}: {why}"
        if sample.known:
            return f"{cause}, together with its labels of `{'`, `'.join(sample.known)}`"
        return cause

    def _alike(self, examples: Sequence[Example], by_label: bool = True) -> list[Group]:
        groups: dict[Hashable, Group] = {}
        for example in examples:
            x = example.x
            parts = (feed.structure(x.cells[name]) for name, feed in self.feeds.items())
            groups.setdefault((by_label and example.y, repr(x.known), *parts), []).append(example)
        return list(groups.values())

    def _asked(self, groups: list[Group]) -> Iterator[tuple[list[Group], Answers]]:
        pending = [groups[low : low + _AT_ONCE] for low in range(0, len(groups), _AT_ONCE)]
        while pending:
            some = pending.pop()
            try:
                answers = self.reasoner(**arguments_of(self.feeds, [group[0].x for group in some]))
            except Error as error:
                cause = fault_of_a_row(error)
                if cause is None or not self.feeds:
                    raise
                if len(some) > 1:
                    pending += some[: len(some) // 2], some[len(some) // 2 :]
                else:
                    self._add_problem(some[0], cause)
            else:
                yield some, answers

    def _fits(self, groups: list[Group], answers: Answers) -> list[bool]:
        """A label of a kind that no answer has is a bad cell, and no conflict to be skipped."""
        ys = [group[0].y for group in groups]
        try:
            return answers.may_derive(ys)
        except RulesError:
            raise
        except Error:
            if len(groups) > 1:
                alone = (pair for group in groups for pair in self._asked([group]))
                return [fits for pair in alone for fits in self._fits(*pair)]
        cause = f"the rules cannot derive the answer {_shown(ys[0])} from this row's cells"
        self._add_problem(groups[0], cause + did_you_mean(str(ys[0]), self._names))
        return [True]

    def _add_problem(self, group: Group, cause: str) -> None:
        for example in group:
            self.sheet.add_problem(example.x.line, cause)
