"""The section on shortcuts in `train`'s last lines, its metrics and its report."""

import random
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...._calls.batch import UNKNOWN
from ...._verify.shortcuts.readings import Assessment
from ...._verify.shortcuts.results import show_class
from ..._samples.labels import label_columns
from ..._samples.task import TableTask
from ..._shortcut_check import ShortcutCheck
from ..._training.concepts import first_few, spelt
from ..._training.records import batch_records
from ..._training.task import Example, Task
from ..._training.trainer import Trainer
from ..report.finding import Finding
from .covering import covering_rows

_SECONDS = 10.0  # for reading the rows, and again for the search
_MOST_ROWS, _BATCHES_AT_ONCE = 10_000, 2
_LEAST_FITTING, _MOST_MISREAD = 0.5, 0.1
_FEW_LABELS = 20
_TITLE = "Reasoning shortcuts"
_LIMITS = (
    "This looks for readings that turn one class into another in every row alike, or that let two "
    "inputs trade places. It cannot show a misreading that depends on the row or the position, one "
    "that a learned table or probability makes up for, or a network that has learnt the labelled "
    "rows by heart. Only concept labels on test rows show that the concepts are right."
)


class _Rows:
    """The training rows that there was time to read. A row's number is its place in `examples`.

    Attributes:
        labelled: The numbers of those whose concept labels the rules are told.
    """

    def __init__(self, trainer: Trainer) -> None:
        learner = trainer.learner
        self.check, self.examples = ShortcutCheck(learner.reasoner), list[Example]()
        self.labelled: set[int] = set()
        pending, step = _in_order(trainer.train), _BATCHES_AT_ONCE * trainer.task.batch_size
        deadline = time.monotonic() + _SECONDS
        for batch in (pending[low : low + step] for low in range(0, len(pending), step)):
            if not (inputs := batch_records(learner, batch)[0].reading.inputs):
                break
            inputs, labels = learner.labelled(dict(inputs), [example.y for example in batch])
            self.check.add(labels, **inputs)
            for known in (inputs.get("observed") or {}).values():
                rows = enumerate(known, len(self.examples))
                self.labelled.update(n for n, own in rows if (np.asarray(own) != UNKNOWN).any())
            self.examples += batch
            if time.monotonic() > deadline:
                break


def _in_order(train: Sequence[Example]) -> list[Example]:
    """Shuffle, but put first those that may have concept labels, so that all of these count."""
    examples = [
        example if example.name else replace(example, name=f"training example {number}")
        for number, example in enumerate(train)
    ]
    random.Random(0).shuffle(examples)
    examples.sort(key=lambda example: not any(map(len, example.symbols.values())))
    return examples[:_MOST_ROWS]


def analyse(trainer: Trainer) -> Finding | None:
    task = trainer.task
    if not trainer.learns_through_rules:
        return None
    neural = [each for each in trainer.learner.reasoner.kb.inputs.values() if each.kind == "neural"]
    if not neural:
        return None
    if any(each.is_number for each in neural):
        summary = "Shortcuts: not analysed, since a network gives a real number."
        return Finding(_TITLE, summary, metrics={"shortcuts": {"risk": None}})
    if not (read := _Rows(trainer)).examples:
        summary = "Shortcuts: not analysed, since this method does not tell all that it reads."
        return Finding(_TITLE, summary, metrics={"shortcuts": {"risk": None}})
    limits = replace(task.limits, seconds=_SECONDS)
    found = read.check.assess(task.shared_networks, task.shared_sources, limits)
    risk = _risk(found)
    columns = _columns_to_fill(task, found)
    to_label = _rows_to_label(read, found) if risk and columns != [] else []

    basis = (
        f"Of the {len(trainer.train):,} training rows, {found.rows:,} were looked at. In "
        f"{found.fitting:,} of them the most probable classes give the right answer. Those worlds "
        "are the support, apart from rare ones that the network is unsure of."
    )
    paragraphs = [basis, _LIMITS]
    if found.others and len(found.others) > 1:
        paragraphs.insert(
            0, f"Other readings that fit as well: {first_few(found.others[1:], '; ')}."
        )
    table = [["row to label", "its answer"], *([e.name, spelt(e.y)] for e in to_label)]
    metrics = {"shortcuts": _metrics(found, risk, to_label)}
    summary = _summary(found, risk, _way_out(found, to_label, columns) if risk else "")
    return Finding(_TITLE, summary, paragraphs, table if to_label else (), bool(risk), metrics)


def _doubted(found: Assessment) -> set[str]:
    doubted = set(found.unused if found.may_merge else ())
    for other in found.others or ():
        doubted.update(other.classes, other.places)
    return doubted


def _columns_to_fill(task: Task, found: Assessment) -> list[str] | None:
    """Return a table's columns for the labels of the doubted inputs, or None for another task."""
    if not isinstance(task, TableTask) or not (doubted := _doubted(found)):
        return None
    feeds = [feed for feed in task.network_feeds if feed.name in doubted]
    return [column for feed in feeds for column in label_columns(task.sheet, feed)]


def _rows_to_label(read: _Rows, found: Assessment) -> list[Example]:
    """Return those that rule the other readings out, and enough more to learn the classes from."""
    doubted = _doubted(found)
    numbers = set(found.to_label)
    if logits := [own for name, own in read.check.mean_logits.items() if name in doubted]:
        numbers.update(covering_rows(np.hstack(logits), numbers | read.labelled))
    examples = (read.examples[number] for number in numbers)
    return sorted(examples, key=lambda example: (len(example.name), example.name))


def _misreads_labels(found: Assessment) -> bool:
    return found.misread_cells > _MOST_MISREAD * found.labelled_cells


def _risk(found: Assessment) -> bool | None:
    """None means that the analysis cannot tell."""
    if not found.rows or found.fitting < _LEAST_FITTING * found.rows:
        return None
    if found.others or found.may_merge or _misreads_labels(found):
        return True
    return None if found.others is None else False


def _summary(found: Assessment, risk: bool | None, way_out: str) -> str:
    lines = [_verdict(found, risk)]
    if risk and found.others:
        lines.append(f"Another reading fits the labels as well: {found.others[0]}.")
    for name, classes in found.unused.items():
        shown = first_few(list(map(show_class, classes)))
        cause = "; the data lacks them, or it reads them as others" if found.may_merge else ""
        lines.append(f"The network hardly ever reads these classes of `{name}`: {shown}{cause}.")
    if _misreads_labels(found):
        lines.append(f"It misreads {found.misread_cells:,} of {found.labelled_cells:,} labels.")
    if way_out:
        lines.append(way_out)
    if risk is False and 0 < found.labelled_cells < _FEW_LABELS:
        few = f"Only {found.labelled_cells} concepts have a label"
        lines.append(f"{few}, and a network can learn so few by heart; check some test rows too.")
    if risk is not None:
        lines.append("This cannot show misreadings that differ from row to row.")
    return "\n".join(lines)


def _way_out(found: Assessment, to_label: Sequence[Example], columns: list[str] | None) -> str:
    if columns == []:
        return "A story's keys take no labels, so add rows whose answers tell the classes apart."
    if to_label:
        shown = first_few([f"`{name}`" for name in columns or ()])
        what = f"fill in {shown} for" if columns else "give the true classes of"
        return f"To settle it, {what} these rows, and train again: {_names(to_label)}."
    return (
        "No training row tells the two readings apart, so add rows that do." if found.others else ""
    )


def _verdict(found: Assessment, risk: bool | None) -> str:
    if risk:
        return "Shortcuts: the right answers may come from wrong concepts."
    if risk is not None:
        return f"Shortcuts: none found. No other reading fits {found.rows:,} training rows as well."
    if found.rows and found.fitting < _LEAST_FITTING * found.rows:
        share = found.fitting / found.rows
        return f"Shortcuts: too early to tell, since only {share:.0%} of the rows fit their answer."
    return f"Shortcuts: cannot tell, since the search passed its limit of {_SECONDS:g} seconds."


def _names(examples: Sequence[Example]) -> str:
    """Say a first word that all share just once, as in `line 3, 12`."""
    names = [example.name.rpartition(" ") for example in examples]
    if len({start for start, _, _ in names}) > 1:
        return ", ".join(example.name for example in examples)
    return ", ".join([examples[0].name, *(end for _, _, end in names[1:])])


def _metrics(found: Assessment, risk: bool | None, to_label: Sequence[Example]) -> dict[str, Any]:
    return {
        "risk": risk,
        "other_readings": list(map(str, found.others or ())),
        "unused_classes": {name: list(map(spelt, own)) for name, own in found.unused.items()},
        "rows_to_label": [example.name for example in to_label],
        "rows": found.rows,
        "rows_that_fit": found.fitting,
        "concept_labels": found.labelled_cells,
        "concept_labels_misread": found.misread_cells,
    }
