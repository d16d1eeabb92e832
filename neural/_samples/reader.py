"""Turns the rows of a table into examples, as the table that a run was trained on settled."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ... import Error, KnowledgeBase
from .._training.joint import rows_of
from .._training.task import Example
from ..networks._finder import NameFinder
from .checks import RowChecker
from .feeds import fed_inputs, restored_feed, surveyed_feed
from .feeds.base import Feed
from .labels import Known, answers_in, concept_labels, has_sets
from .names import find_names, finder_for
from .options import TableOptions
from .sheet import SampleRow, Sheet


@dataclass
class SampleReader:
    """All its fields but `kb` are kept in the checkpoint.

    Attributes:
        label: The column of answers, if it was named.
        header: That of the training table.
        habits: Those of its `Sheet`.
        has_set_labels: Each label is the set of all of a row's answers.
        set_outputs: Of several outputs, those whose labels are such sets.
        feeds: By input.
        finder: Of the names in its stories and questions.
    """

    kb: KnowledgeBase
    label: str | None = None
    header: list[str] = field(default_factory=list)
    habits: dict[str, str] = field(default_factory=dict)
    has_set_labels: bool = False
    set_outputs: list[str] = field(default_factory=list)
    feeds: dict[str, Feed] = field(default_factory=dict)
    finder: NameFinder = field(default_factory=NameFinder)

    @classmethod
    def restored(cls, kb: KnowledgeBase, state: Mapping[str, Any]) -> "SampleReader":
        feeds = {name: restored_feed(each, state["feeds"]) for name, each in fed_inputs(kb).items()}
        return cls(kb, **{**state, "feeds": feeds, "finder": NameFinder(**state["finder"])})

    def state(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name != "kb"}
        feeds = {name: feed.state() for name, feed in self.feeds.items()}
        return kept | {"feeds": feeds, "finder": asdict(self.finder)}

    def survey(self, sheet: Sheet, options: TableOptions) -> None:
        """Settle, for a new run, how each input and the labels are read."""
        inputs = fed_inputs(self.kb)
        self.feeds = {name: surveyed_feed(each, sheet, options) for name, each in inputs.items()}
        with_sets = [name for name, place in sheet.label_places.items() if has_sets(sheet, place)]
        self.header, self.has_set_labels = sheet.columns.keys, bool(with_sets)
        self.set_outputs = with_sets if len(self.kb.outputs) > 1 else []
        self.finder = finder_for(sheet, self.feeds, options.names)
        find_names(sheet, self.feeds, self.finder)

    def has_sets(self, output: str | None) -> bool:
        return output in self.set_outputs if self.set_outputs else self.has_set_labels

    def _label_names(self) -> dict[str, list[str]]:
        outputs = self.kb.outputs
        if not outputs:
            raise Error(f"{self.kb.name} has no `output`, so it has no answer to learn")
        if len(outputs) == 1:
            return {name: [self.label] if self.label else ["answer", name] for name in outputs}
        if self.label:
            cause = f"{self.kb.name} has several outputs, so no one column holds the labels"
            raise Error(f"{cause}; call the columns {', '.join(outputs)}, and leave --label out")
        return {name: [name] for name in outputs}

    def sheet(self, table: object, is_labelled: bool, is_for_training: bool = False) -> Sheet:
        names = self._label_names()
        inputs, habits = fed_inputs(self.kb).values(), None if is_for_training else self.habits
        sheet = Sheet(table, inputs, names if is_labelled else {}, self.header, habits)
        find_names(sheet, self.feeds, self.finder)
        return sheet

    def examples(self, sheet: Sheet, checker: RowChecker) -> list[Example]:
        """Return the rows that can be read, each with its label and its concept labels."""
        read = {name: feed.read(sheet) for name, feed in self.feeds.items()}
        samples = [
            SampleRow(line, {name: cells[line] for name, cells in read.items()})
            for line in sheet.good_rows()
        ]
        ys: Mapping[int, Any] = {}
        known: Mapping[int, Known] = {}
        if sheet.label_places and samples:
            ys = self._labels(sheet, checker.some_answers(samples))
            known = concept_labels(sheet, self.feeds, samples)
        return [
            self._example(x, ys.get(x.line), known.get(x.line, {}))
            for x in samples
            if x.line not in sheet.problems
        ]

    def _labels(self, sheet: Sheet, derived: Mapping[str, Sequence[Any]]) -> Mapping[int, Any]:
        outputs, columns = self.kb.outputs, {}
        for name in sheet.label_places:
            role = f"label of {name}" if len(outputs) > 1 else "label"
            own = answers_in(sheet, role, outputs[name], derived[name], self.has_sets(name))
            if len(outputs) == 1:
                return own
            columns[name] = own.values()
        return dict(zip(sheet.rows, rows_of(columns), strict=True))

    def _example(self, x: SampleRow, y: Any, known: Known) -> Example:
        if measured := {n: known.pop(n) for n in list(known) if self.feeds[n].declared.is_number}:
            x = replace(x, measured=measured)
        return Example(x, y, self._size(x), known, name=f"line {x.line}")

    def _size(self, sample: SampleRow) -> int:
        sizes = {feed.series: feed.size(sample.cells[name]) for name, feed in self.feeds.items()}
        return sum(sizes.values())
