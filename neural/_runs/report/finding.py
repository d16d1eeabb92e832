"""What an analysis after training adds to the report and to the last lines of `train`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Finding(NamedTuple):
    """What it shows is plain text."""

    title: str
    summary: str  # `train` prints it, and it opens the section
    paragraphs: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # its first row is the header
    is_warning: bool = False
    metrics: Mapping[str, Any] = {}  # plain data to add to `metrics.json`
