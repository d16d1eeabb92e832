"""A run's proofs as text."""

import os
import re
from pathlib import Path

from ... import Proof

_RECIPES = re.escape(f"{Path(__file__).parents[1] / '_recipes'}{os.sep}")
_FOLDER_OF_A_RECIPE = re.compile(rf"{_RECIPES}(\w+{re.escape(os.sep)})?")


def proof_text(proof: Proof) -> str:
    """Name a built-in task's rules without the folder that they are installed in."""
    return _FOLDER_OF_A_RECIPE.sub("", str(proof))
