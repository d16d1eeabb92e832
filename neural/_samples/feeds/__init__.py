"""One class for each kind of input, and the choice among them."""

from collections.abc import Mapping
from typing import Any

from .... import DeclaredInput, Error, KnowledgeBase
from ..columns import series_of
from ..options import TableOptions
from ..sheet import Sheet
from ..survey import CATEGORY, TEXT, are_words, column_kind
from .base import Feed
from .cells import CELL_FEEDS
from .facts import FactsFeed
from .features import FeatureFeed
from .given import ClassFeed, NumberFeed
from .stories import StoryFeed

_OTHER_FEEDS: list[type[Feed]] = [FeatureFeed, StoryFeed, ClassFeed, NumberFeed, FactsFeed]
FEEDS: dict[str, type[Feed]] = {**CELL_FEEDS, **{each.kind: each for each in _OTHER_FEEDS}}


def fed_inputs(kb: KnowledgeBase) -> dict[str, DeclaredInput]:
    """Return what a table must feed. `reasoned` and `learned` inputs have no column."""
    found = {n: each for n, each in kb.inputs.items() if each.kind not in ("reasoned", "learned")}
    for name, declared in found.items():
        if declared.kind == "given" and (declared.is_keyed or len(declared.axes) > 1):
            cause = f"columns cannot feed the indices of `{name}`"
            raise Error(f"{declared.place}: {cause}; declare it as `facts`")
        if declared.is_number and declared.is_keyed:
            cause = f"a story's network reads classes, but `{name}` is a real number"
            raise Error(f"{declared.place}: {cause}; give it an `int` index, or write a `Task`")
    return found


def surveyed_feed(declared: DeclaredInput, sheet: Sheet, options: TableOptions) -> Feed:
    """Return the feed of a new run, as its table decides it."""
    if declared.is_keyed:
        return StoryFeed(declared, False, options.window, options.encoding is not None)
    return _kind_for(declared, sheet).surveyed(declared, sheet)


def restored_feed(declared: DeclaredInput, states: Mapping[str, Mapping[str, Any]]) -> Feed:
    if declared.kind == "given":  # it has no state
        return _given_kind(declared)(declared)
    state = states[declared.name]
    return FEEDS[state["kind"]].restored(declared, state)


def _given_kind(declared: DeclaredInput) -> type[Feed]:
    return NumberFeed if declared.is_number else ClassFeed


def _kind_for(declared: DeclaredInput, sheet: Sheet) -> type[Feed]:
    if declared.kind != "neural":
        return FactsFeed if declared.kind == "facts" else _given_kind(declared)
    first, *others = series_of(declared)
    if others:
        return FeatureFeed
    places = sheet.columns.places[first]
    kind = column_kind(sheet, places)
    # A column of its own name holds words to read, however short.
    if kind == CATEGORY and not declared.sources and are_words(sheet.cells(places)):
        kind = TEXT
    return CELL_FEEDS.get(kind, FeatureFeed)
