"""What the tasks that read text share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ... import Error
from .._training.task import Example, Task
from ..networks._brackets import read_marked
from ..networks._decoders import Classifier
from ..networks._encoder import BILSTM, Encoding, encoders_in
from ..networks._pretrained import Tuned
from ..networks._text import Text

ROBERTA = "FacebookAI/roberta-base"
# Texts of a like length are batched together, from a pool of this many batches.
_POOL = 8
_TUNING_RATE = 5e-5


class TextTask(Task, ABC):
    gives_path, hides_names = True, False

    def __init__(self, method: str, encoder: str, tune: bool) -> None:
        if method == "pretrained":
            raise Error("`--method pretrained` applies to the tasks that read images")
        if encoder.lower() == BILSTM:
            encoder = BILSTM
            if tune:
                raise Error("--tune trains a Hugging Face model; name one with --encoder")
        elif Path(encoder).is_dir():
            encoder = str(Path(encoder).resolve())
        self.method, self.encoding = method, Encoding(encoder, tune)
        self.recorded_options = {"encoder": encoder}

    def prepare_network(self, network: nn.Module, splits: Sequence[Sequence[Example]]) -> None:
        train, *others = ([example.x for example in split] for split in splits)
        for encoder in encoders_in(network):
            encoder.prepare(train, [text for split in others for text in split])

    def learning_rates(self, learner: nn.Module) -> Mapping[nn.Module, float]:
        return {module: _TUNING_RATE for module in learner.modules() if isinstance(module, Tuned)}

    def end_to_end_network(self, answers: int) -> nn.Module:
        return Classifier(replace(self.encoding, roles=True), answers)

    @abstractmethod
    def converses(self) -> list[int]:
        """Return the class that each hop becomes when its two ends change places."""

    def read(self, arguments: Sequence[str]) -> Text:
        return self.read_query(arguments, [])

    def read_query(self, arguments: Sequence[str], query: Sequence[str]) -> Text:
        if self.gives_path and len(query) < 3:
            raise Error("this run follows a given chain; name 3 or more in order: --query A B C")
        if not self.gives_path and len(query) != 2:
            raise Error("expected two names: --query A B asks what B is to A")
        return read_marked(" ".join(arguments), query, hide_names=self.hides_names)

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """The `curriculum` counts hops on a given path, or else the entities after the first."""

        def up_to(most: int) -> list[Example]:
            return [e for e in train if len(e.x.path or e.x.names) - 1 <= most]

        return [(up_to(most), self.batch_size) for most in self.curriculum]

    def batch_examples(self, shuffled: list[Example], size: int) -> list[Sequence[Example]]:
        batches: list[Sequence[Example]] = []
        for pool in super().batch_examples(shuffled, _POOL * size):
            batches += super().batch_examples(sorted(pool, key=lambda e: len(e.x)), size)
        return batches


def beside(file: str, name: str) -> str:
    return str(Path(file).with_name(name))


def values_of(kb: Any, query: str) -> list[list[str]]:
    """Return the arguments of each fact that answers a query."""
    return [atom.partition("(")[2][:-1].split(",") for atom in kb.query(query)]
