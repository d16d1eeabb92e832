"""The task `kinship`: how two people of a CLUTRR story are related."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from ruleengine import Error, load
from ruleengine.neural import Example, Method
from ruleengine.neural.networks import NameFinder, Text

from .. import TableRecipe
from ..files import beside
from ..texts.task import BILSTM, ROBERTA, TextTask, encoder_named
from ..texts.walks import WalkTask, can_walk
from .clutrr import Row, load_clutrr

_HELD_WORDINGS, _PATTERNS_TO_ONE_HELD = 0.015, 12
_WINDOW = 4
_WALKER_EPOCHS, _BASELINE_EPOCHS = {"story": 8, "path": 2}, 16

STORY_RULES = beside(__file__, "story.rules")
_VOCABULARY = load(STORY_RULES)
STATED = list(map(str, _VOCABULARY.classes("link")[:-1]))
OPPOSITE = {row.R: row.S for row in _VOCABULARY.rows("opposite(R, S)")}
CALLED = {(row.R, row.G): row.Name for row in _VOCABULARY.rows("called(R, G, Name)")}
GENDER_FREE = {name: relation for (relation, _), name in CALLED.items()}


class Kinship(TextTask):
    trait = "gender"
    hides_names = True
    name_finder: NameFinder = NameFinder()

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        train, test = self.examples(data)
        held = _held_out([example.x for example in train], [e.symbols["hop"] for e in train])
        if not (any(held) and test):
            return super().split_examples(data)
        kept = [example for example, out in zip(train, held, strict=True) if not out]
        return kept, list(compress(train, held)), test

    def examples(self, data: Path | None) -> tuple[Sequence[Example], Sequence[Example]]:
        train, test, self.name_finder = load_clutrr(
            data, list(GENDER_FREE), self.gives_path, self.name_finder
        )
        return list(map(self._example, train)), list(map(self._example, test))

    def _example(self, row: Row) -> Example:
        if self.gives_path and len(row.path) < 3:
            raise Error(
                f"{row.file}: --input path needs chains of 2 hops or more, in the columns "
                "story_edges, edge_types and genders"
            )
        hops = _stated_hops(row)
        symbols = {"hop": hops, "people": row.path}
        text = replace(row.text, path=row.path) if self.gives_path else row.text
        name = f"{row.file}, line {row.line}"
        return Example(text, row.answer, len(row.hops), symbols, row.file, name)

    def converses(self) -> list[int]:
        return [STATED.index(OPPOSITE[relation]) for relation in STATED]


def _stated_hops(row: Row) -> list[int]:
    relations = [GENDER_FREE[hop] for hop in row.hops]
    return [STATED.index(r) for r in relations] if set(relations) <= {*STATED} else []


def _held_out(texts: Sequence[Text], hops: Sequence[Sequence[int]]) -> list[bool]:
    """Validate on whole patterns of hops, and on whole sentences, that training never sees."""
    patterns = sorted({tuple(own) for own in hops if len(own) > 2}, key=_lot)
    held_patterns = set(patterns[: len(patterns) // _PATTERNS_TO_ONE_HELD])
    share = _HELD_WORDINGS * (1 if held_patterns else 2)

    def is_held(text: Text, own: Sequence[int]) -> bool:
        wordings = (" ".join(sentence.words) for sentence in text.sentences)
        return tuple(own) in held_patterns or any(_lot(wording) < share for wording in wordings)

    held = list(map(is_held, texts, hops))
    return [False] * len(held) if all(held) else held


def _lot(item: object) -> float:
    """Return a number from 0 to 1 that looks random, but depends on the item alone."""
    return zlib.crc32(str(item).encode()) % 1000 / 1000


def _table(data: Path | None, names: Sequence[str]) -> list[dict[str, str]]:
    train, test, _ = load_clutrr(data, list(GENDER_FREE), finder=NameFinder.of(names))
    held = _held_out([row.text for row in train], list(map(_stated_hops, train)))
    splits = [*("valid" if out else "train" for out in held), *["test"] * len(test)]
    return [
        {
            "story": row.story,
            "asked": "[{}], [{}]".format(*row.text.names),
            "answer": row.answer,
            "split": split,
            "part": row.file,
        }
        for row, split in zip([*train, *test], splits, strict=True)
    ]


class KinshipWalks(Kinship, WalkTask):
    rules, literal_rules = beside(__file__, "tree.rules"), beside(__file__, "literal.rules")

    def answer_of(self, conclusion: Any, trait: Any) -> Any:
        return CALLED.get((conclusion, trait))


def kinship(
    method: str | None = None, input: str = "story", encoder: str | None = None, tune: bool = False
) -> Kinship | TableRecipe:
    method = method or ("proofs" if input == "story" else Kinship.method)
    if input == "story" and not can_walk(Method.named(method)):
        advice = "for the story alone, use --method proofs"
        raise Error(f"`--method {method}` needs --input path; {advice}")
    if input == "story" and Method.named(method).ranks_proofs:
        options = {"encoder": encoder_named(encoder or ROBERTA, tune), "tune": tune}
        options |= {"window": _WINDOW, "skip_conflicts": True}
        return TableRecipe(STORY_RULES, _table, method, options)
    task = KinshipWalks(method, encoder or BILSTM, tune)
    task.gives_path = input == "path"
    task.epochs = _WALKER_EPOCHS[input] if Method.named(method).uses_rules else _BASELINE_EPOCHS
    task.recorded_options = {**task.recorded_options, "input": input}
    return task
