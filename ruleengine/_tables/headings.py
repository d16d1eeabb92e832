"""A column as it is declared, and what it came to hold."""

import re
import unicodedata
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._values import Missing, Row, Value, show

TYPES = ("name", "number", "date", "boolean")
ColumnType = str | Row  # one of those, or the members of a type of the program's own
Written = tuple[str, str]  # a cell, and its place


def header_key(header: object) -> str:
    """Letter case, and spaces or hyphens for underscores, do not matter in a header."""
    words = re.split(r"[\s_-]+", unicodedata.normalize("NFC", str(header)).casefold().strip())
    return "_".join(words)


@dataclass(frozen=True)
class Heading:
    """A column as it is declared. One with no header is known by its position.

    Attributes:
        listed: The names that its type lists, which are data even if they look like a total's.
        habit: A decimal mark, or an order of day and month, for the cells that do not show theirs.
        is_key: No two rows agree on all such columns.
        references: The table whose keys its cells are. Its type is the one that the key declares.
        is_whole: Its type is "number", and each cell is a whole one.
        is_fixed: Each cell is read alone, and must have the habit.
    """

    header: str = ""
    type: ColumnType | None = None
    is_optional: bool = False
    position: int = 0
    listed: Row = ()
    habit: str = ""
    is_key: bool = False
    references: str = ""
    is_whole: bool = False
    is_fixed: bool = False

    @property
    def label(self) -> str:
        return f"the column `{self.header}`" if self.header else f"column {self.position + 1}"

    @cached_property
    def folded(self) -> str:
        return header_key(self.header)

    @property
    def asks_for_line(self) -> bool:
        return self.folded == "line"

    @cached_property
    def members(self) -> dict[Value, Value]:
        """Those of a type of the program's own, each by any value that equals it."""
        return {member: member for member in self.type} if isinstance(self.type, tuple) else {}

    @cached_property
    def members_by_key(self) -> dict[str, list[Value]]:
        alike: dict[str, list[Value]] = {}
        for member in self.members:
            key = header_key(member if isinstance(member, str) else show(member))
            alike.setdefault(key, []).append(member)
        return alike

    def declared_as(self, type_name: str) -> str:
        return f"`{show(self.header) if self.header else '_'}: {type_name}`"

    def missing(self, place: str) -> Missing:
        return Missing(place, self.header or str(self.position + 1), self.is_optional)


@dataclass(frozen=True)
class Column:
    """What a column came to hold.

    Attributes:
        type: None if no cell is filled, or if Python gave the values.
        kinds: Those of its values, as `kind_of` names them.
        stray: In a column with names: the first cell that kept it from another type.
        resembles: "number", "date" or "boolean", if most of its names could be read as that, or
            "time" if they are times, such as `9:30` and `Mar 2024`, whose spelling misorders them.
        is_line: It holds each row's line.
        habit: Its decimal mark, or whether its dates begin with the day, if its cells show that.
        twins: Two cells that are one number, though they may be two codes, as `2.1` and `2.10`.
        lookalikes: The cells that may be codes, by the value whose shorter spelling they could be
            taken for: `2.10` by 2.1, or the name `1001.0` by '1001'. None if that is not known.
    """

    heading: Heading
    type: ColumnType | None
    kinds: frozenset[str]
    stray: Written | None = None
    resembles: str | None = None
    is_line: bool = False
    habit: str = ""
    twins: tuple[Written, Written] | None = None
    lookalikes: Mapping[Value, str] | None = field(default=None, compare=False)

    @property
    def shape(self) -> Hashable:
        """What decides whether the rules may use it as they do."""
        own_type = self.type if isinstance(self.type, str) else None  # else it is the declared one
        return own_type, self.kinds, self.resembles, self.is_line

    @cached_property
    def for_more_rows(self) -> Heading:
        """The declaration that reads further cells as this column's were read."""
        return replace(self.heading, type=self.type, habit=self.habit)
