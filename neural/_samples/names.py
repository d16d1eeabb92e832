"""Finds the names in each row of a table: in its stories, and in its questions."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ... import Error
from ..._diagnostics import printable
from .._training import ranks
from ..networks._brackets import bracketed_names
from ..networks._finder import NameFinder
from .feeds.base import Feed
from .feeds.facts import FactsFeed, facts_in
from .feeds.stories import StoryFeed
from .sheet import Sheet
from .splits import stated_parts

_NAMES_SHOWN = 8


def finder_for(sheet: Sheet, feeds: Mapping[str, Feed], listed: Iterable[str]) -> NameFinder:
    """Return that of a new run. It learns nothing from the rows that `split` holds out."""
    finder, stories = NameFinder.of(listed), _stories(feeds)
    if not stories:
        if finder.listed and not _questions(feeds):
            raise Error("--names applies to an input with an `any` index, read from a story")
        return finder
    held = stated_parts(sheet)
    rows = [row for line, row in sheet.rows.items() if not held.get(line)]
    return finder.trained_on(feed.text_in(sheet, row) for feed in stories for row in rows)


def find_names(sheet: Sheet, feeds: Mapping[str, Feed], finder: NameFinder) -> None:
    """Fill in the sheet's `stories` and `questions`."""
    stories, questions = _stories(feeds), _questions(feeds)
    facts = [feed for feed in feeds.values() if isinstance(feed, FactsFeed)]
    stated = [feed for feed in facts if feed not in questions]
    for line, row in sheet.rows.items() if stories or questions else ():
        asked = [name for feed in stated for name in _names_among(feed, sheet, row)]
        texts = {feed.series: feed.text_in(sheet, row) for feed in stories}
        marked = {series: finder.marked(text, asked) for series, text in texts.items()}
        told = [name for text in marked.values() for name in bracketed_names(text)]
        for feed in questions:
            names = finder.names_in_question(row[feed.place_in(sheet)], told)
            sheet.questions[feed.name, line] = names
            asked += names
        if questions and not set(told).issuperset(asked):
            marked = {series: finder.marked(text, asked) for series, text in texts.items()}
        sheet.stories |= {(feed.name, line): marked[feed.series] for feed in stories}


def tell_of_names(by_story: Iterable[Iterable[str]]) -> None:
    """A word that was taken for a name shows among the commonest."""
    if counts := Counter(name for names in by_story for name in dict.fromkeys(names)):
        commonest = ", ".join(name for name, _ in counts.most_common(_NAMES_SHOWN))
        ranks.say(printable(f"names found: {len(counts):,}; the commonest: {commonest}"))


def _stories(feeds: Mapping[str, Feed]) -> list[StoryFeed]:
    return [feed for feed in feeds.values() if isinstance(feed, StoryFeed)]


def _questions(feeds: Mapping[str, Feed]) -> list[FactsFeed]:
    return [f for f in feeds.values() if isinstance(f, FactsFeed) and f.declared.sources]


def _names_among(feed: FactsFeed, sheet: Sheet, row: list[str]) -> list[str]:
    """Return the values in a row's facts that are neither numbers nor dates."""
    with suppress(Error):  # the feed reports it
        facts = facts_in(row[feed.place_in(sheet)], feed.declared)
        return [value for fact in facts for value in fact if any(map(str.isalpha, value))]
    return []
