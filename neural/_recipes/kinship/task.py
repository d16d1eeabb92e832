"""The task `kinship`: how two people of a CLUTRR story are related."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from torch import nn

from .... import Error, load
from ..._training.task import Example
from ...networks._encoder import BILSTM
from ...networks._pairs import PairReader
from ..chains import ChainTask
from ..reading import ROBERTA, TextTask, beside, values_of
from ..trees import PAPERS, TreeTask
from .clutrr import Row, load_clutrr
from .learned_story import LearnedStoryLearner
from .story import StoryLearner

_HELD_WORDINGS, _PATTERNS_TO_ONE_HELD = 0.015, 12
# The logits of a table of compositions must move much further than a network's weights.
_TABLE_RATE = 0.05


@cache
def _stated() -> list[str]:
    return list(map(str, load(beside(__file__, "kinship_story.rules")).classes("link")[:-1]))


@cache
def _gender_free() -> dict[str, str]:
    facts = values_of(load(beside(__file__, "kinship_names.rules")), "called(R, G, Name)")
    return {name: relation for relation, _, name in facts}


class Kinship(TextTask):
    hides_names = True

    def examples(self, data: Path | None) -> tuple[Sequence[Example], Sequence[Example]]:
        train, test = load_clutrr(data, list(_gender_free()), self.gives_path)
        return list(map(self._example, train)), list(map(self._example, test))

    def _example(self, row: Row) -> Example:
        if self.gives_path and len(row.path) < 3:
            raise Error(
                f"{row.file}: --input path needs chains of 2 hops or more, in the columns "
                "story_edges, edge_types and genders"
            )
        relations = [_gender_free()[hop] for hop in row.hops]
        hops = [_stated().index(r) for r in relations] if set(relations) <= {*_stated()} else []
        symbols = {"hop": hops, "link": hops, "people": row.path}
        text = replace(row.text, path=row.path) if self.gives_path else row.text
        return Example(text, row.answer, len(row.hops), symbols, part=row.file)

    def converses(self) -> list[int]:
        opposite = dict(values_of(load(beside(__file__, "kinship_story.rules")), "opposite(R, S)"))
        return [_stated().index(opposite[relation]) for relation in _stated()]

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


class Story(Kinship):
    rules = beside(__file__, "kinship_story.rules")
    epochs = 8
    curriculum: Sequence[int] = (2,)
    learner = StoryLearner

    def network(self) -> nn.Module:
        return PairReader(self.encoding, self.converses(), 2)

    def make_learner(self, method: str, plr: float) -> Any:
        if plr:
            raise Error("--plr needs a reasoning decoder: add --input path, or --method ws-nesyl")
        return self.learner(self)


class LearnedStory(Story):
    epochs, curriculum = 3, (2, 2, 2)
    learner = LearnedStoryLearner

    def learning_rates(self, learner: nn.Module) -> Mapping[nn.Module, float]:
        return {**super().learning_rates(learner), learner.get_submodule("near"): _TABLE_RATE}


class KinshipChain(Kinship, ChainTask):
    rules = beside(__file__, "kinship_chain.rules")
    trait = "gender"
    epochs, learning_rate = 4, 5e-3
    curriculum: Sequence[int] = (2, 3)


class KinshipTree(Kinship, TreeTask):
    rules = beside(__file__, "kinship_tree.rules")
    trait = "gender"
    epochs = 2


def kinship(
    method: str,
    input: str = "story",
    encoder: str | None = None,
    tune: bool = False,
    rules: str = "given",
) -> Kinship:
    task: Kinship
    if (method, input) == ("exact", "story"):
        raise Error("`--method exact` needs --input path; for the story alone, use --method proofs")
    if (method, input) == ("proofs", "story"):
        task = (LearnedStory if rules == "learned" else Story)(method, encoder or ROBERTA, tune)
    elif method in PAPERS:
        task = KinshipTree(method, encoder or BILSTM, tune)
    else:
        task = KinshipChain(method, encoder or BILSTM, tune)
    task.gives_path = input == "path"
    if rules == "learned" and not isinstance(task, Story):
        raise Error("--rules learned applies to --method proofs with --input story")
    task.recorded_options = {**task.recorded_options, "input": input}
    return task
