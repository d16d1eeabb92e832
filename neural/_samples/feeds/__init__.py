"""One class for each kind of input, and the choice among them."""

from collections.abc import Mapping

from .... import Error
from ...._plugin.programs import Input, Program
from ..columns import Series, series_of
from ..sheet import Sheet
from ..survey import CATEGORY, TEXT, column_kind
from .base import Feed, Stored
from .cells import CELL_FEEDS
from .facts import FactsFeed
from .features import FeatureFeed
from .given import ClassFeed, NumberFeed
from .stories import StoryFeed

_OTHER_FEEDS: list[type[Feed]] = [FeatureFeed, StoryFeed, ClassFeed, NumberFeed]
_KINDS: dict[str, type[Feed]] = {**CELL_FEEDS, **{each.kind: each for each in _OTHER_FEEDS}}


def fed_inputs(program: Program) -> list[Input]:
    """Return what a table must feed. `reasoned` and `learned` inputs have no column."""
    found = [each for each in program.inputs.values() if each.kind in ("neural", "given")]
    for declared in found:
        if declared.kind == "given" and (declared.key_types or len(declared.axes) > 1):
            cause = f"columns cannot feed the indices of `{declared.name}`"
            raise Error(f"{declared.span.place}: {cause}; declare it as `facts`")
    for name, predicate in program.facts.items():
        found.append(Input(name, "facts", (), None, program.definitions[name][predicate.arity]))
    return found


def surveyed_feeds(program: Program, sheet: Sheet, window: int) -> dict[str, Feed]:
    """Return the feeds of a new run, as its table decides them."""
    feeds: dict[str, Feed] = {}
    for declared in fed_inputs(program):
        name = declared.name
        if declared.kind == "facts":
            feeds[name] = FactsFeed.surveyed(declared, sheet, program.headings[name])
        elif declared.key_types:
            feeds[name] = StoryFeed.with_window(declared, window)
        else:
            kind = _kind_for(declared, sheet)
            feeds[name] = kind(declared, kind.survey(declared, sheet))
    return feeds


def stored_feeds(program: Program, stored: Mapping[str, Stored]) -> dict[str, Feed]:
    feeds: dict[str, Feed] = {}
    for declared in fed_inputs(program):
        name = declared.name
        own = stored.get(name, (ClassFeed.kind,))  # 0.2 stored nothing for a `given` input
        if declared.kind == "facts":
            feeds[name] = FactsFeed(declared, own, program.headings[name])
        else:
            feeds[name] = _KINDS[own[0]](declared, own)
    return feeds


def _kind_for(declared: Input, sheet: Sheet) -> type[Feed]:
    if declared.kind == "given":
        return NumberFeed if declared.is_number else ClassFeed
    first, *others = series_of(declared)
    if others:
        return FeatureFeed
    kind = column_kind(sheet, sheet.columns.places[first])
    # A column of its own name holds words to read, however short, unless they are codes.
    if kind == CATEGORY and not declared.sources and not _is_of_codes(sheet, first):
        kind = TEXT
    return CELL_FEEDS.get(kind, FeatureFeed)


def _is_of_codes(sheet: Sheet, series: Series) -> bool:
    cells = [cell for cell in sheet.cells(sheet.columns.places[series]) if cell]
    codes = [c for c in cells if any(map(str.isdigit, c)) and not any(map(str.isalpha, c))]
    return 2 * len(codes) > len(cells)
