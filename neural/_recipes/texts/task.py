"""A task that asks how two entities of a text are related, and its end-to-end baseline."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ruleengine import Error
from ruleengine.neural import Example, Method, Task
from ruleengine.neural.networks import Encoder, Encoding, Text, read_marked

BILSTM, ROBERTA = "bilstm", "FacebookAI/roberta-base"


class TextTask(Task, ABC):
    """Its rules may have an input, named by `trait`, for a class of the second entity."""

    gives_path, hides_names = True, False
    takes_inference = False
    trait: str | None = None

    def __init__(self, method: str, encoder: str, tune: bool) -> None:
        if Method.named(method).is_told_symbols:
            raise Error(f"`--method {method}` applies to the tasks that read images")
        encoder = encoder_named(encoder, tune)
        self.method, self.encoding = method, Encoding(encoder, tune)
        self.recorded_options = {"encoder": encoder}

    @abstractmethod
    def converses(self) -> list[int]:
        """Return the class that each hop becomes when its two ends change places."""

    def prepare_network(self, network: nn.Module, splits: Sequence[Sequence[Example]]) -> None:
        train, *others = ([example.x for example in split] for split in splits)
        _encoder_of(network).prepare(train, [text for split in others for text in split])

    def learning_rates(self, learner: nn.Module) -> Mapping[nn.Module, float]:
        return _encoder_of(learner).learning_rates()

    def end_to_end_network(self, answers: int) -> nn.Module:
        return Classifier(replace(self.encoding, roles=True), answers)

    def read(self, arguments: Sequence[str]) -> Text:
        return self.read_query(arguments, [])

    def read_query(self, arguments: Sequence[str], query: Sequence[str]) -> Text:
        if self.gives_path and len(query) < 3:
            raise Error("this run follows a given chain; name 3 or more in order: --query A B C")
        if not self.gives_path and len(query) != 2:
            raise Error("expected two names: --query A B asks what B is to A")
        return read_marked(" ".join(arguments), query, hide_names=self.hides_names)

    def show(self, example: Example, name: str | None = None, position: int = 0) -> Any:
        text: Text = example.x
        if name is None:
            return [text.quote(0, len(text.sentences)), f"{text.names[0]} to {text.names[1]}"]
        if name == self.trait:
            return text.names[1]
        ends = labelled_path(example)[position : position + 2] if name != "whole" else (0, 1)
        return text.quote_about(*ends) if len(ends) == 2 else ""

    def padded_length(self, x: Text) -> int:
        return len(x)


class Classifier(nn.Module):
    """Picks the answer from the two entities asked about and a summary of the text."""

    def __init__(self, encoding: Encoding, answers: int) -> None:
        super().__init__()
        self.encoder = Encoder(encoding)
        self.decide = perceptron(3 * Encoder.width, Encoder.width, answers)

    def forward(self, texts: Sequence[Text]) -> Tensor:
        encoded = self.encoder(texts)
        summary = encoded.states.masked_fill(encoded.sentence[..., None] < 0, -math.inf).amax(1)
        asked = encoded.of_entity(torch.tensor([[0, 1]], device=summary.device))
        logits: Tensor = self.decide(torch.cat([asked.flatten(1), summary], 1))
        return logits


def encoder_named(encoder: str, tune: bool) -> str:
    """Return the name that a run keeps, which holds in any working directory."""
    if encoder.lower() != BILSTM:
        return str(Path(encoder).resolve()) if Path(encoder).is_dir() else encoder
    if tune:
        raise Error("--tune trains a Hugging Face model; name one with --encoder")
    return BILSTM


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def most_hops(text: Text) -> int:
    return len(text.path or text.names) - 1


def labelled_path(example: Example) -> Sequence[int]:
    """Return the entities along the chain. Unless the text has them, they serve reports alone."""
    return example.x.path or example.symbols.get("people", ())


def padded(rows: Sequence[Sequence[Any]], device: torch.device) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    return nn.utils.rnn.pad_sequence(tensors, batch_first=True).to(device)


def _encoder_of(network: nn.Module) -> Encoder:
    return next(module for module in network.modules() if isinstance(module, Encoder))
