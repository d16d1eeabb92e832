"""Text read as a chain of hops, composed from the left."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from ... import Error, Proof
from .._recipes.texts.task import TextTask
from .._training.learners import Learner
from .._training.methods import Method
from ..networks._text import Text
from .two_decoders import Chain, ChainDecoders


class ChainTask(TextTask):
    """Its rules have the inputs `hop` and `step`, and may have one for the last entity's trait."""

    @cached_property
    def widths(self) -> tuple[int, int, int]:
        classes = self.knowledge_base().classes
        return len(classes("hop")), len(classes("step")), len(classes(self.trait or "hop"))

    def network(self) -> nn.Module:
        return ChainDecoders(replace(self.encoding, roles=not self.gives_path), *self.widths)

    def arguments(self, chain: Chain) -> dict[str, Any]:
        lengths = {"hop": chain.lengths, "step": [length - 1 for length in chain.lengths]}
        traits = {self.trait: chain.traits} if self.trait else {}
        return {"hop": chain.hops, "step": chain.steps, **traits, "lengths": lengths}

    def make_learner(self, method: str, plr: float) -> Learner:
        return ChainLearner(self, method, plr)


class ChainLearner(Learner):
    task: ChainTask

    def perceived(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A rule may have several heads, and the reasoning decoder picks among them."""
        return inputs if Method.named(self.method).scores_conclusions else super().perceived(inputs)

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
            return self.quote(x, chain.sources[0, index])

        proof = answers.given(predicted).explain(0, note=note)
        return predicted[0], answers.log_prob(predicted).exp().item(), proof

    def quote(self, x: Text, source: Tensor) -> str:
        return x.quote(int(source), int(source))
