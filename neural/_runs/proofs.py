"""A run's answers and proofs as text."""

import re
from pathlib import Path
from typing import Any

from ... import Proof
from ..._diagnostics import printable
from ..._values import show
from .._training.concepts import spelt
from .._training.learners import Learner

_PACKAGE = re.escape(str(Path(__file__).parents[1]))
_FOLDER_OF_A_RECIPE = re.compile(rf"{_PACKAGE}/_(recipes|retired)/([\w.]+/)*")


def proof_text(proof: Proof) -> str:
    """Name a built-in task's rules without the folder that they are installed in."""
    return _FOLDER_OF_A_RECIPE.sub("", str(proof))


def answer_text(answer: Any) -> str:
    return spelt(answer) if isinstance(answer, frozenset) else show(answer)


def prediction_text(learner: Learner, answer: Any, certainty: float, proof: Proof) -> str:
    head = f"answer: {answer_text(answer)}\n{learner.certainty}: {certainty:.4g}"
    return printable(f"{head}\n{proof_text(proof)}")
