"""Text read as a chain of hops, composed from the left, as both papers do."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ... import Error, Proof
from .._methods.back_search import BackSearch
from .._methods.gsm import gsm_terms, terms_of
from .._methods.terms import Terms
from .._networks.decoders import Chain, TwoDecoders
from .._networks.text import Text
from .._networks.writer import RuleWriter
from .._training.learners import Learner
from .._training.task import Example
from .reading import TextTask


class ChainTask(TextTask):
    """Its rules have the inputs `hop` and `step`, and may have one for the last entity's trait."""

    trait: str | None = None

    @cached_property
    def _widths(self) -> tuple[int, int, int]:
        classes = self.knowledge_base().classes
        return len(classes("hop")), len(classes("step")), len(classes(self.trait or "hop"))

    def network(self) -> nn.Module:
        if self.method == "gsm":
            return RuleWriter(self.encoding, self.converses(), *self._widths[1:])
        return TwoDecoders(replace(self.encoding, roles=not self.gives_path), *self._widths)

    def inputs(self, network: nn.Module, xs: Sequence[Any]) -> dict[str, Any]:
        return self.arguments(network(xs))

    def arguments(self, chain: Chain) -> dict[str, Any]:
        lengths = {"hop": chain.lengths, "step": [length - 1 for length in chain.lengths]}
        traits = {self.trait: chain.traits} if self.trait else {}
        return {"hop": chain.hops, "step": chain.steps, **traits, "lengths": lengths}

    def make_learner(self, method: str, plr: float) -> Learner:
        return (Generative if method == "gsm" else ChainLearner)(self, method, plr)


class ChainLearner(Learner):
    task: ChainTask
    search = BackSearch(draws=30, shortcut=False)

    def perceived(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A rule may have several heads, and the reasoning decoder picks among them."""
        return super().perceived(inputs) if self.method in ("ngs", "deepproblog") else inputs

    @torch.no_grad()
    def first_world(self, inputs: dict[str, Any], ys: list[Any]) -> dict[str, Tensor]:
        """Draw WS-NeSyL's z here; it derives the label, so the loss takes it as it is.

        While warming up, each class is divided by its mean probability. Without that, a rare class
        such as pibling is never drawn, and the network learns to read it as "sibling".
        """
        if self.warming_up:
            logs = inputs["hop"].log_softmax(-1)
            # Every chain has its first two hops.
            balanced = logs - logs[:, :2].logsumexp((0, 1))
            inputs = {**inputs, "hop": balanced, "step": torch.zeros_like(inputs["step"])}
        return self.search(self.reasoner(**inputs), ys)

    def shown(self, x: Text) -> tuple[Any, float, Proof]:
        chain = self.network([x])
        answers = self.reasoner(**self.perceived(self.task.arguments(chain)))
        if (predicted := answers.predict()) == [None]:
            raise Error("the rules derive no answer from this text")

        def note(name: str, index: int) -> str:
            if name != "hop":
                return f"of {x.names[1]}" * (name == self.task.trait)
            if x.path:
                return x.quote_about(*x.path[index : index + 2])
            return self._quote(x, chain.sources[0, index])

        proof = answers.given(predicted).explain(0, note=note)
        return predicted[0], answers.log_prob(predicted).exp().item(), proof

    def _quote(self, x: Text, source: Tensor) -> str:
        return x.quote(int(source), int(source))


class Generative(ChainLearner):
    """GSM on a chain of hops."""

    network: RuleWriter

    def forward(self, examples: Sequence[Example]) -> Terms:
        writer, trait = self.network, self.task.trait
        read = writer.read([example.x for example in examples])
        with torch.no_grad():
            first = writer.sample(read)
        chain = writer.as_chain(read, first)

        def score(z: dict[str, Tensor]) -> Tensor:
            log_p = writer.log_p(read, z["hop"].transpose(0, 1), z["step"].transpose(0, 1))
            if trait:
                log_p = log_p + chain.traits.log_softmax(1).gather(1, z[trait].clamp(min=0).T)
            return log_p.T

        inputs, ys = self.task.arguments(chain), [example.y for example in examples]
        if self.warming_up:
            return terms_of(self.first_world(inputs, ys), score)
        start = {"hop": first.hops[:, 0], "step": first.steps[:, 0]}
        return gsm_terms(self.reasoner(**inputs), ys, start, score)

    def _quote(self, x: Text, source: Tensor) -> str:
        return x.quote_about(*source.tolist())
