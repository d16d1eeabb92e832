"""WS-NeSyL: cross-entropy on the world that back search finds, with PLR."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Generator, Tensor

from ... import Error
from .._answers import Answers
from .._eager import eager
from .back_search import BackSearch, searched
from .decoder import Decoder
from .plr import check_weight, regularised
from .start import Start
from .terms import Terms, batch_of, check_reduction, reduced

_WITHOUT_A_WORLD = (
    "back search found no world for some labels, so they are left out; "
    'use more `steps` or `draws`, or the `Exact` loss with inference="fuzzy"'
)


@dataclass(frozen=True)
class WSNeSyL:
    """The loss (1 - λ) · cross-entropy(z) + λ · PLR(z), for the z that back search finds.

    Attributes:
        plr: The weight λ. Above 0, a `reasoned` input needs a tensor.
        search: The sampler.
        reduction: `"mean"` or `"sum"` over the samples that count, or `"none"` for each sample's
            loss, which is 0 where it is left out.
    """

    __module__ = "ruleengine.neural"

    plr: float = 0.0
    search: BackSearch = field(default_factory=BackSearch)
    reduction: str = "mean"

    def __post_init__(self) -> None:
        check_weight(self.plr)
        check_reduction(self.reduction)
        if not isinstance(self.search, BackSearch):
            raise Error(f"expected `search` as a BackSearch, got {self.search!r}")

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
        """Return the loss.

        Args:
            start: The first z, as for `BackSearch`.
            decoder: It writes the first z, unless `start` does, and scores the proposals. It is
                then fed the z that was found, and its logits replace those in `answers`.
        """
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
        labels = searched(self.search, batch_of(answers, y), y, Start(start), decoder, generator)
        losses, found = labels.cross_entropy()
        return regularised(losses, labels, self.plr) if self.plr else losses, found
