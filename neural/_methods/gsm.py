"""GSM: cross-entropy on the world that back search finds, starting from a draw of the network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Generator, Tensor

from ..._diagnostics import require_count
from .._answers import Answers
from .._eager import eager
from .back_search import BackSearch, searched
from .decoder import Decoder
from .start import Start
from .terms import Terms, batch_of, check_reduction, reduced

_WITHOUT_A_WORLD = (
    "back search found no world for some labels, so they are left out; "
    "use more `steps`, `any_length=True`, or the `Exact` loss"
)


@dataclass(frozen=True)
class GSM:
    """The generative-symbolic model's loss: cross-entropy on a z that a chain of proposals ends at.

    The chain starts from a draw of the network, and always takes all its steps. Each step has one
    proposal, which goes down the rules from y.

    Attributes:
        steps: Metropolis-Hastings steps.
        any_length: With False, the first draw fixes the length, as in the paper: a proposal's proof
            must use as many variables as that draw's proof of its own answer, if it has one.
        reduction: `"mean"` or `"sum"` over the samples that count, or `"none"` for each sample's
            loss, which is 0 where it is left out.
    """

    __module__ = "ruleengine.neural"

    steps: int = 50
    any_length: bool = True
    reduction: str = "mean"

    def __post_init__(self) -> None:
        require_count("steps", self.steps)
        check_reduction(self.reduction)

    @eager
    def __call__(
        self,
        answers: Answers,
        y: Any = None,
        *,
        generator: Generator | None = None,
        start: Mapping[str, Tensor] | None = None,
        decoder: Decoder | None = None,
    ) -> Tensor:
        """Return the loss. The arguments are those of `WSNeSyL`."""
        terms = self.terms(answers, y, generator=generator, start=start, decoder=decoder)
        return reduced(terms, self.reduction, answers, y, _WITHOUT_A_WORLD, searched=True)

    @eager
    def terms(
        self,
        answers: Answers,
        y: Any = None,
        *,
        generator: Generator | None = None,
        start: Mapping[str, Tensor] | None = None,
        decoder: Decoder | None = None,
    ) -> Terms:
        """Return each sample's loss and whether it counts, with no warning about the others."""
        search = BackSearch(self.steps, draws=1, proposal="rules", shortcut=False)
        first = Start(start, is_drawn=True, fixes_length=not self.any_length)
        return searched(search, batch_of(answers, y), y, first, decoder, generator).cross_entropy()
