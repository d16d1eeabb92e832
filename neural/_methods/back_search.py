"""WS-NeSyL's sampler: Metropolis-Hastings over the worlds that derive an answer."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor

from ... import Error
from ..._diagnostics import require_count, require_one_of
from ..._ground.arrays import Ints
from .._answers import Answers
from .._backends.host import doubles
from .._batch import Batch
from .._eager import eager
from .chains import Chains, ChainSettings
from .cohorts import Cohort, as_classes, cohorts_of
from .decoder import Decoder, World, by_networks, check_decoder, teacher_forced
from .pseudo_labels import PseudoLabels
from .start import Start, first_worlds, stated_classes
from .terms import batch_of

Score = Callable[[World], Tensor]


@dataclass(frozen=True)
class BackSearch:
    """Finds, for each sample, a world z that derives its label y and that the network finds likely.

    Attributes:
        steps: Metropolis-Hastings steps.
        draws: Proposals in each step.
        proposal: `"circuit"` draws uniformly from the worlds that derive y, and its chain tends
            to the posterior. `"rules"` picks a rule instance at each head, as the paper does; its
            chain tends to the posterior only with `draws=1` and one proof for each world.
            It needs no circuit, so it is the proposal wherever the inference has none.
        shortcut: Return the first z at once if it derives y. That is no posterior draw.
    """

    __module__ = "ruleengine.neural"

    steps: int = 10
    draws: int = 5
    proposal: str = "circuit"
    shortcut: bool = True

    def __post_init__(self) -> None:
        require_count("steps", self.steps)
        require_count("draws", self.draws)
        require_one_of("proposal", self.proposal, ("circuit", "rules"))

    @eager
    def __call__(
        self,
        answers: Answers,
        y: Any,
        *,
        generator: Generator | None = None,
        start: Mapping[str, Tensor] | None = None,
        score: Score | None = None,
        decoder: Decoder | None = None,
    ) -> dict[str, Tensor]:
        """Return z, shaped as `Posterior.mode()`: -100 where padded or where none was found.

        Args:
            start: The first z, instead of the most probable classes. The chain leaves one that
                does not derive y at its first proposal. The conclusions that it leaves out, or
                has as -100, are the most probable that derive y with the rest.
            score: Gives log p(z|x) `[draws, batch]` for `{name: [draws, batch, n]}`, instead of
                the logits. It is called at most once, with the first z and every proposal.
            decoder: In place of `score`. It also writes the first z, unless `start` does.
        """
        if score and decoder:
            raise Error("expected `score` or `decoder`, not both")
        batch = batch_of(answers, y)
        cohorts = cohorts_of(batch, batch.numbers(y))
        if score:
            ends = _ends(self, batch, cohorts, Start(start), generator, score, by_networks(batch))
        else:
            ends = _ends_under(decoder, self, batch, cohorts, Start(start), generator)
        found = as_classes(batch, cohorts, [each[None] for each in ends])
        return {name: classes[0] for name, classes in found.items()}


def searched(
    search: BackSearch,
    batch: Batch,
    y: Any,
    start: Start,
    decoder: Decoder | None,
    generator: Generator | None,
) -> PseudoLabels:
    """Find a world for each sample. With a decoder, the logits to train are its own for that."""
    cohorts = cohorts_of(batch, batch.numbers(y))
    ends = _ends_under(decoder, search, batch, cohorts, start, generator)
    if decoder is not None:
        found = as_classes(batch, cohorts, [each[None] for each in ends])
        batch = teacher_forced(batch, decoder, found)
    return PseudoLabels(batch, cohorts, ends)


@torch.no_grad()
def _ends_under(
    decoder: Decoder | None,
    search: BackSearch,
    batch: Batch,
    cohorts: list[Cohort],
    start: Start,
    generator: Generator | None,
) -> list[Ints]:
    if decoder is None:
        return _ends(search, batch, cohorts, start, generator)
    check_decoder(decoder, batch)
    if start.stated is None:
        start = start._replace(stated=decoder.write(not start.is_drawn, generator))
    return _ends(search, batch, cohorts, start, generator, decoder.log_prob, decoder.writes)


@torch.no_grad()
def _ends(
    search: BackSearch,
    batch: Batch,
    cohorts: list[Cohort],
    start: Start,
    generator: Generator | None,
    score: Score | None = None,
    scored: Container[str] = (),
) -> list[Ints]:
    """Return each cohort's worlds. `score` stands in for the logits of the inputs in `scored`."""
    settings = ChainSettings(search.steps, search.draws, search.proposal, search.shortcut)
    stated, chains = stated_classes(batch, start.stated), []
    for cohort in cohorts:
        first = first_worlds(cohort, start, stated, generator)
        chains.append(Chains(settings, cohort, first, start, generator))
    if score is None or all(chain.stays for chain in chains):
        return [chain.run(chain.log_p()) for chain in chains]
    scores = score(as_classes(batch, cohorts, [chain.worlds for chain in chains]))
    wanted = torch.Size([1 + search.steps * search.draws, batch.size])
    if not isinstance(scores, Tensor) or scores.shape != wanted or scores.isnan().any():
        raise Error(f"expected `score` to return log probabilities of shape {list(wanted)}")
    logs = doubles(scores.cpu().double())
    pairs = zip(cohorts, chains, strict=True)
    return [chain.run(logs[:, own.rows] + chain.log_p(without=scored)) for own, chain in pairs]
