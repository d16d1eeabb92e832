"""Finds the names in a story as people write it, and puts them in [brackets]."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ... import Error
from ._brackets import bracketed_names, tidied, without_names

# `O'Neil` and `Jean-Luc` are one word, and `Ann's` is two.
_WORD = re.compile(r"\w+(?:-\w+|['’](?!(?i:s|d|m|t|ll|re|ve)\b)\w+)*(?:['’]t\b)?|\S")
_INNER_WORD = re.compile(r"(?<=[\w,] )\[?(\w+)")  # one that starts no sentence
_TITLES = frozenset("Mr Mrs Ms Mx Dr Prof Rev Capt Lt Sgt St Mt".split())  # noqa: SIM905
# Left outside the brackets, the full stop of these would end a sentence.
_TITLE_BEFORE_A_NAME = re.compile(r"\b(Ms|Mx|Prof|Rev|Capt|Lt|Sgt|Mt)\. (?=\[)")
_PARTICLES = frozenset("van von de der den del da di du la le bin".split())  # noqa: SIM905
# Some training stories have these only at the start of a sentence, and so never in lower case.
_SMALL_WORDS = frozenset(
    """a about according across actually after afterward afterwards again against all along already
    also although always among an and another any anyway apparently are around as at because before
    behind below beside besides between both but by can could despite did do does during each
    earlier either even eventually ever every everybody everyone everything finally first following
    for fortunately from had has have he her here hers him his how however i if in initially inside
    instead into is it its just last lastly lately later let like luckily many maybe me meanwhile
    might more moreover most much must my naturally near neither never nevertheless next no nobody
    none nor not nothing now of often oh on once one only or other others otherwise our outside over
    perhaps please previously recently sadly second several she should since so some somebody
    someone something sometimes soon still such suddenly than that the their them then there
    therefore these they third this those though through thus to today together tomorrow tonight too
    two under unfortunately unless unlike until upon usually was we well were what when whenever
    where whereas whether which while who whom whose why with within without would yes yesterday yet
    you your""".split()  # noqa: SIM905
)
# These are names as well, unless the training stories have them in lower case.
_VERBS = frozenset(["will", "may"])


class _Naming(NamedTuple):
    """The words from `start` up to `end`."""

    start: int
    end: int
    name: str

    @property
    def places(self) -> range:
        return range(self.start, self.end)


class _Words:
    def __init__(self, text: str) -> None:
        self.text, self.matches = text, list(_WORD.finditer(text))
        self.written = [match[0] for match in self.matches]
        self.folded = tuple(word.casefold().replace("’", "'") for word in self.written)

    def between(self, start: int, end: int) -> str:
        return self.text[self.matches[start].start() : self.matches[end - 1].end()]

    def with_brackets(self, mentions: Iterable[_Naming]) -> str:
        parts, done = [], 0
        for start, end, name in sorted(mentions):
            parts += [self.text[done : self.matches[start].start()], f"[{name}]"]
            done = self.matches[end - 1].end()
        return _TITLE_BEFORE_A_NAME.sub(r"\1 ", "".join([*parts, self.text[done:]]))


class _KnownNames:
    """Finds some names in any letter case. Of two spellings of a name, the first counts."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names: dict[tuple[str, ...], str] = {}
        for name in filter(None, map(_tidied_name, names)):
            self.names.setdefault(_Words(name).folded, name)
        self.lengths = set(map(len, self.names))

    def mentions(self, words: _Words) -> Iterator[_Naming]:
        for length in self.lengths:
            for start in range(len(words.folded) - length + 1):
                if name := self.names.get(words.folded[start : start + length]):
                    written = words.between(start, start + length)
                    if written == name or not (written in _SMALL_WORDS or written in _VERBS):
                        yield _Naming(start, start + length, name)


@dataclass(frozen=True)
class NameFinder:
    """Finds the names in a story that has no [brackets].

    They are the runs of capitalised words that are not `ordinary`, the names that are asked about,
    and the `listed` ones.

    Attributes:
        listed: Names of one word or more. They are found in any letter case, and spelt as here.
        ordinary: The words that the training stories use in lower case, unless they have one more
            often with a capital inside a sentence, as they may have `May`.
    """

    __module__ = "ruleengine.neural.networks"

    listed: tuple[str, ...] = ()
    ordinary: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Iterable[str] | os.PathLike[str] | None) -> "NameFinder":
        """Make one from some names, or from the path of a file with one name a line."""
        if isinstance(names, str | os.PathLike):
            names = _lines_of(Path(names))
        names = list(() if names is None else names)
        if wrong := [name for name in names if not isinstance(name, str)]:
            raise Error(f"expected each name as a text, got {wrong[0]!r:.60}")
        return cls(tuple(_KnownNames(names).names.values()))

    def trained_on(self, stories: Iterable[str]) -> "NameFinder":
        """Return one whose `ordinary` words are those of these stories."""
        text = "\n".join(map(tidied, set(stories)))
        counts = Counter(filter(str.islower, _WORD.findall(without_names(text))))
        as_names = Counter(word.lower() for word in _INNER_WORD.findall(text) if word[0].isupper())
        ordinary = [word for word, count in counts.items() if count >= as_names[word]]
        return replace(self, ordinary=tuple(sorted(ordinary)))

    def marked(self, story: str, asked: Iterable[str] = ()) -> str:
        """Return the story with its names in brackets. One that has brackets stays as it is."""
        if bracketed_names(story):
            return story
        words = _Words(tidied(story))
        asked = list(asked)
        runs = list(_parted(words, list(self._runs(words, self._ordinary)), asked))
        known = [*_asked_mentions(words, runs, asked), *self._listed.mentions(words)]
        # In `gave Ann Bo's hat`, a name that stands alone elsewhere is part of a longer run.
        taken = {place for mention in known for place in mention.places}
        whole = [run for run in runs if taken.isdisjoint(run.places)]
        parts = _KnownNames(run.name for run in whole).mentions(words) if whole != runs else ()
        exact = [each for each in parts if words.between(each.start, each.end) == each.name]
        return words.with_brackets(_apart(known, whole, exact))

    def names_in_question(self, question: str, told: Iterable[str] = ()) -> list[str]:
        """Return the names that a question mentions, in order.

        They are the names that its story has `told` of, the `listed` ones, and the runs of
        capitalised words after its first word.
        """
        if names := bracketed_names(question := tidied(question)):
            return names
        words = _Words(question)
        known = [*_KnownNames(told).mentions(words), *self._listed.mentions(words)]
        runs = list(self._runs(words, _SMALL_WORDS, first=1))
        return [mention.name for mention in sorted(_apart(known, runs))]

    @cached_property
    def _listed(self) -> _KnownNames:
        return _KnownNames(self.listed)

    @cached_property
    def _ordinary(self) -> frozenset[str]:
        # `A` is often a name, so the training stories decide, if there are any.
        return _SMALL_WORDS.difference("a").union(self.ordinary or "a")

    @staticmethod
    def _runs(words: _Words, ordinary: frozenset[str], first: int = 0) -> Iterator[_Naming]:
        """A title and a particle belong to the name, as in `Dr. Ann van Dam`."""

        def is_name(word: str, has_title: bool) -> bool:
            is_ordinary = word.lower() in (_SMALL_WORDS if has_title else ordinary)
            return word[0].isupper() and not is_ordinary and not word.endswith(("'t", "’t"))

        start = end = None
        for place, word in enumerate([*words.written[first:], "."], first):
            if is_name(word, end is not None and words.written[end - 1] in _TITLES):
                start, end = place if start is None else start, place + 1
            elif start is not None and end is not None:
                ends_title = word == "." and words.written[place - 1] in _TITLES
                if place == len(words.written) or not (ends_title or word in _PARTICLES):
                    if (name := words.between(start, end)) not in _TITLES:
                        yield _Naming(start, end, name)
                    start = end = None


def _parted(words: _Words, runs: Sequence[_Naming], asked: Sequence[str]) -> Iterator[_Naming]:
    """In `Ann met Bo Cy left`, a run that occurs once is two names if each also stands alone."""
    counts = Counter([*(run.name for run in runs), *asked])
    for run in runs:
        parts = [_Naming(place, place + 1, words.written[place]) for place in run.places]
        is_several = counts[run.name] == 1 and all(part.name in counts for part in parts)
        yield from parts if is_several else [run]


def _asked_mentions(words: _Words, runs: Sequence[_Naming], asked: Iterable[str]) -> list[_Naming]:
    """`Rose` is no `rose`. Nor is `Ann` part of `Mary Ann`, if she is also mentioned alone."""
    found = [
        each
        for each in _KnownNames(asked).mentions(words)
        if each.name.islower() or not words.between(each.start, each.end).islower()
    ]
    taken = {place for each in found for place in each.places}
    longer = {place for run in runs if not taken.issuperset(run.places) for place in run.places}
    alone = [each for each in found if not longer.issuperset(each.places)]
    names = {each.name for each in alone}
    return alone + [each for each in found if each.name not in names]


def _apart(*ranks: Iterable[_Naming]) -> list[_Naming]:
    """Of two mentions that overlap, keep that of the earlier rank, or else the longer."""
    kept, taken = [], set[int]()
    for mentions in ranks:
        for mention in sorted(mentions, key=lambda each: -len(each.places)):
            if taken.isdisjoint(mention.places):
                kept.append(mention)
                taken.update(mention.places)
    return kept


def _tidied_name(name: str) -> str:
    return tidied(name.replace("[", " ").replace("]", " "))


def _lines_of(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise Error(f"cannot read the names in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Error(f"cannot read the names in {path}: save it as UTF-8 text") from None
    if not any(map(_tidied_name, lines)):
        raise Error(f"{path} is empty; expected one name a line")
    return lines
