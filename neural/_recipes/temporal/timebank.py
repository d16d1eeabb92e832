"""Reads TimeBank-Dense, and lists its chains of events."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ruleengine import Error, loads
from ruleengine.neural.networks import Sentence, Text

from ..files import fetched, files_in, text_of

URL = (
    "https://raw.githubusercontent.com/nchambers/caevo/86af3c584d7cc70ee09ef851971f055c568246a9"
    "/src/main/resources/"
)
_RELATIONS, _TEXTS = "alldocs.t3.merged", "tempeval3-timebankonly-SIEVE-withdctlinks.xml"
SHA256 = {
    f"annotations/merged/{_RELATIONS}": (
        "61f8d65ed784009299e3ee9f2ff8458e40e702ef7643c47592ab0ca8a5558c49"
    ),
    _TEXTS: "eda475b8be7a0be9f5e95239ec527de06749dc0e60947c7ef6f02ebe5a5af221",
}
DEV = (
    "APW19980227.0487",
    "CNN19980223.1130.0960",
    "NYT19980212.0019",
    "PRI19980216.2000.0170",
    "ed980111.1130.0089",
)
TEST = (
    "APW19980227.0489",
    "APW19980227.0494",
    "APW19980308.0201",
    "APW19980418.0210",
    "CNN19980126.1600.1104",
    "CNN19980213.2130.0155",
    "NYT19980402.0453",
    "PRI19980115.2000.0186",
    "PRI19980306.2000.1675",
)
_LABELS = {"b": "before", "a": "after", "i": "includes", "ii": "is_included", "s": "simultaneous"}
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"'}

# For each event, its relation to others.
Links = dict[str, dict[str, str]]


class Document(NamedTuple):
    sentences: list[tuple[str, ...]]
    events: dict[str, tuple[int, int]]  # the sentence and the word
    times: set[str]


class EventChain(NamedTuple):
    text: Text
    hops: tuple[str, ...]
    answer: str
    is_explained: bool  # the rules compose the labelled hops to the answer


def load_timebank(data: Path | None) -> list[list[EventChain]]:
    """Return the training, the development and the test chains."""
    if data is None:
        relations, texts = (fetched(URL + name, sha256) for name, sha256 in SHA256.items())
    else:
        files = files_in(data)
        for name in (_RELATIONS, _TEXTS):
            if name.lower() not in files:
                raise Error(f"{data}: no {name}; expected the files of TimeBank-Dense")
        relations, texts = files[_RELATIONS], files[_TEXTS.lower()]
    documents = _documents(texts)
    splits: list[list[EventChain]] = [[], [], []]
    for name, links in _links(relations, documents).items():
        splits[(name in DEV) + 2 * (name in TEST)] += _chains(documents[name], links)
    for split, name in zip(splits, ("training", "development", "test"), strict=True):
        if not any(chain.is_explained for chain in split):
            raise Error(f"{relations}: no chain of events in the {name} documents")
    return splits


def _documents(path: Path) -> dict[str, Document]:
    try:
        root = ElementTree.fromstring(text_of(path).lstrip())
    except ElementTree.ParseError as error:
        raise Error(f"{path} is damaged: {error}") from None
    documents = {}
    for file in root.iterfind("{*}file"):
        name = file.get("name", "").removesuffix(".tml")
        times = {time.get("tid", "") for time in file.iterfind(".//{*}timex")}
        documents[name] = document = Document([], {}, times)
        for number, entry in enumerate(file.iterfind("{*}entry")):
            words = entry.findtext("{*}sentence", "").split()
            document.sentences.append(tuple(_BRACKETS.get(word, word) for word in words))
            for event in entry.iterfind(".//{*}event"):
                offset = event.get("offset", "")
                if not offset.isdecimal() or not 1 <= int(offset) <= len(words):
                    raise Error(f"{path}: event {event.get('id')} of {name} is at no word")
                document.events[event.get("id", "")] = number, int(offset) - 1
    return documents


def _links(path: Path, documents: Mapping[str, Document]) -> dict[str, Links]:
    links: dict[str, Links] = defaultdict(lambda: defaultdict(dict))
    for number, line in enumerate(text_of(path).split("\n"), 1):
        if not (fields := re.findall(r'[^\s,;"]+', line)):
            continue
        if len(fields) != 4 or fields[3].lower() not in (*_LABELS, "v"):
            raise Error(
                f"{path}:{number}: expected a document, two ids and one of "
                f"{', '.join(_LABELS)} or v, with tabs between"
            )
        name, first, second, label = *fields[:3], fields[3].lower()
        if name not in documents:
            raise Error(f"{path}:{number}: {_TEXTS} has no document {name}")
        events, times = documents[name].events, documents[name].times
        for end in {first, second} - events.keys() - times:
            raise Error(f"{path}:{number}: {name} has no event or time {end}")
        if first in events and second in events and label in _LABELS:
            links[name][first][second] = _LABELS[label]
    return links


def _chains(document: Document, links: Links) -> Iterator[EventChain]:
    """Follow 2 or 3 links in their stated direction, between events that are linked too."""
    paths: list[tuple[str, ...]] = [(event,) for event in links]
    for _ in range(3):
        paths = [(*p, event) for p in paths for event in links.get(p[-1], ()) if event not in p]
        for path in paths:
            hops = tuple(links[a][b] for a, b in pairwise(path))
            answer = links[path[0]].get(path[-1], "")
            if len(hops) > 1 and answer:
                yield EventChain(_text(document, path), hops, answer, answer in _composed(hops))


@cache
def _composed(hops: tuple[str, ...]) -> set[str]:
    facts = "".join(f"{hop}({start}, {start + 1}). " for start, hop in enumerate(hops))
    found = loads(f'import "temporal/timebank". {facts}').rows(f"time(0, {len(hops)}, R)")
    return {row.R for row in found}


def _text(document: Document, path: Sequence[str]) -> Text:
    """Keep the sentences that hold the chain's events."""
    events = [path[0], path[-1], *path[1:-1]]
    entities = {document.events[event]: number for number, event in enumerate(events)}
    sentences = [
        Sentence(
            " ".join(words),
            words,
            tuple(entities.get((s, w), -1) for w in range(len(words))),
        )
        for s, words in enumerate(document.sentences)
        if any(s == sentence for sentence, _ in entities)
    ]
    names = tuple(document.sentences[s][w] for s, w in map(document.events.__getitem__, events))
    return Text(tuple(sentences), names, tuple(map(events.index, path)))
