"""The task `kinship`: how two people of a CLUTRR story are related."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ruleengine import Error, load
from ruleengine.neural import Example, Learner, Method
from ruleengine.neural.networks import NameFinder, PairReader

from ..files import beside
from ..texts.task import BILSTM, ROBERTA, TextTask
from ..texts.walks import WalkTask, can_walk
from .clutrr import Row, load_clutrr
from .story import StoryLearner

_HELD_WORDINGS, _PATTERNS_TO_ONE_HELD = 0.015, 12

_VOCABULARY = load(beside(__file__, "story.rules"))
STATED = list(map(str, _VOCABULARY.classes("link")[:-1]))
OPPOSITE = {row.R: row.S for row in _VOCABULARY.rows("opposite(R, S)")}
CALLED = {(row.R, row.G): row.Name for row in _VOCABULARY.rows("called(R, G, Name)")}
GENDER_FREE = {name: relation for (relation, _), name in CALLED.items()}


class Kinship(TextTask):
    trait = "gender"
    hides_names = True
    name_finder: NameFinder = NameFinder()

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
        relations = [GENDER_FREE[hop] for hop in row.hops]
        hops = [STATED.index(r) for r in relations] if set(relations) <= {*STATED} else []
        symbols = {"hop": hops, "link": hops, "people": row.path}
        text = replace(row.text, path=row.path) if self.gives_path else row.text
        name = f"{row.file}, line {row.line}"
        return Example(text, row.answer, len(row.hops), symbols, row.file, name)

    def converses(self) -> list[int]:
        return [STATED.index(OPPOSITE[relation]) for relation in STATED]

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        """Validate on whole patterns of hops, and on whole sentences, that training never sees."""
        examples, test = self.examples(data)
        patterns = sorted({tuple(e.symbols["hop"]) for e in examples if e.size > 2}, key=_lot)
        held_patterns = set(patterns[: len(patterns) // _PATTERNS_TO_ONE_HELD])
        share = _HELD_WORDINGS * (1 if held_patterns else 2)

        def is_held(example: Example) -> bool:
            wordings = (" ".join(sentence.words) for sentence in example.x.sentences)
            has_held_wording = any(_lot(wording) < share for wording in wordings)
            return has_held_wording or tuple(example.symbols["hop"]) in held_patterns

        held = list(map(is_held, examples))
        if all(held) or not any(held) or not test:
            return super().split_examples(data)
        train = [example for example, out in zip(examples, held, strict=True) if not out]
        return train, [example for example, out in zip(examples, held, strict=True) if out], test


def _lot(item: object) -> float:
    """Return a number from 0 to 1 that looks random, but depends on the item alone."""
    return zlib.crc32(str(item).encode()) % 1000 / 1000


class KinshipLinks(Kinship):
    rules = beside(__file__, "story.rules")
    epochs = 8
    curriculum: Sequence[int] = (2,)

    def network(self) -> nn.Module:
        return PairReader(self.encoding, self.converses(), 2)

    def make_learner(self, method: str, plr: float) -> Learner:
        return StoryLearner(self)


class KinshipWalks(Kinship, WalkTask):
    rules, literal_rules = beside(__file__, "tree.rules"), beside(__file__, "literal.rules")
    epochs = 2

    def answer_of(self, conclusion: Any, trait: Any) -> Any:
        return CALLED.get((conclusion, trait))


def kinship(
    method: str | None = None, input: str = "story", encoder: str | None = None, tune: bool = False
) -> Kinship:
    task: Kinship
    method = method or ("proofs" if input == "story" else Kinship.method)
    if input == "story" and not can_walk(Method.named(method)):
        advice = "for the story alone, use --method proofs"
        raise Error(f"`--method {method}` needs --input path; {advice}")
    if input == "story" and Method.named(method).ranks_proofs:
        task = KinshipLinks(method, encoder or ROBERTA, tune)
    else:
        task = KinshipWalks(method, encoder or BILSTM, tune)
    task.gives_path = input == "path"
    task.recorded_options = {**task.recorded_options, "input": input}
    return task
