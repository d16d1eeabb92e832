"""A task's network with one method: its loss on a batch, and what it predicts."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ... import Error, Proof
from ..._engine.plugin import UNKNOWN, QueryOptions, sort_key
from .._answers import Answers
from .._methods.exact import Exact
from .._methods.ngs import NGS
from .._methods.terms import Terms
from .._methods.ws_nesyl import WSNeSyL
from .._reasoner import Reasoner
from .task import Example, Task

METHODS = ("exact", "proofs", "ws-nesyl", "gsm", "ngs", "deepproblog", "end-to-end", "pretrained")
# The `pretrained` baseline sees the symbols of this many examples.
LABELLED_EXAMPLES = 50


class Reading(NamedTuple):
    """What `Learner.read` makes of some examples.

    Attributes:
        predictions: The answer to each example.
        chances: The probability of each example's own answer. The best epoch is chosen by it.
        symbols: The most probable classes by input, to compare with `Example.symbols`.
        inputs: The reasoner's arguments, from which the report shows what the network perceived.
            Without them it shows `symbols`.
    """

    predictions: list[Any]
    chances: list[float]
    symbols: dict[str, Tensor]
    inputs: Mapping[str, Any] = {}


class Learner(nn.Module):
    """Trains a task's network through its rules. To change how, see `Task.make_learner`.

    Attributes:
        network: What `Task.network` returned.
        reasoner: A `Reasoner` on the task's rules.
        warming_up: True during `Task.warm_up_passes`.
    """

    __module__ = "ruleengine.neural"

    def __init__(self, task: Task, method: str = "exact", plr: float = 0.0) -> None:
        super().__init__()
        self.task, self.method, self.plr, self.warming_up = task, method, plr, False
        self.network = task.network()
        self.reasoner = Reasoner(
            task.knowledge_base(), inference=task.inference, draws=task.draws, limits=task.limits
        )

    @cached_property
    def certainty(self) -> str:
        """What `predict` calls the number that `shown` returns; by default, as `query` would."""
        return QueryOptions(self.task.inference).quantity

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Return each example's loss, and whether it counts."""
        inputs = self.task.inputs(self.network, [example.x for example in examples])
        if self.method == "pretrained":
            return self._supervised(inputs, examples)
        if self.method in ("ngs", "deepproblog"):
            inputs = Learner.perceived(self, inputs)
        inputs, ys = self.labelled(inputs, [example.y for example in examples])
        answers = self.reasoner(**inputs)
        if self.method == "ws-nesyl":
            loss = WSNeSyL(self.plr, self.task.search)
            return self.losses(loss, answers, ys, start=self.first_world(inputs, ys))
        return self.losses(NGS() if self.method == "ngs" else Exact(self.plr), answers, ys)

    def losses(
        self, loss: Exact | NGS | WSNeSyL, answers: Answers, ys: list[Any], **options: Any
    ) -> tuple[Tensor, Tensor]:
        """Return what `forward` should, under one of the losses. `options` are those of its call.

        A label with no world gets no warning, since `train` counts those for each epoch.
        """
        return loss._terms(answers, ys, **options)

    def read(self, examples: Sequence[Example]) -> Reading:
        """Answer some validation or test examples."""
        inputs = self.task.inputs(self.network, [example.x for example in examples])
        symbols = {n: self._classes(n, inputs) for n in examples[0].symbols if n in inputs}
        labelled, ys = self.labelled(inputs := self.perceived(inputs), [e.y for e in examples])
        chances = self.reasoner(**labelled).log_prob(ys).exp().tolist()
        return Reading(self.predictions(inputs), chances, symbols, inputs)

    def shown(self, x: Any) -> tuple[Any, float, Proof]:
        """Return the answer to one sample, how sure it is, and its proof."""
        inputs = self.perceived(self.task.inputs(self.network, [x]))
        [answer] = self.predictions(inputs)
        if answer is None:
            raise Error("the rules derive no answer from this input")
        inputs, labels = self.labelled(inputs, [answer])
        answers = self.reasoner(**inputs)
        return answer, answers.log_prob(labels).exp().item(), answers.given(labels).explain(0)

    def learned_rules(self) -> str:
        """Return what `train` leaves as `learned.rules`, if anything."""
        return self.reasoner.learned_rules()

    def labelled(self, inputs: dict[str, Any], ys: list[Any]) -> tuple[dict[str, Any], list[Any]]:
        """Return the reasoner's arguments and labels for these answers; by default, as they are."""
        return inputs, ys

    def perceived(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments to predict with; by default, all but the `reasoned` inputs."""
        reasoned = self._inputs("reasoned", inputs)
        kept = {name: value for name, value in inputs.items() if name not in reasoned}
        lengths = {n: v for n, v in inputs.get("lengths", {}).items() if n not in reasoned}
        return kept | {"lengths": lengths}

    def predictions(self, inputs: dict[str, Any]) -> list[Any]:
        """Return the answer to each sample; by default the most probable."""
        return list(self.reasoner(**inputs).predict())

    @torch.no_grad()
    def first_world(self, inputs: dict[str, Any], ys: list[Any]) -> dict[str, Tensor] | None:
        """Return where back search starts: the perceived classes, with their best conclusions.

        An untrained decoder's own conclusions are wrong, and would make it reject a right reading.
        """
        if not self._inputs("reasoned", inputs):
            return None
        perceived = {name: self._classes(name, inputs) for name in self._inputs("neural", inputs)}
        return dict(self.reasoner(**inputs, observed=perceived).given(ys).mode())

    def _supervised(self, inputs: dict[str, Any], examples: Sequence[Example]) -> Terms:
        if not examples[0].symbols:
            raise Error("`--method pretrained` needs examples with `symbols`")
        parts = []
        for name in examples[0].symbols:
            logits = inputs[name]
            if self._is_boolean(name):
                logits = torch.stack([torch.zeros_like(logits), logits], -1)
            logits = logits.reshape(len(examples), -1, logits.shape[-1])
            targets = torch.full(logits.shape[:2], UNKNOWN)
            for row, example in zip(targets, examples, strict=True):
                row[: len(example.symbols[name])] = torch.as_tensor(example.symbols[name])
            targets = targets.to(logits.device)
            parts.append(nn.functional.cross_entropy(logits.mT, targets, reduction="none").sum(1))
        losses = torch.stack(parts).sum(0)
        return losses, torch.ones_like(losses, dtype=torch.bool)

    def _is_boolean(self, name: str) -> bool:
        return self.reasoner._kb._program.inputs[name].classes is None

    def _inputs(self, kind: str, inputs: dict[str, Any]) -> list[str]:
        declared = self.reasoner._kb._program.inputs
        return [name for name, i in declared.items() if i.kind == kind and name in inputs]

    def _classes(self, name: str, inputs: dict[str, Any]) -> Tensor:
        logits: Tensor = inputs[name]
        return (logits > 0).long() if self._is_boolean(name) else logits.argmax(-1)


def learner_for(task: Task, method: str, plr: float) -> Learner:
    own = task.make_learner(method, plr)
    if own is None and method == "gsm":
        raise Error("`--method gsm` reads text, so it applies to the tasks kinship and temporal")
    if method == "proofs" and getattr(own, "method", None) != method:
        raise Error("`--method proofs` applies to kinship with --input story")
    if not isinstance(own, Learner | None):
        raise Error(f"expected a Learner from `make_learner`, got {type(own).__name__}")
    return own or Learner(task, method, plr)


class DirectLearner(nn.Module):
    """The `end-to-end` baseline: the same encoder picks among the answers seen in training."""

    certainty = "probability"

    def __init__(self, task: Task, examples: Sequence[Example]) -> None:
        super().__init__()
        self.answers = sorted({example.y for example in examples} - {None}, key=sort_key)
        self.numbers = {answer: number for number, answer in enumerate(self.answers)}
        self.network = task.end_to_end_network(len(self.answers))

    def forward(self, examples: Sequence[Example]) -> Terms:
        logits = self.network([example.x for example in examples])
        losses = self._losses(logits, examples)
        return losses, losses < torch.inf

    def _losses(self, logits: Tensor, examples: Sequence[Example]) -> Tensor:
        targets = torch.tensor(
            [self.numbers.get(example.y, UNKNOWN) for example in examples], device=logits.device
        )
        losses = nn.functional.cross_entropy(logits, targets, reduction="none")
        return losses.masked_fill(targets == UNKNOWN, torch.inf)

    def read(self, examples: Sequence[Example]) -> Reading:
        logits = self.network([example.x for example in examples])
        predictions = [self.answers[number] for number in logits.argmax(1).tolist()]
        return Reading(predictions, (-self._losses(logits, examples)).exp().tolist(), {})
