"""Rule text and places in it."""

from bisect import bisect_right
from collections.abc import Mapping
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple


class Check(Enum):
    """The groups of load-time errors that rules can run without."""

    KINDS = auto()  # such as a name where a number is needed
    DECLARED_TYPES = auto()  # such as a constant outside its type


class Source:
    """The text of one file, under the name that messages use for it."""

    is_generated = False  # from a `.pl` file
    head_labels: Mapping[str, str] = {}  # how that file wrote each learnable head
    caps_counts = True  # that changes the proofs of a count, and so the bounds that they give
    waived: frozenset[Check] = frozenset()  # the checks that it need not pass

    def __init__(self, name: str, text: str, path: Path | None = None) -> None:
        self.name = name
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.path = path

    def is_held_to(self, check: Check) -> bool:
        return not self.is_generated and check not in self.waived

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def position(self, offset: int) -> tuple[int, int]:
        """Return the line and column of an offset, counted from 1."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1


class Span(NamedTuple):
    """A stretch of a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def place(self) -> str:
        return f"{self.source.name}:{self.line}"

    @property
    def quote(self) -> str:
        """The text on one short line, for a message."""
        text = " ".join(self.text[:400].split())
        return f"`{text}`" if len(text) <= 70 else f"`{text[:67]}...`"

    def through(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)
