"""Stories as people write them: their names are found without brackets."""

import io
import re

import pytest
import torch

import ruleengine
from ruleengine.neural.networks import NameFinder, NameReader

TRAINED = NameFinder().trained_on(["[Bo] gave his aunt a rose, and she will come by [bus]."])


def plain(text):
    return re.sub(r"[][]", "", text)


@pytest.mark.parametrize(
    ("marked", "asked"),
    [
        ("[Ann] took her son [Bo] to see her mother [Cy].", ""),
        ("Then [Ann]'s son met [James]' wife. [Bo]’ll go, but I won't. Didn't [Cy]?", ""),
        ("[Mr. Lee] and [Mrs. Lee] met [Dr. Ann van Dam]. [Prof. O'Neil] left", ""),
        ("[Mrs. Rose] gave [Ana de la Cruz] a rose.", ""),
        ("[Élodie] and [Jean-Luc] saw [Øystein], [Мария] and [Mary Ann].", ""),
        ('Yesterday [Bo] saw Aunt [Di]. "Where is [Cy]?" The aunt knew.', ""),
        ("A rose for [Bus]. Rose or no rose, Will we go?", ""),
        ("[Rose] gave [Will] a rose, and [Will] will keep it.", "Rose,Will"),
        ("[Ann] met [Mary Ann], and [Ann Lee] met [Ann].", "Ann"),
        ("[Ann] met [Bo] [Cy] left, and [Bo] called [Cy].", ""),
        ("[Mary Ann] met [Mary], and [Ann] met [Mary Ann].", ""),
        ("[Mary Ann] met [Mary] and [Ann].", "Mary Ann"),
        ("[Ann] Lee gave [Cy] [Bo]'s hat. [Bo] left.", "Ann,Cy"),
        ("[Di] gave [Ann] [Bo], and [Ann] met [Bo].", "Ann,Bo"),
        ("The [red square] is by a [triangle], and [A] is a dot.", "red square,triangle,A"),
    ],
)
def test_the_names_are_found(marked, asked):
    assert TRAINED.marked(plain(marked), asked.split(",")) == marked


def test_a_letter_is_a_name_unless_training_has_it_as_a_word():
    assert NameFinder().trained_on(["B is by C."]).marked("A is by B.") == "[A] is by [B]."
    assert TRAINED.marked("A bus hit B.") == NameFinder().marked("A bus hit B.") == "A bus hit [B]."


def test_a_word_that_is_mostly_a_name_stays_one():
    finder = NameFinder().trained_on(["Bo may see May and his Mum.", "Di, May and her mum left."])
    assert finder.marked("May saw Mum.") == "[May] saw Mum."


def test_brackets_decide_where_a_story_has_them():
    assert NameFinder.of(["bo"]).marked("[Ann] met Bo.", ["Bo"]) == "[Ann] met Bo."


def test_a_listed_name_is_found_in_any_case_and_has_one_spelling(tmp_path):
    lines = "red  square\r\n\r\nSumit\r\nred\r\nWill\r\nZoe\u0308\r\nSUMIT"
    (tmp_path / "names").write_text(lines, encoding="utf-8-sig", newline="")
    finder = NameFinder.of(tmp_path / "names")
    assert finder.listed == ("red square", "Sumit", "red", "Will", "Zoë")
    marked = finder.marked("Red Square is red. Will sumit will zoë's redwood?")
    assert marked == "[red square] is [red]. [Will] [Sumit] will [Zoë]'s redwood?"
    assert finder.marked("Ms. Lee met sumit.", ["Lee", "sumit"]) == "Ms [Lee] met [sumit]."


@pytest.mark.parametrize(
    ("question", "names"),
    [
        ("Compare Bo with Ann.", "Bo,Ann"),
        ("Ann's age, or bo's?", "Ann,Bo"),
        ("Will I say that Rose is Mary Ann's aunt?", "Rose,Mary Ann"),
        ("Is Aunt Ann in the Kitchen?", "Ann,kitchen"),
        ("On Monday, was [Ann] with [Bo]?", "Ann,Bo"),
    ],
)
def test_the_names_of_a_question_come_in_order(question, names):
    finder = NameFinder(("kitchen",), TRAINED.ordinary)
    assert finder.names_in_question(question, ["Ann", "Bo", "Mary Ann"]) == names.split(",")


def test_the_reader_finds_names_and_its_weights_keep_what_it_knows():
    kb, story = (
        ruleengine.loads("neural says(any, any)."),
        "Towers aside, Rose towers over the oak.",
    )
    reader = NameReader(kb, names=["oak"])
    reader.prepare(["Bo towers over a rose."])
    read = reader([story], asked=[["Rose"]])["says"]
    assert read.keys == [[("Rose", "oak")]]
    assert torch.equal(
        read.logits, reader([story.replace("Rose", "[A]").replace("oak", "[B]")])["says"].logits
    )
    torch.save(reader.state_dict(), packed := io.BytesIO())
    (other := NameReader(kb)).load_state_dict(torch.load(io.BytesIO(packed.getvalue())))
    assert other(["Towers aside, Di saw an Oak."])["says"].keys == [[("Di", "oak")]]


@pytest.mark.parametrize(
    ("contents", "words"),
    [(None, "No such file"), (b" \n", "is empty"), ("Zoë".encode("utf-16"), "save it as UTF-8")],
)
def test_a_bad_list_of_names_is_refused(tmp_path, contents, words):
    if contents:
        (tmp_path / "names.txt").write_bytes(contents)
    with pytest.raises(ruleengine.Error, match=words):
        NameFinder.of(tmp_path / "names.txt")


@pytest.mark.parametrize("file", ["people.csv", "'people.csv'"])
def test_a_file_without_its_quotes_is_no_column(file):
    with pytest.raises(ruleengine.Error, match=r'double quotes, as in `from "people\.csv"`'):
        ruleengine.loads(f"facts person/2 from {file}.")
