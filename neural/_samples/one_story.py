"""Makes a table of one row from the story and the `--query` that `predict` is given."""

from collections.abc import Sequence

from ... import Error
from ..._diagnostics import did_you_mean
from ..networks._brackets import bracketed_names, tidied
from .feeds.facts import FactsFeed
from .reader import SampleReader


def table_of_a_story(
    reader: SampleReader, story: str, query: Sequence[str]
) -> dict[str, list[str]]:
    feeds = reader.feeds.values()
    columns = {series.name for feed in feeds if feed.declared.is_keyed for series in feed.series}
    others = [feed for feed in feeds if not feed.declared.is_keyed]
    if len(columns) != 1 or len(others) != 1 or not isinstance(asked := others[0], FactsFeed):
        cause = "applies to a run that reads just a story and the names that are asked about"
        raise Error(f"--query {cause}; give this one a table")
    if len(query) != (arity := len(asked.declared.column_types)):
        raise Error(f"expected as many names after --query as `{asked.name}` has: {arity}")
    query = [tidied(name.strip("[] ")) for name in query]
    story = reader.finder.marked(story, query)
    found = list(dict.fromkeys(bracketed_names(tidied(story))))
    for name in query:
        if name not in found:
            advice = did_you_mean(name, found, f"it has {', '.join(found)}")
            raise Error(f"the text has no {name}{advice}")
    names = ", ".join(f"[{name}]" for name in query)
    return {columns.pop(): [story], asked.series[0].name: [names]}
