"""GSM: cross-entropy on the rules that back search finds, starting from the decoder's sample."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from .._answers import Answers
from .back_search import BackSearch, Score
from .terms import Terms

GSM_SEARCH = BackSearch(steps=50, draws=1, proposal="rules", shortcut=False)


def gsm_terms(answers: Answers, y: Any, sample: Mapping[str, Tensor], score: Score) -> Terms:
    """`score` gives the decoder's log p(z|x), as for `BackSearch`."""
    return terms_of(GSM_SEARCH(answers, y, start=sample, score=score), score)


def terms_of(z: Mapping[str, Tensor], score: Score) -> Terms:
    losses = -score({name: classes[None] for name, classes in z.items()})[0]
    return losses, next(iter(z.values())).reshape(len(losses), -1)[:, 0] >= 0
