"""The built-in tasks, one folder each, and their own options of `ruleengine train`.

A recipe imports only what a user's own task can. The commands import it by name, when it is used.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

# What makes each task. It is given the options that were stated, and `method` if it takes that.
BUILT_IN = {
    "addition": f"{__name__}.addition.task:addition",
    "formula": f"{__name__}.formula.task:formula",
    "multihop-formula": f"{__name__}.multihop_formula.task:MultihopFormula",
    "kinship": f"{__name__}.kinship.task:kinship",
    "temporal": f"{__name__}.temporal.task:temporal",
}
RECIPE_OPTIONS = ("digits", "split", "input")


class TableRecipe(NamedTuple):
    """A task that is just what a user would give `train`: rules, a table and options.

    Attributes:
        rules: The path of the file.
        rows: Makes the table from `--data` and the list of `--names`. Accuracy is also reported by
            its column `part`.
        method: As `--method` names it.
        options: Those for a table, such as `window`.
    """

    rules: str
    rows: Callable[[Path | None, Sequence[str]], list[dict[str, str]]]
    method: str
    options: Mapping[str, Any]


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("options of the built-in tasks").add_argument
    add("--digits", type=whole_from(1), metavar="N", help="addition: add MNIST numbers of N digits")
    add("--split", choices=("official", "disjoint"), help="formula: disjoint shares no picture")
    text = "kinship: path also gives the chain of people; with story, the default method is proofs"
    add("--input", choices=("story", "path"), help=text)


def whole_from(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, got {text}")
        return int(text)

    return whole_number


def settle_recipe_options(given: argparse.Namespace) -> None:
    """The data that `addition` takes is MNIST."""
    if given.task == "addition" and given.data is not None:
        given.digits = given.digits or 1
