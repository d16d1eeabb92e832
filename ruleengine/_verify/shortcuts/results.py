"""What `shortcuts` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._values import from_python, show

_MOST_SHOWN = 12


@dataclass(frozen=True)
class Shortcut:
    """One way to misread the inputs. `str` puts it in words.

    Attributes:
        classes: By input, each class that is misread, with the class that it is read as.
        places: Each input that trades places, with the input that it is read as. Its classes are
            misread first.
    """

    __module__ = "ruleengine"

    classes: Mapping[str, Mapping[Any, Any]]
    places: Mapping[str, str]

    def __str__(self) -> str:
        names_by_change: dict[str, list[str]] = {}
        for name, moved in self.classes.items():
            spelt = {show_class(old): show_class(new) for old, new in moved.items()}
            names_by_change.setdefault(_in_words(spelt), []).append(f"`{name}`")
        parts = [f"{change} in {' and '.join(names)}" for change, names in names_by_change.items()]
        if self.places:
            parts.append(_in_words({f"`{old}`": f"`{new}`" for old, new in self.places.items()}))
        return ", and ".join(parts) or "reading every input as it is"


@dataclass(frozen=True)
class Shortcuts:
    """What `shortcuts` found. `str` sums it up.

    Attributes:
        count: The number of maps that leave every answer right, with the identity, so 1 means that
            there is no shortcut. It is None if there are too many to count within the limits.
        examples: A few of the other maps, the simplest first. There is one whenever any exists.
        label_next: Pairs of an input and a class. Labelling one example of each leaves only the
            identity. Where inputs can trade places, choose an example in which they differ.
    """

    __module__ = "ruleengine"

    count: int | None
    examples: list[Shortcut]
    label_next: list[tuple[str, Any]]

    @property
    def exists(self) -> bool:
        """Whether there is a shortcut. This is known even where `count` is not."""
        return bool(self.examples)

    def __str__(self) -> str:
        if not self.exists:
            return "No shortcut: only the right reading gives every answer."
        count = "Too many readings to count" if self.count is None else _readings(self.count)
        wanted = ", ".join(f"`{name}` {show_class(value)}" for name, value in self.label_next)
        return "\n".join(
            [
                f"{count} give every answer, such as:",
                *(f"  {example}" for example in self.examples),
                f"To rule out the wrong ones, label one example of each of these: {wanted}.",
            ]
        )


def show_class(value: Any) -> str:
    return show(from_python(value))


def _readings(count: int) -> str:
    if count < 10**18:
        return f"{count:,} readings"
    return f"Over 10^{int((count.bit_length() - 1) * 0.30102)} readings"


def _in_words(moved: Mapping[str, str]) -> str:
    if len(moved) == 2 and set(moved) == set(moved.values()):
        return f"swapping {' and '.join(moved)}"
    pairs = [f"{old} as {new}" for old, new in moved.items()]
    ending = ", ..." if len(pairs) > _MOST_SHOWN else ""
    return f"reading {', '.join(pairs[:_MOST_SHOWN])}{ending}"
