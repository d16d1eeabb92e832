"""How Python's values become the rules' values and back, and how a batch of them is held."""

from .._calls import batch as arrays
from .._calls import labels
from .._calls.batch import UNKNOWN
from .._calls.keyed import Keyed, Keys, read_keys
from .._calls.numbers import as_numbers
from .._ground.arrays import Floats, Ints, ints
from .._values import (
    HOW_TO_WEIGH,
    Answer,
    Row,
    from_python,
    kind_of,
    show,
    show_atom,
    show_some,
    sort_key,
    to_python,
)

__all__ = [
    "HOW_TO_WEIGH",
    "UNKNOWN",
    "Answer",
    "Floats",
    "Ints",
    "Keyed",
    "Keys",
    "Row",
    "arrays",
    "as_numbers",
    "from_python",
    "ints",
    "kind_of",
    "labels",
    "read_keys",
    "show",
    "show_atom",
    "show_some",
    "sort_key",
    "to_python",
]
