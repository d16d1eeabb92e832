"""Reads a text whose entities stand in [brackets]."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ... import Error
from ..._diagnostics import did_you_mean
from ._text import NO_ENTITY, SOMEONE, Sentence, Text

MAX_ENTITIES, MAX_WORDS = 20, 2_000

_NAME = r"\[\s*([^\[\]]*[^\[\]\s])\s*\]"
_WORD = re.compile(rf"{_NAME}|n['’]t|['’]s\b|\w+(?:-\w+)*(?<!n(?=['’]t))|\S")
_SENTENCE_END = re.compile(rf"{_NAME}|(?<=[.!?])(?<!\bMr\.)(?<!\bMrs\.)(?<!\bDr\.)(?<!\bSt\.) ")
# In `"Go!" said [Ann].` the sentence goes on, so the next one must begin with a capital or a name.
_STORY_SENTENCE_END = re.compile(rf"{_SENTENCE_END.pattern}|(?<=[.!?][\"”’')]) (?![a-z])")


def read_marked(written: str, query: Sequence[str], hide_names: bool) -> Text:
    """Make a `Text` of a string whose names stand in [brackets].

    The ends of the `query` are the entities 0 and 1, and a query of more than two is a path. With
    `hide_names` the network sees one word for all names.
    """
    written = tidied(written)
    found = _names_in(written)
    query = [tidied(name.strip("[] ")) for name in query]
    for name in query:
        if name not in found:
            advice = did_you_mean(name, found, f"it has {', '.join(found)}")
            raise Error(f"the text has no [{name}]{advice}")
    if query[0] == query[-1]:
        raise Error(f"expected two different names to ask about, got {query[0]} twice")
    names = tuple(dict.fromkeys([query[0], query[-1], *found]))
    path = tuple(map(names.index, query)) if len(query) > 2 else ()
    text = Text(tuple(_sentences(written, names, hide_names, _SENTENCE_END)), names, path)
    if max(len(names), len(path)) > MAX_ENTITIES or len(text) > MAX_WORDS:
        raise Error(
            f"expected {MAX_ENTITIES} names and {MAX_WORDS:,} words at most, "
            f"got {max(len(names), len(path)):,} and {len(text):,}"
        )
    return text


def read_story(written: str) -> Text:
    """Number the names as they appear, and hide them."""
    written = tidied(written)
    if not (names := list(dict.fromkeys(bracketed_names(written)))):
        advice = "write each with a capital or in [brackets], or give a list of the names"
        raise Error(f"no name was found in the text; {advice}")
    sentences = tuple(_sentences(written, names, hide_names=True, ending=_STORY_SENTENCE_END))
    if (count := sum(len(sentence.words) for sentence in sentences)) > MAX_WORDS:
        raise Error(f"expected a story of {MAX_WORDS:,} words at most, got {count:,}")
    return Text(sentences, tuple(names))


def tidied(written: str) -> str:
    """Spell each accent and each space in one way."""
    return " ".join(unicodedata.normalize("NFC", written).split())


def bracketed_names(written: str) -> list[str]:
    """Return each mention, in order."""
    return re.findall(_NAME, written)


def without_names(written: str) -> str:
    return re.sub(_NAME, " ", written)


def _names_in(written: str) -> list[str]:
    found = list(dict.fromkeys(bracketed_names(written)))
    if not found:
        raise Error("the text has no name in brackets; write each one as in [Ann]")
    return found


def _sentences(
    written: str, names: Sequence[str], hide_names: bool, ending: re.Pattern[str]
) -> Iterator[Sentence]:
    numbers = {name: number for number, name in enumerate(names)}
    # Names are matched too, so that a full stop inside one ends nothing.
    ends = [match.end() for match in ending.finditer(written) if not match[1]]
    for start, end in pairwise([0, *ends, len(written)]):
        words, entities = [], []
        for match in _WORD.finditer(written, start, end):
            word = match[0].replace("’", "'")
            words.append((SOMEONE if hide_names else match[1]) if match[1] else word)
            entities.append(numbers[match[1]] if match[1] else NO_ENTITY)
        yield Sentence(written[start:end].strip(), tuple(words), tuple(entities))
