"""A run's answers and proofs as text."""

import re
from pathlib import Path
from typing import Any

import torch

from ... import Proof
from ..._diagnostics import printable
from ..._values import show
from .._training.concepts import spelt
from .._training.joint import ByOutput
from .._training.learners import Learner, on_device
from .._training.task import Example

_PACKAGE = re.escape(str(Path(__file__).parents[1]))
_FOLDER_OF_A_RECIPE = re.compile(rf"{_PACKAGE}/_(recipes|retired)/([\w.]+/)*")


def proof_text(proof: Proof) -> str:
    """Name a built-in task's rules without the folder that they are installed in."""
    return _FOLDER_OF_A_RECIPE.sub("", str(proof))


def answer_text(answer: Any) -> str:
    return spelt(answer) if isinstance(answer, frozenset | ByOutput) else show(answer)


@torch.no_grad()
def shown(learner: Learner, x: Any) -> tuple[Any, float, Proof]:
    [example] = on_device([Example(x, None)], learner)
    return learner.eval().shown(example.x)


def prediction_text(learner: Learner, x: Any) -> str:
    answer, certainty, proof = shown(learner, x)
    head = f"answer: {answer_text(answer)}\n{learner.certainty}: {certainty:.4g}"
    return printable(f"{head}\n{proof_text(proof)}")
