"""A task's network with one method: its loss on a batch, and what it predicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ... import Error, Proof
from ..._plugin.programs import Input
from ..._plugin.questions import QueryOptions
from .._answers import Answers
from .._methods.decoder import Decoder
from .._methods.exact import Exact
from .._methods.gsm import GSM
from .._methods.ngs import NGS
from .._methods.ws_nesyl import WSNeSyL
from ..networks._reasoning import ReasoningDecoder, without
from .devices import moved
from .refusals import check_grounded, check_plr
from .symbols import best_classes, supervised
from .task import Example, Task

_PAPERS = ("ws-nesyl", "gsm")
_WARM_UP_PASSES = 2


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
        warming_up: True during the `warm_up_passes`.
    """

    __module__ = "ruleengine.neural"

    def __init__(self, task: Task, method: str = "exact", plr: float = 0.0) -> None:
        super().__init__()
        self.task, self.method, self.plr, self.warming_up = task, method, plr, False
        self.network = task.network()
        self.reasoner = task.make_reasoner()
        self._reasoning: nn.Module | None = None

    @cached_property
    def certainty(self) -> str:
        """What `predict` calls the number that `shown` returns; by default, as `query` would."""
        return QueryOptions(self.task.inference).quantity

    @torch.no_grad()
    def before_training(self, train: Sequence[Example]) -> None:
        """Refuse a method that cannot apply, and add a `ReasoningDecoder` where one is needed.

        PLR and a `literal` task get one if the network leaves out a `reasoned` input. A subclass
        with its own `forward` gets neither the checks nor the decoder.
        """
        if self._has_own_step:
            return
        check_plr(self.reasoner._kb, self.plr)
        if not (self.plr or self.method in (*_PAPERS, "ngs")):
            return
        longest = max(train, key=lambda example: example.size)
        was_training = self.training
        inputs = self.task.inputs(self.eval().network, [moved(longest.x, self._device)])
        self.train(was_training)
        inputs, _ = self.labelled(inputs, [longest.y])
        check_grounded(self.reasoner(**inputs), "--plr" if self.plr else f"--method {self.method}")
        is_lacking = any(inputs.get(name) is None for name in self._declared("reasoned"))
        if is_lacking and (self.plr or self.task.literal):
            self._add_reasoning()

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Return the task's passes before the first epoch, or none if it is `literal`.

        If it has none, `ws-nesyl` and `gsm` take two over the shortest quarter of the examples.
        """
        if self.task.literal:
            return []
        passes = self.task.warm_up_passes(train)
        if passes or self.method not in _PAPERS or self._has_own_step:
            return passes
        most = sorted(example.size for example in train)[len(train) // 4]
        short = [example for example in train if example.size <= most]
        return [(short, self.task.batch_size)] * _WARM_UP_PASSES if len(short) < len(train) else []

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Return each example's loss, and whether it counts."""
        task = self.task
        inputs = task.inputs(self.network, [example.x for example in examples])
        if self.method == "pretrained":
            return supervised(self.reasoner._kb._program.inputs, inputs, examples)
        if self.method in ("ngs", "deepproblog"):
            inputs = Learner.perceived(self, inputs)
        inputs, ys = self.labelled(inputs, [example.y for example in examples])
        if self.method == "ws-nesyl":
            return self._ws_nesyl(inputs, ys)
        answers, decoder = self._concluded(inputs)
        if self.method == "gsm":
            return self.losses(GSM(any_length=not task.literal), answers, ys, decoder=decoder)
        return self.losses(NGS() if self.method == "ngs" else Exact(self.plr), answers, ys)

    def _ws_nesyl(self, inputs: dict[str, Any], ys: list[Any]) -> tuple[Tensor, Tensor]:
        search = self.task.search
        if self.task.literal:
            search, start = replace(search, proposal="rules"), None
        elif self._reasoning:
            # With a say in the search, the decoder would favour the readings that it has met.
            start = search(self.reasoner(**inputs), ys, decoder=_as_decoder(inputs))
            search = replace(search, shortcut=True)
        else:
            start = self.first_world(inputs, ys)
        answers, decoder = self._concluded(inputs)
        return self.losses(WSNeSyL(self.plr, search), answers, ys, start=start, decoder=decoder)

    def _concluded(self, inputs: dict[str, Any]) -> tuple[Answers, Decoder | None]:
        if self._reasoning:
            inputs = self._reasoning(self.reasoner, inputs)
        return self.reasoner(**inputs), _as_decoder(inputs)

    def losses(
        self, loss: Exact | GSM | NGS | WSNeSyL, answers: Answers, ys: list[Any], **options: Any
    ) -> tuple[Tensor, Tensor]:
        """Return what `forward` should: the `terms` of one of the losses, with their `options`."""
        return loss.terms(answers, ys, **options)

    def read(self, examples: Sequence[Example]) -> Reading:
        """Answer some validation or test examples."""
        inputs = self.task.inputs(self.network, [example.x for example in examples])
        declared = self.reasoner._kb._program.inputs
        symbols = best_classes({n: declared[n] for n in examples[0].symbols if n in inputs}, inputs)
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
        proof = answers.given(labels).explain(0, note=self.task.note(x))
        return answer, answers.log_prob(labels).exp().item(), proof

    def learned_rules(self) -> str:
        """Return what `train` leaves as `learned.rules`, if anything."""
        return self.reasoner.learned_rules()

    def labelled(self, inputs: dict[str, Any], ys: list[Any]) -> tuple[dict[str, Any], list[Any]]:
        """Return the reasoner's arguments and labels for these answers; by default, as they are."""
        return inputs, ys

    def perceived(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments to predict with; by default, all but the `reasoned` inputs."""
        return {"lengths": {}} | without(inputs, self._declared("reasoned"))

    def predictions(self, inputs: dict[str, Any]) -> list[Any]:
        """Return the answer to each sample; by default the most probable."""
        return list(self.reasoner(**inputs).predict())

    def first_world(self, inputs: dict[str, Any], ys: list[Any]) -> dict[str, Tensor] | None:
        """Return where back search starts: the perceived classes, to which it adds conclusions.

        An untrained decoder's own conclusions are wrong, and would make it reject a right reading.
        """
        if inputs.keys().isdisjoint(self._declared("reasoned")):
            return None
        return best_classes(self._declared("neural"), inputs)

    @property
    def _has_own_step(self) -> bool:
        return type(self).forward is not Learner.forward

    @property
    def _device(self) -> torch.device:
        return self.reasoner._anchor.device

    def _declared(self, kind: str) -> dict[str, Input]:
        inputs = self.reasoner._kb._program.inputs
        return {name: each for name, each in inputs.items() if each.kind == kind}

    def _add_reasoning(self) -> None:
        self._reasoning = ReasoningDecoder(self.reasoner._kb).to(self.reasoner._anchor)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """The weights tell whether their run has a reasoning decoder."""
        if not any(key.startswith(f"{prefix}_reasoning.") for key in state):
            self._reasoning = None
        elif self._reasoning is None:
            self._add_reasoning()
        super()._load_from_state_dict(state, prefix, *rest)


def _as_decoder(inputs: object) -> Decoder | None:
    return inputs if isinstance(inputs, Decoder) else None
