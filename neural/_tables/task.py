"""The task that a `.rules` file and a table of samples make together."""

import hashlib
import math
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from ... import Error, KnowledgeBase
from .._reasoner import Reasoner
from .._training.task import Example, Task
from ..networks._vision import FEATURES
from .cells import Cells, Feed, surveyed
from .labels import LabelChecker
from .network import CellNetworks, DirectNetwork, Maker
from .sheet import Sheet

_STEPS, _LEAST_EPOCHS, _MOST_EPOCHS = 900, 3, 50
_WARM_UP_STEPS, _WARM_UP_SIZES = 60, 2
_HELD_SHARE, _FITTED = 0.1, 1_000


class TableTask(Task):
    """`stored` is how a run that has begun reads its inputs. Without it, the table decides."""

    rules: KnowledgeBase

    def __init__(
        self,
        kb: KnowledgeBase,
        table: Path,
        make: Maker,
        stored: Mapping[str, Any] | None,
        is_labelled: bool = True,
    ) -> None:
        self.rules, self.make = kb, make
        trained = stored["header"] if stored else ()
        self.sheet = sheet = Sheet(table, kb._program, is_labelled, trained)
        self.cells: dict[str, Cells] = {}
        for name in (name for name, each in sheet.inputs.items() if each.kind != "given"):
            feed = Feed(*stored["feeds"][name]) if stored else self._feed(name, table.parent)
            if feed.is_whole != sheet.columns.is_whole(name):
                raise Error(f"{table}: the run was trained with other columns for `{name}`")
            self.cells[name] = Cells(feed, table.parent)
        if not self.cells and not Reasoner(kb).probabilities():
            raise Error(
                f"{kb._program.parsed.main.name} has no `neural` or `learned` input to train"
            )
        feeds = {name: tuple(cells.feed) for name, cells in self.cells.items()}
        self.stored = stored or {"feeds": feeds, "header": sheet.columns.keys}
        steps = math.ceil((1 - 2 * _HELD_SHARE) * len(sheet.samples) / self.batch_size)
        self.epochs = min(max(math.ceil(_STEPS / max(steps, 1)), _LEAST_EPOCHS), _MOST_EPOCHS)
        if not self.cells:
            self.learning_rate = 0.1  # logits must move much further than a network's weights

    def _feed(self, name: str, folder: Path) -> Feed:
        kind = self.sheet.kind(name)
        cells = [cell for sample in self.sheet.samples for cell in sample.cells[name]]
        return surveyed(kind, cells, folder, self.sheet.columns.is_whole(name))

    def check_files(self) -> None:
        for sample in self.sheet.samples:
            for name, cells in self.cells.items():
                for cell in sample.cells[name]:
                    with self.sheet.checking(sample.line):
                        cells.read(cell)

    def _digest_of_files(self) -> str:
        digest = hashlib.sha256()
        for name, cells in self.cells.items():
            for cell in sorted({cell for x in self.sheet.samples for cell in x.cells[name]}):
                digest.update(cells.digest(cell))
        return digest.hexdigest()

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        """Check every row first. A part that the table does not name is dealt with a fixed seed."""
        sheet = self.sheet
        checker = LabelChecker(self, sheet, self.cells)
        labels, stated = sheet.labels(checker.answers), sheet.splits()
        examples = [Example(x, y, x.size) for x, y in zip(sheet.samples, labels, strict=True)]
        self.check_files()
        checker.check([example for example in examples if example.y is not None])
        sheet.raise_problems()
        # Runs from before version 3 have None here, and resume with any files.
        if self.stored.get("files", "") is not None:
            self.stored = {**self.stored, "files": self._digest_of_files()}
        parts: list[list[Example]] = [[], [], []]
        for example, part in zip(examples, stated, strict=True):
            if example.y is not None:
                parts[part or 0].append(example)
        random.Random(0).shuffle(parts[0])
        held = max(1, round(len(parts[0]) * _HELD_SHARE))
        for empty in (own for own in parts[1:] if not own):
            empty += parts[0][:held]
            del parts[0][:held]
        if not all(parts):
            raise Error(f"{sheet.table.path}: too few labelled rows to train, validate and test on")
        # A row without a label can still teach the network to obey the evidence.
        pairs = zip(examples, stated, strict=True)
        parts[0] += [
            e for e, part in pairs if e.y is None and not part and self.rules._program.evidence
        ]
        return tuple(parts)

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Short samples have few readings that fit their label, so they say most."""
        passes: list[tuple[Sequence[Example], int]] = []
        for size in sorted({example.size for example in train})[:-1][:_WARM_UP_SIZES]:
            short = [e for e in train if e.size <= size][: _WARM_UP_STEPS * self.batch_size]
            repeats = round(_WARM_UP_STEPS * self.batch_size / max(len(short), 8 * self.batch_size))
            passes += [(short, self.batch_size)] * repeats
        return passes

    def network(self) -> nn.Module:
        return CellNetworks(self.sheet.inputs, self.cells, self.make)

    def end_to_end_network(self, answers: int) -> nn.Module:
        return DirectNetwork(
            CellNetworks(self.sheet.inputs, self.cells, self.make, FEATURES), answers
        )

    def prepare_network(self, network: nn.Module, splits: Sequence[Sequence[Example]]) -> None:
        for module in network.modules():
            if isinstance(module, CellNetworks):
                module.fit([example.x for example in splits[0][:_FITTED]])

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = network(xs)
        return arguments

    def make_learner(self, method: str, plr: float) -> nn.Module | None:
        if method == "pretrained":
            raise Error(
                "`--method pretrained` needs each cell's class, which a table does not hold"
            )
        return None
