"""A run's proofs as text."""

import re
from pathlib import Path

from ... import Proof

_PACKAGE = re.escape(str(Path(__file__).parents[1]))
_FOLDER_OF_A_RECIPE = re.compile(rf"{_PACKAGE}/_(recipes|retired)/([\w.]+/)*")


def proof_text(proof: Proof) -> str:
    """Name a built-in task's rules without the folder that they are installed in."""
    return _FOLDER_OF_A_RECIPE.sub("", str(proof))
