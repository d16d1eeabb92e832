"""What a task gives the trainer: rules, examples and a network."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from ... import Error, KnowledgeBase, Limits, load
from .._methods.back_search import BackSearch
from .._methods.decoder import Decoder
from .._reasoner import Reasoner
from ..networks._finder import NameFinder
from .devices import moved
from .joint import ByOutput

_BATCHES_IN_A_POOL = 8


@dataclass(frozen=True)
class Example:
    """One sample with its final answer.

    Attributes:
        x: What the network reads.
        y: The answer or, with several outputs, a dict of those that are known.
        size: The sample's length. It orders the curriculum, and accuracy is reported by it.
        symbols: The true class indices by input, if known. They serve reports and the `pretrained`
            baseline, and no other training.
        part: A name for the part of the data that it is from. Accuracy is also reported by it.
        name: What reports call it, such as `line 12`; by default its place among the `examples`.
    """

    __module__ = "ruleengine.neural"

    x: Any
    y: Any
    size: int = 0
    symbols: Mapping[str, Sequence[int]] = field(default_factory=dict)
    part: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        if type(self.y) is dict:
            object.__setattr__(self, "y", ByOutput(self.y) or None)


class Task:
    """A problem for `ruleengine train module:name`: subclass it, and name the subclass.

    Attributes:
        rules: A path, a bundled name or a loaded knowledge base.
        method: The default `--method`. Before any hook is called, it becomes the one that is used.
            A constructor with a parameter of that name is given it too.
        inference: As for a `Reasoner`, and so is `draws`. The command line may replace both.
        takes_inference: False refuses `--inference` and `--draws`, if the learner has its own.
        draws: The number of worlds for `"sample"` and `"auto"`.
        limits: As for a `Reasoner`. The `--max-` options replace them.
        epochs: The default number of passes.
        batch_size: Examples in a step.
        learning_rate: The peak of the one-cycle schedule, for AdamW.
        curriculum: Before the first epoch, one pass over the examples up to each of these sizes.
        search: The sampler for `--method ws-nesyl`.
        literal: Follow the papers of `ws-nesyl` and `gsm` to the letter, as `--literal` does.
        validation_share: The share of the training examples that `split_examples` holds out.
        recorded_options: The task's arguments to store in the checkpoint, so that a run keeps the
            defaults that it was trained with.
        stored: Plain data to keep in the checkpoint. A run resumes only with the same.
        counts: Facts about the data for the report, such as how many rows had no label.
        shared_networks: Groups of inputs that one network reads, so that it misreads them alike.
        shared_sources: Groups of inputs that are read from the same data, and so could trade
            places. By default any could.
        name_finder: If it has one, `--names` replaces it before `examples` is called. The run keeps
            it, and `predict` then puts the names of a text in brackets.
    """

    __module__ = "ruleengine.neural"

    rules: str | os.PathLike[str] | KnowledgeBase
    method: str = "exact"
    inference: str = "exact"
    takes_inference: bool = True
    draws: int = 1024
    limits: Limits = Limits()
    epochs: int = 10
    batch_size: int = 32
    learning_rate: float = 3e-3
    curriculum: Sequence[int] = ()
    search: BackSearch = BackSearch()
    literal: bool = False
    validation_share: float = 0.05
    recorded_options: Mapping[str, Any] = {}
    stored: Mapping[str, Any] = {}
    counts: Mapping[str, int] = {}
    shared_networks: Sequence[Sequence[str]] = ()
    shared_sources: Sequence[Sequence[str]] | None = None
    name_finder: NameFinder | None = None
    _checks_logits = True

    def knowledge_base(self) -> KnowledgeBase:
        """Return `rules`, loaded."""
        return self.rules if isinstance(self.rules, KnowledgeBase) else load(self.rules)

    def make_reasoner(self) -> Reasoner:
        """Return the learner's `Reasoner`: a new one, with `inference`, `draws` and `limits`."""
        return Reasoner(
            self.knowledge_base(),
            inference=self.inference,
            draws=self.draws,
            limits=self.limits,
            check_logits=self._checks_logits,
        )

    def examples(self, data: Path | None) -> tuple[Sequence[Example], Sequence[Example]]:
        """Return the training and the test examples. `data` is what `--data` named."""
        raise Error(f"{type(self).__name__} must define `examples`")

    def network(self) -> nn.Module:
        """Return a new network, such as an `Adapter`."""
        raise Error(f"{type(self).__name__} must define `network`")

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        """Return the `Reasoner`'s arguments for a batch; by default `network(stacked xs)`.

        Tensors of different lengths are padded with zeros, and their `lengths` are passed on. If
        each `x` is a dict, the lengths go to the inputs with the same names. With `--device`, the
        tensors in each `x` are already there. If the result is also a `Decoder`, as that of a
        `PerceptionDecoder` is, `ws-nesyl` and `gsm` search under it.
        """
        device = next((parameter.device for parameter in network.parameters()), None)
        stacked, lengths = _stacked(xs)
        arguments: dict[str, Any] = network(moved(stacked, device))
        if lengths and isinstance(arguments, Decoder):
            raise Error("a decoder must be given the samples' `lengths`; define `inputs`")
        if isinstance(lengths, list) and isinstance(arguments, Mapping):
            lengths = dict.fromkeys(arguments, lengths)
        return {**arguments, "lengths": lengths} if lengths else arguments

    def read(self, arguments: Sequence[str]) -> Any:
        """Return the `x` that `ruleengine predict` was given, from its words after the run."""
        raise Error(f"{type(self).__name__} must define `read` for `predict`")

    def note(self, x: Any) -> Callable[[str, int], str] | None:
        """Return the `note` of `Posterior.explain` for the proof of a sample, if it has one."""
        return None

    def show(self, example: Example, name: str | None = None, position: int = 0) -> Any:
        """Return what the report shows of an example, or with `name` of one index of that input.

        That is a text, a picture (from Pillow, or a tensor), or a list or dict of those. `position`
        counts the indices row by row. By default it is None, and the report shows `x`, or its row
        for that index.
        """
        return None

    def split_examples(self, data: Path | None) -> tuple[Sequence[Example], ...]:
        """Return training, validation and test examples. The split is the same for every seed."""
        train, test = self.examples(data)
        if len(train) < 2 or not len(test):
            got = f"got {len(train)} and {len(test)}"
            raise Error(f"expected 2 training examples and 1 for testing at least, {got}")
        order = torch.randperm(len(train), generator=torch.Generator().manual_seed(0)).tolist()
        held = max(1, round(len(train) * self.validation_share))
        named = [replace(train[i], name=train[i].name or f"example {i}") for i in order]
        return named[held:], named[:held], test

    def other_tests(self, data: Path | None) -> Mapping[str, Sequence[Example]]:
        """Return further sets of test examples by name, each to be scored on its own."""
        return {}

    def prepare_network(self, network: nn.Module, splits: Sequence[Sequence[Example]]) -> None:
        """Fit what a new network takes from the three splits, such as a vocabulary."""

    def batch_examples(self, shuffled: list[Example], size: int) -> list[Sequence[Example]]:
        """Cut one pass's examples into batches; by default in order, or by `padded_length`."""
        pools = _cut(shuffled, _BATCHES_IN_A_POOL * size)
        by_length = (sorted(pool, key=lambda each: self.padded_length(each.x)) for pool in pools)
        return [batch for pool in by_length for batch in _cut(pool, size)]

    def padded_length(self, x: Any) -> int:
        """Return a sample's length, if padding costs time. Like lengths then share a batch."""
        return 0

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Return `(examples, batch size)` for each warm-up pass; by default the `curriculum`."""
        return [([e for e in train if e.size <= most], self.batch_size) for most in self.curriculum]

    def make_learner(self, method: str, plr: float) -> nn.Module | None:
        """Return the task's own `Learner` for a `--method`, or None for the usual one."""
        return None

    def learning_rates(self, learner: nn.Module) -> Mapping[nn.Module, float]:
        """Return `{module: peak rate}` for the learner's parts that do not take `learning_rate`."""
        return {}

    def read_query(self, arguments: Sequence[str], query: Sequence[str]) -> Any:
        """As `read`, when `ruleengine predict` was also given `--query`."""
        raise Error("--query applies to the tasks that read text")

    def end_to_end_network(self, answers: int) -> nn.Module:
        """Return the `end-to-end` baseline, from a list of `x` to logits `[batch, answers]`."""
        raise Error("this task has no `end-to-end` network")


def _cut(examples: Sequence[Example], size: int) -> list[Sequence[Example]]:
    return [examples[low : low + size] for low in range(0, len(examples), size)]


def _stacked(xs: Sequence[Any]) -> tuple[Any, Any]:
    """Return a batch, and the samples' lengths if they differ."""
    if isinstance(xs[0], Mapping):
        parts = {name: _stacked([x[name] for x in xs]) for name in xs[0]}
        lengths = {name: own for name, (_, own) in parts.items() if own}
        return {name: stacked for name, (stacked, _) in parts.items()}, lengths
    if not getattr(xs[0], "ndim", 0):
        return default_collate(list(xs)), None
    tensors = [torch.as_tensor(x) for x in xs]
    if any(x.shape[1:] != tensors[0].shape[1:] for x in tensors):
        shapes = sorted({tuple(x.shape) for x in tensors})[:2]
        raise Error(f"expected samples that differ in length alone, got {shapes}; define `inputs`")
    sizes = list(map(len, tensors))
    return pad_sequence(tensors, batch_first=True), sizes if len(set(sizes)) > 1 else None
