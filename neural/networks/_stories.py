"""A story's keys: its [names], or each two of them that are mentioned together."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, combinations
from typing import Any, NamedTuple

from ... import DeclaredInput, Error
from ._brackets import read_story
from ._pairs import near_pairs
from ._text import Text

# The numbers of two mentions in a story. For a key of one name, both are the same.
Pair = tuple[int, int]
Key = tuple[Any, ...]
FIRST, SECOND = "<first>", "<second>"
_LONGEST_SENTENCE, _NEAR = 150, 5  # words
_FORMS = "(any), (any, any), (int, any) or (int, any, any)"


class KeyForm(NamedTuple):
    """With `by_mention`, the window pairs any two mentions, whichever name came first."""

    names: int
    has_sentence: bool
    window: int
    by_mention: bool = False

    @classmethod
    def of(cls, declared: DeclaredInput, window: int, by_mention: bool) -> "KeyForm":
        has_sentence = declared.indices[0] == "int"
        names = declared.indices[has_sentence:]
        if len(names) > 2 or set(names) != {"any"}:
            expected = f"expected the indices {_FORMS}, to read `{declared.name}` from a story"
            raise Error(f"{declared.place}: {expected}")
        return cls(len(names), has_sentence, window, by_mention)


class Story:
    """`mentions` has the entity and the sentence of each name in brackets, in order."""

    def __init__(self, text: Text) -> None:
        self.text, self._keys = text, dict[KeyForm, dict[Key, list[Pair]]]()
        self.mentions = text.mentions

    def mentions_by_key(self, form: KeyForm) -> dict[Key, list[Pair]]:
        if form not in self._keys:
            found = self._keys[form] = {}
            alone = ((n, n) for n in range(len(self.mentions)))
            for pair in self._pairs(form) if form.names == 2 else alone:
                names = [self.text.names[self.mentions[n][0]] for n in pair[: form.names]]
                key = (self.mentions[pair[0]][1], *names) if form.has_sentence else tuple(names)
                found.setdefault(key, []).append(pair)
        return self._keys[form]

    def _pairs(self, form: KeyForm) -> list[Pair]:
        """Within a sentence, two names go in the order of their first mentions there."""
        pairs, order = [], dict[tuple[int, int], int]()
        for number, mention in enumerate(self.mentions):
            order.setdefault(mention, number)
        for (first, one), (second, other) in combinations(enumerate(self.mentions), 2):
            if one[1] == other[1]:
                if order[one] < order[other]:
                    pairs.append((first, second))
            elif second - first <= form.window and one[0] != other[0] and not form.by_mention:
                pairs.append((first, second))
        return sorted({*pairs, *near_pairs(self.text, form.window)}) if form.by_mention else pairs

    def _sentences(self, pairs: Sequence[Pair]) -> list[int]:
        spans = (range(self.mentions[a][1], self.mentions[b][1] + 1) for a, b in pairs)
        return sorted({number for span in spans for number in span})

    def gaps(self, pairs: Sequence[Pair]) -> list[int]:
        """Return how many sentences apart each two mentions are."""
        return [self.mentions[b][1] - self.mentions[a][1] for a, b in pairs]

    def sentences_of(self, pairs: Sequence[Pair]) -> str:
        """Return the sentences that have a key's mentions closest together."""
        gaps = self.gaps(pairs)
        closest = [pair for pair, gap in zip(pairs, gaps, strict=True) if gap == min(gaps)]
        return " ".join(self.text.sentences[n].written for n in self._sentences(closest))

    def passage(self, pairs: Sequence[Pair]) -> str:
        """Return the words of a key's sentences, with marks in place of its names."""
        first, second = (self.mentions[number][0] for number in pairs[0])
        marks = {second: SECOND, first: FIRST}
        words = []
        for number in self._sentences(pairs):
            sentence = self.text.sentences[number]
            for place in self._places_to_read(number, marks):
                words.append(marks.get(sentence.entities[place], sentence.words[place]))
        return " ".join(words)

    def _places_to_read(self, sentence: int, entities: Iterable[int]) -> Sequence[int]:
        """Of a very long sentence, such as a list, each key gets just the words near its names."""
        length = len(self.text.sentences[sentence].words)
        if length <= _LONGEST_SENTENCE:
            return range(length)
        named = [place for each in entities for place in self._places.get((each, sentence), ())]
        near = (range(max(place - _NEAR, 0), min(place + _NEAR + 1, length)) for place in named)
        return sorted(set(chain.from_iterable(near)))

    @cached_property
    def _places(self) -> dict[tuple[int, int], list[int]]:
        """Where the words of each entity stand in each sentence."""
        found: dict[tuple[int, int], list[int]] = {}
        for number, sentence in enumerate(self.text.sentences):
            for place, entity in enumerate(sentence.entities):
                found.setdefault((entity, number), []).append(place)
        return found


@lru_cache(maxsize=1_024)
def story_in(written: str) -> Story:
    return Story(read_story(written))
