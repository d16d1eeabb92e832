import csv
import gzip
import io
import re
from collections import Counter

import pytest
from stories import write_clutrr, write_timebank

from ruleengine import Error
from ruleengine.neural._recipes.kinship.task import kinship
from ruleengine.neural._recipes.temporal import timebank
from ruleengine.neural.networks._brackets import read_marked

TRAIN = "1.2,1.3_train.csv"


def examples(folder):
    return kinship("exact", "path").examples(folder)


def test_a_text_is_split_into_sentences_and_its_names_are_hidden():
    text = read_marked("[Dr. Jo] isn't  [Al]'s son.\nMr. [Al] met [Mo]!", ["Mo", "[Al]"], True)
    assert text.names == ("Mo", "Al", "Dr. Jo")
    assert [s.written for s in text.sentences] == [
        "[Dr. Jo] isn't [Al]'s son.",
        "Mr. [Al] met [Mo]!",
    ]
    assert text.sentences[0].words == ("<someone>", "is", "n't", "<someone>", "'s", "son", ".")
    assert text.sentences[0].entities == (2, -1, -1, 1, -1, -1, -1)


@pytest.mark.parametrize(
    ("written", "query", "words"),
    [
        ("Ann met Bo.", "Ann Bo", "no name in brackets"),
        ("[Ann] met [Bo].", "Anne Bo", r"no \[Anne\].*did you mean `Ann`"),
        ("[Ann] met [Bo].", "Bo Bo", "two different names"),
        (" ".join(f"[P{n}]" for n in range(21)), "P0 P1", "20 names"),
        ("[Ann] [Bo]" + " word" * 2000, "Ann Bo", "2,000 words"),
    ],
)
def test_a_bad_text_is_refused(written, query, words):
    with pytest.raises(Error, match=words):
        read_marked(written, query.split(), True)


def test_clutrr_reads_the_same_without_its_brackets(tmp_path):
    marked = examples(write_clutrr(tmp_path, 20, 5))
    for path in tmp_path.glob("*.csv"):
        path.write_text(re.sub(r"\[(\w+)\]", r"\1", path.read_text()))
    assert examples(tmp_path) == marked


def test_the_story_setting_is_given_nothing_but_the_story_and_the_query(tmp_path):
    _, test = kinship("ws-nesyl").examples(write_clutrr(tmp_path, 4, 20))
    for example in test:
        written = " ".join(sentence.written for sentence in example.x.sentences)
        assert example.x == read_marked(written, example.x.names[:2], True)
        assert not {name.lower() for name in example.x.names} & set(example.x.words)


@pytest.mark.parametrize("separator", ",;\t")
def test_clutrr_as_people_save_it(tmp_path, separator):
    clean = examples(write_clutrr(tmp_path, 9, 3))
    header, *rows = csv.reader((tmp_path / TRAIN).read_text().splitlines())
    header = [name.upper().replace("_", " ") for name in header]
    table = [["Stories"], header, [], *rows, [""] * 6]
    csv.writer(file := io.StringIO(), delimiter=separator).writerows(table)
    saved = "\ufeff" + file.getvalue()
    (tmp_path / TRAIN).unlink()
    (tmp_path / f"{TRAIN.upper()}.gz").write_bytes(gzip.compress(saved.encode()))
    for found, expected in zip(examples(tmp_path), clean, strict=True):
        assert [(e.x, e.y, e.symbols) for e in found] == [(e.x, e.y, e.symbols) for e in expected]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("[A] [B].,\"('A', 'B')\",sun,,,", ":2: unknown relation `sun`.*did you mean `son`"),
        ("[A] [B].,\"('A', 'C')\",son,,,", r":2: the text has no \[C\]"),
        ("[A] [B].,A B,son,,,", ":2: expected `query` such as"),
        ("[A] [B].,__import__('os'),son,,,", ":2: expected `query` such as"),
        ("[A] [B].,son", ":2: expected 6 columns, got 2"),
        ("[A] [B].,\"('A', 'B')\",son,[],['son'],A:male", ":2: expected `story_edges`"),
        ("[A] [B].,\"('A', 'B')\",son,,,", "--input path needs chains"),
    ],
)
def test_a_bad_clutrr_row_is_named(tmp_path, row, words):
    path = write_clutrr(tmp_path, 1, 1) / TRAIN
    path.write_text(path.read_text().split("\n")[0] + f"\n{row}\n")
    with pytest.raises(Error, match=words):
        examples(tmp_path)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        (TRAIN, b"Stories\ntale,query,target\n", ":2: no column `story`"),
        (TRAIN, "story".encode("utf-16"), "not UTF-8"),
        (
            f"{TRAIN}.gz",
            gzip.compress(b"story,query,target\n", mtime=0)[:-9],
            "cannot read .*csv.gz",
        ),
        ("notes.txt", b"", r"no \*_train.csv"),
    ],
)
def test_a_bad_clutrr_file_is_named(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(Error, match=words):
        examples(tmp_path)


def test_a_column_that_serves_only_reports_never_stops_training(tmp_path):
    path = write_clutrr(tmp_path, 1, 1) / TRAIN
    row = """[A] [B]. [B] [C].,"('A', 'C')",son,"[(0, 1), (1, 2)]","['son', 'brother']","""
    path.write_text(path.read_text().split("\n")[0] + f'\n{row}"B:male,A:male,C:male"\n')
    assert kinship("ws-nesyl").examples(tmp_path)[0][0].y == "son"
    with pytest.raises(Error, match=r":2: .*the chain B, A, C, which is not the query's"):
        examples(tmp_path)


def test_validation_holds_out_whole_patterns_of_hops(shared):
    task = kinship("ws-nesyl")
    train, held, _ = task.split_examples(shared / "data/clutrr/data_7c5b0e70")
    seen, checked = ({tuple(e.symbols["hop"]) for e in part} for part in (train, held))
    assert len(checked - seen) >= 2 and len(held) < len(train) / 4


def test_the_default_method_gets_a_table_with_the_same_split(shared):
    folder = shared / "data/clutrr/data_7c5b0e70"
    rows = kinship().rows(folder, ())
    assert list(rows[0]) == ["story", "asked", "answer", "split", "part"]
    splits = kinship("ws-nesyl").split_examples(folder)
    for name, examples in zip(["train", "valid", "test"], splits, strict=True):
        assert [row["answer"] for row in rows if row["split"] == name] == [e.y for e in examples]


def test_timebank_gives_every_chain_of_two_or_three_links(tmp_path):
    train, dev, test = clean = timebank.load_timebank(write_timebank(tmp_path, 2))
    assert Counter((len(c.hops), c.answer) for c in train) == {
        (2, "before"): 10,
        (3, "before"): 5,
        (2, "after"): 10,
        (3, "after"): 5,
    }
    assert len(dev) == len(test) == 30
    assert [train[0].text.names[entity] for entity in train[0].text.path] == ["sang", "left", "ate"]
    path = tmp_path / timebank._RELATIONS
    saved = "\ufeff" + path.read_text().replace("\tb", "\tB").replace("\n", " \r\n\r\n")
    for separator in ("  ", ",", ";"):
        path.write_text(saved.replace("\t", separator), "utf-8")
        assert timebank.load_timebank(tmp_path) == clean


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (timebank._RELATIONS, "\ndoc0\te0\te1\tx", "merged:2: expected a document, two ids"),
        (timebank._RELATIONS, "doc0\te0\te9\tb", "merged:1: doc0 has no event or time e9"),
        (timebank._RELATIONS, "doc9\te0\te1\tb", "has no document doc9"),
        (timebank._RELATIONS, "", "no chain of events in the training"),
        (timebank._TEXTS, "<root>", "xml is damaged"),
    ],
)
def test_a_bad_timebank_file_is_named(tmp_path, name, text, words):
    (write_timebank(tmp_path, 2) / name).write_text(text)
    with pytest.raises(Error, match=re.escape(words)):
        timebank.load_timebank(tmp_path)


def test_the_real_sets_have_their_published_sizes(shared):
    splits = timebank.load_timebank(shared / "data/timebank-dense")
    assert len(splits[2]) == 1903
    splits = [[chain for chain in split if chain.is_explained] for split in splits]
    assert list(map(len, splits)) == [1125, 315, 487]
    assert sum(chain.answer == "before" for chain in splits[2]) == 318
    assert list(map(len, examples(shared / "data/clutrr/data_089907f8"))) == [10_094, 1_146]
