"""A task's network with one method: its loss on a batch, and what it predicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ... import DeclaredInput, Error, Proof, RulesError
from .._answers import Answers
from .._methods.back_search import BackSearch
from .._methods.decoder import Decoder
from ..networks._reasoning import ReasoningDecoder, without
from . import baselines
from .concepts import answer_order, best_classes
from .devices import moved
from .joint import part_of, rows_of
from .methods import Loss, Method
from .task import Example, Task

_WARM_UP_PASSES = 2


class Reading(NamedTuple):
    """What `Learner.read` makes of some examples.

    Attributes:
        predictions: The answer to each example.
        chances: The probability of each example's own answer. The best epoch is chosen by it.
        symbols: The most probable classes by input, to compare with `Example.symbols`.
        inputs: The reasoner's arguments, from which the report shows what the network perceived.
            Without them it shows `symbols`.
        certainties: The probability of each prediction. The report shows the surest errors.
        by_output: With several outputs, the same for each alone.
    """

    predictions: list[Any]
    chances: list[float]
    symbols: dict[str, Tensor]
    inputs: Mapping[str, Any] = {}
    certainties: Sequence[float] = ()
    by_output: Mapping[str, "Reading"] = {}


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
        return self.reasoner.quantity

    @torch.no_grad()
    def before_training(self, train: Sequence[Example]) -> None:
        """Refuse a method that cannot apply, and add a `ReasoningDecoder` where one is needed.

        PLR and a `literal` task get one if the network leaves out a `reasoned` input. A subclass
        with its own `forward` gets neither the checks nor the decoder.
        """
        if self._has_own("forward"):
            return
        method = Method.named(self.method)
        if not (self.plr or method.searches_back or method.repairs):
            return
        if self.plr and not self._of_kind("reasoned"):
            raise Error(
                f"--plr compares each conclusion with its premises, but {self.reasoner.kb.name} "
                "has no `reasoned` input; leave --plr out, or declare a derived predicate as one, "
                "such as `reasoned step(int) -> kin.`"
            )
        [longest] = on_device([max(train, key=lambda example: example.size)], self)
        was_training = self.training
        inputs, _ = self.labelled(self.task.inputs(self.eval().network, [longest.x]), [longest.y])
        self.train(was_training)
        answers = self.reasoner(**inputs)
        try:
            answers.require_grounded()
        except RulesError as error:
            option = "--plr" if self.plr else f"--method {self.method}"
            advice = (
                "raise the limit, or use --method exact with no --plr, which samples without it"
            )
            raise Error(f"{option} needs the whole ground program; {advice}\n{error}") from None
        is_lacking = any(inputs.get(name) is None for name in self._of_kind("reasoned"))
        if is_lacking and (self.plr or self.task.literal):
            self._add_reasoning()

    def warm_up_passes(self, train: Sequence[Example]) -> list[tuple[Sequence[Example], int]]:
        """Return the task's passes before the first epoch, or none if it is `literal`.

        If it has none, `ws-nesyl` and `gsm` take two over the shortest quarter of the examples.
        """
        if self.task.literal:
            return []
        passes = self.task.warm_up_passes(train)
        if passes or self._has_own("forward") or not Method.named(self.method).searches_back:
            return passes
        most = sorted(example.size for example in train)[len(train) // 4]
        short = [example for example in train if example.size <= most]
        return [(short, self.task.batch_size)] * _WARM_UP_PASSES if len(short) < len(train) else []

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Return each example's loss, and whether it counts."""
        method, search = Method.named(self.method), self.task.search
        inputs = self.task.inputs(self.network, [example.x for example in examples])
        if method.is_told_symbols:
            return baselines.on_symbols(self._inputs, inputs, examples)
        if not method.scores_conclusions:
            inputs = Learner.perceived(self, inputs)
        inputs, ys = self.labelled(inputs, self._labels(examples))
        options: dict[str, Any] = {}
        if method.searches_back and not method.is_generative:
            search, options["start"] = self._search_and_start(inputs, ys)
        if self._reasoning:
            inputs = self._reasoning(self.reasoner, inputs)
        if method.searches_back:
            options["decoder"] = _as_decoder(inputs)
        loss = method._loss(self.plr, search, self.task.literal)
        return self.losses(loss, self.reasoner(**inputs), ys, **options)

    def _search_and_start(self, inputs: dict[str, Any], ys: list[Any]) -> tuple[BackSearch, Any]:
        search = self.task.search
        if self.task.literal:
            return replace(search, proposal="rules"), None
        if not self._reasoning:
            return search, self.first_world(inputs, ys)
        # With a say in the search, the decoder would favour the readings that it has met.
        start = search(self.reasoner(**inputs), ys, decoder=_as_decoder(inputs))
        return replace(search, shortcut=True), start

    def losses(
        self, loss: Loss, answers: Answers, ys: list[Any], **options: Any
    ) -> tuple[Tensor, Tensor]:
        """Return what `forward` should: the `terms` of one of the losses, with their `options`."""
        return loss.terms(answers, ys, **options)

    def read(self, examples: Sequence[Example]) -> Reading:
        """Answer some validation or test examples."""
        inputs = self.task.inputs(self.network, [example.x for example in examples])
        known = {name for example in examples for name in example.symbols}
        symbols = best_classes({n: each for n, each in self._inputs.items() if n in known}, inputs)
        inputs = self.perceived(inputs)
        labelled, ys = self.labelled(inputs, self._labels(examples))
        answers = self.reasoner(**labelled)
        chances = answers.log_prob(ys).exp().tolist()
        if self._has_own("predictions") or self._has_own("labelled"):
            return Reading(self.predictions(inputs), chances, symbols, inputs)
        predictions = self._predicted(answers)
        if len(predictions) < len(examples):  # with no input, all samples share one answer
            predictions *= len(examples)
        certainties = answers.log_prob(predictions).exp().tolist()
        by_output = {
            name: _of_output(answers[name], name, ys, predictions) for name in self._several
        }
        return Reading(predictions, chances, symbols, inputs, certainties, by_output)

    def shown(self, x: Any) -> tuple[Any, float, Proof]:
        """Return the answer to one sample, how sure it is, and its proof."""
        inputs = self.perceived(self.task.inputs(self.network, [x]))
        [answer] = self.predictions(inputs)
        if answer is None:
            raise Error("the rules derive no answer from this input")
        inputs, labels = self.labelled(inputs, [answer])
        answers = self.reasoner(**inputs)
        proof = self._proof(answers, labels, self.task.note(x))
        return answer, answers.log_prob(labels).exp().item(), proof

    def _proof(self, answers: Answers, labels: list[Any], note: Any) -> Proof:
        """The most probable answers of several outputs may have no world in common."""
        posterior = answers.given(labels)
        if not self._several or posterior.feasible.all():
            return posterior.explain(0, note=note)
        proofs = [answers[name].given([y]).explain(0, note=note) for name, y in labels[0].items()]
        return Proof("outputs", None, None, proofs, _note="each in a world of its own")

    def learned_rules(self) -> str:
        """Return what `train` leaves as `learned.rules`, if anything."""
        return self.reasoner.learned_rules()

    def labelled(self, inputs: dict[str, Any], ys: list[Any]) -> tuple[dict[str, Any], list[Any]]:
        """Return the reasoner's arguments and labels for these answers; by default, as they are."""
        return inputs, ys

    def perceived(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments to predict with; by default, all but the `reasoned` inputs."""
        return {"lengths": {}} | without(inputs, self._of_kind("reasoned"))

    def predictions(self, inputs: dict[str, Any]) -> list[Any]:
        """Return the answer to each sample; by default the most probable."""
        return self._predicted(self.reasoner(**inputs))

    def first_world(self, inputs: dict[str, Any], ys: list[Any]) -> dict[str, Tensor] | None:
        """Return where back search starts: the perceived classes, to which it adds conclusions.

        An untrained decoder's own conclusions are wrong, and would make it reject a right reading.
        """
        if inputs.keys().isdisjoint(self._of_kind("reasoned")):
            return None
        return best_classes(self._of_kind("neural"), inputs)

    @property
    def _inputs(self) -> dict[str, DeclaredInput]:
        return self.reasoner.kb.inputs

    @property
    def _device(self) -> torch.device:
        return self.reasoner.device

    def _labels(self, examples: Sequence[Example]) -> list[Any]:
        return [example.y for example in examples]

    @cached_property
    def _several(self) -> tuple[str, ...]:
        """The names of the outputs, if there is more than one."""
        return self.reasoner.outputs if len(self.reasoner.outputs) > 1 else ()

    def _predicted(self, answers: Answers) -> list[Any]:
        if not self._several:
            return self._most_probable(answers, None)
        return rows_of({name: self._most_probable(answers[name], name) for name in self._several})

    def _most_probable(self, answers: Answers, output: str | None) -> list[Any]:
        return list(answers.predict())

    def _has_own(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Learner, hook)

    def _of_kind(self, kind: str) -> dict[str, DeclaredInput]:
        return {name: each for name, each in self._inputs.items() if each.kind == kind}

    def _add_reasoning(self) -> None:
        self._reasoning = ReasoningDecoder(self.reasoner.kb).to(self._device)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """The weights tell whether their run has a reasoning decoder."""
        if not any(key.startswith(f"{prefix}_reasoning.") for key in state):
            self._reasoning = None
        elif self._reasoning is None:
            self._add_reasoning()
        super()._load_from_state_dict(state, prefix, *rest)


def _of_output(answers: Answers, name: str, ys: list[Any], predictions: list[Any]) -> Reading:
    ys, predictions = ([part_of(each, name) for each in own] for own in (ys, predictions))
    chances, certainties = (answers.log_prob(own).exp().tolist() for own in (ys, predictions))
    return Reading(predictions, chances, {}, {}, certainties)


class _DirectLearner(Learner):
    """The `end-to-end` baseline. It has no reasoner, and picks among the answers of `train`."""

    certainty = "probability"

    def __init__(self, task: Task, train: Sequence[Example]) -> None:
        nn.Module.__init__(self)
        self.task, self.method = task, task.method
        self.answers = sorted({example.y for example in train} - {None}, key=answer_order)
        self.numbers = {answer: number for number, answer in enumerate(self.answers)}
        self.network = task.end_to_end_network(len(self.answers))

    @property
    def _inputs(self) -> dict[str, DeclaredInput]:
        return {}

    @property
    def _device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        return baselines.on_answers(self.numbers, self.network([e.x for e in examples]), examples)

    def read(self, examples: Sequence[Example]) -> Reading:
        logits = self.network([example.x for example in examples])
        losses, _ = baselines.on_answers(self.numbers, logits, examples)
        certainties, numbers = logits.softmax(1).max(1)
        predictions = [self.answers[number] for number in numbers.tolist()]
        return Reading(predictions, (-losses).exp().tolist(), {}, {}, certainties.tolist())

    def learned_rules(self) -> str:
        return ""


def learner_for(task: Task, plr: float, train: Sequence[Example] = ()) -> Learner:
    method = Method.named(task.method)
    if not method.uses_rules:
        return _DirectLearner(task, train)
    learner = task.make_learner(method.name, plr)
    if not isinstance(learner, Learner | None):
        raise Error(f"expected a Learner from `make_learner`, got {type(learner).__name__}")
    is_adapted = learner and (learner._has_own("forward") or learner._has_own("shown"))
    if method.ranks_proofs and not is_adapted:
        cause = f"`--method {method.name}` needs a network that finds the links in a story"
        raise Error(f"{cause}; to sum over the proofs of these rules, use --inference proofs")
    return learner or Learner(task, method.name, plr)


def on_device(examples: Sequence[Example], learner: Learner) -> Sequence[Example]:
    if (device := learner._device).type == "cpu":
        return examples
    return [replace(example, x=moved(example.x, device)) for example in examples]


def _as_decoder(inputs: object) -> Decoder | None:
    return inputs if isinstance(inputs, Decoder) else None
