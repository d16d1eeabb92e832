"""The names of the hidden inputs through which the rules compare real numbers.

A real number has a hidden input with the same indices. Its classes are the intervals into which
the thresholds cut the line. Where that cannot be done, one variable picks among some draws.
"""

from functools import lru_cache

from .._values import Term

# Facts `(test, row, condition)`: the test holds with this atom of a hidden input, if the condition
# is ALWAYS or holds in TESTS.
SPANS, ALWAYS = "#spans", 0
# A sample's one fact, which lists the rows of the real inputs in each draw.
DRAWS = "#draws"
DRAWN = ""  # in place of a real input's name, for the variable that picks a draw
_CLASS = "#class:"


def classes_name(real: str, width: int) -> str:
    return f"#{real}/{width}"


def owner_of(name: str) -> str | None:
    """Return the real input whose classes a hidden input holds, DRAWN, or else None."""
    return name[1:].rpartition("/")[0] if name.startswith("#") and "/" in name else None


def class_term(real: str, number: int) -> Term:
    return Term(_CLASS + real, (number,))


def class_in(value: object) -> tuple[str, int] | None:
    """Undo `class_term`."""
    if type(value) is Term and value.name.startswith(_CLASS):
        return value.name.removeprefix(_CLASS), value.arguments[0]
    return None


@lru_cache(maxsize=64)
def classes_of(name: str) -> tuple[Term, ...]:
    """Return the classes of the hidden input that `classes_name` named."""
    real, _, width = name[1:].rpartition("/")
    return tuple(class_term(real, number) for number in range(int(width)))
