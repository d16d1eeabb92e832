"""Training on a table of stories, with facts that differ by row."""

import csv
import gzip
import json
import math
import random
import re
from pathlib import Path

import pytest
import torch
from second_device import second_device

import ruleengine
from ruleengine.neural import Exact, Example, Keyed, Reasoner, Task, load_run
from ruleengine.neural._samples.options import TableOptions
from ruleengine.neural._samples.proofs import ProofsLearner
from ruleengine.neural._samples.task import TableTask
from ruleengine.neural.networks import NameReader
from ruleengine.neural.networks._stories import KeyForm, story_in

RULES = """\
neural says(any, any) -> {taller, shorter} from story.
facts asked/2.
output answer/1.
over(A, B) :- says(A, B, taller) ; says(B, A, shorter).
above(A, B) :- over(A, B).
above(A, C) :- over(A, B), above(B, C).
answer(first) :- asked(A, B), above(A, B).
answer(second) :- asked(A, B), above(B, A).
"""
WORDINGS = ["[{}] towers over [{}].", "[{1}] looks up to [{0}].", "[{1}] is not as tall as [{0}]."]
TRAIN = ("train", "main.rules", "--data", "table.csv.gz", "--out", "run")


def stories(count):
    dice, rows = random.Random(0), [["story", "asked", "answer"]]
    for _ in range(count):
        names = dice.sample(["Ann", "Bo", "Cy", "Di", "Ed", "7"], dice.randint(2, 3))
        sentences = [dice.choice(WORDINGS).format(*names[n : n + 2]) for n in range(len(names) - 1)]
        step, answer = dice.choice([(1, "first"), (-1, "second")])
        asked = ", ".join([names[0], names[-1]][::step])
        rows.append([" ".join(dice.sample(sentences, len(sentences))), asked, answer])
    return rows


def save(rows, name="table.csv.gz"):
    with (gzip.open if name.endswith(".gz") else open)(name, "wt", newline="") as file:
        csv.writer(file).writerows(rows)
    return name


@pytest.fixture
def quick(write, monkeypatch):
    write(RULES)
    monkeypatch.setattr("ruleengine.neural._samples.feeds.stories.StoryFeed.steps", 150)


def keys(declaration, story, window=0):
    [found] = NameReader(ruleengine.loads(declaration), window=window)([story]).values()
    assert found.logits.shape[:2] == (1, len(found.keys[0]))
    return ["".join(map(str, key)) for key in found.keys[0]]


def test_the_keys_are_the_names_that_are_mentioned_together():
    story = "[B] met [A] and [C], and [A] liked [B]. Dr. [D] left. [A] saw [B] and [A]."
    assert keys("neural r(any, any).", story) == ["BA", "BC", "AC", "AB"]
    assert keys("neural r(int, any, any).", story) == ["0BA", "0BC", "0AC", "2AB"]
    assert keys("neural r(any) -> {a, b}.", story) == ["B", "A", "C", "D"]
    assert keys("neural r(int, any).", story) == ["0B", "0A", "0C", "1D", "2A", "2B"]
    assert {*keys("neural r(any, any).", story, 1)} == {"BA", "BC", "AC", "AB", "BD", "DA"}
    assert keys("neural r(any, any).", "[A] is alone.") == []
    speech = '[A] told [B] "Go." [C] stayed. "Wait for [D]!" said [E].'
    assert keys("neural r(any, any).", speech) == ["AB", "DE"]
    with pytest.raises(ruleengine.Error, match=r"expected the indices \(any\)"):
        keys("neural r(any, any, any).", story)


def test_the_reader_serves_a_reasoner_and_never_sees_a_name():
    kb = ruleengine.loads(RULES)
    reader, reasoner = NameReader(kb), Reasoner(kb)
    read = reader(["[Ann] towers over [Bo].", "[Cy] towers over [Ann].", "[Ann] sat."])
    torch.testing.assert_close(read["says"].logits[0], read["says"].logits[1])
    asked = [[("Ann", "Bo")], [("Cy", "Ann")], []]
    Exact()(reasoner(**read, asked=asked), ["first", "first", None]).backward()
    assert all(parameter.grad.any() for parameter in reader.parameters())


def test_stories_are_learnt_and_conflicts_are_skipped(cli, quick):
    rows = [[*row, ""] for row in stories(100)]
    rows[0][-1] = "split"
    rows += [["[Ann] towers over [Ann].", "Ann, Bo", "first", part] for part in ("train", "test")]
    rows += [[*row, "test"] for row in stories(120)[-9:]]
    save(rows)
    status, _, errors = cli(*TRAIN)
    assert status == 1 and "--skip-conflicts" in errors and "table.csv.gz:103: " in errors
    assert "`above('Ann','Bo')` (main.rules:7) fails" in errors
    status, out, errors = cli(*TRAIN, "--skip-conflicts", "--epochs", 4)
    assert status == 0, errors
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["test_accuracy"] == 0.9 and metrics["history"][-1]["left_out"] == 0
    conflicts = list(csv.DictReader(Path("run/conflicts.csv").read_text().splitlines()))
    assert [(row["line"], row["asked"]) for row in conflicts] == [
        ("102", "Ann, Bo"),
        ("103", "Ann, Bo"),
    ]
    quotes = [line for line in out.splitlines() if "says(" in line]
    assert len(quotes) == 2
    for line in quotes:
        first, second = line.partition("says(")[2].replace("'", "").split(",")[:2]
        assert line.count('"') == 2 and line.index(f"[{first}]") < line.index(f"[{second}]")
    new = [["asked", "story"], ["Zo,Xi", "[Yu] looks up to [Xi]. [Yu] towers over [Zo]."]]
    assert ",second,0." in cli("predict", "run", save(new, "new.csv"))[1]


def test_stories_train_on_a_second_device(cli, quick):
    save(stories(20))
    with second_device(float64=False):
        status, _, errors = cli(*TRAIN, "--epochs", 1, "--window", 1, "--device", "sim")
    assert status == 0, errors


def facts_read(write, declaration, cells):
    write("")
    kb = ruleengine.loads(f"neural x. {declaration} output y/0. y :- x.")
    save([["x", "f", "answer"], *(["a text", cell, "yes"] for cell in cells)], "table.csv")
    task = TableTask(kb, "table.csv", TableOptions())
    examples = task.reader.examples(task.sheet, task.checker(task.sheet))
    problems = {line: cause for line, [cause] in task.sheet.problems.items()}
    return [example.x.cells["f"] for example in examples], problems


def test_facts_are_read_as_people_write_them(write):
    cells = ["T, B", " a,b ; c , d;", "('Ann', 'Bo')", "[Ann], [Bo]", 'O\'Neil, "Lee, J"', "", "a"]
    assert facts_read(write, "facts f/2.", cells) == (
        [
            [("T", "B")],
            [("a", "b"), ("c", "d")],
            [("Ann", "Bo")],
            [("Ann", "Bo")],
            [("O'Neil", "Lee, J")],
            [],
        ],
        {
            8: "expected 2 values in each fact of `f`, got `a`; "
            "part the values by commas, and the facts by semicolons"
        },
    )


def test_each_argument_of_the_facts_has_one_type(write):
    found, problems = facts_read(write, "facts f/2.", ["007, 1; 12, 2", "9, 3", "5, x"])
    assert found == [[("007", 1), ("12", 2)], [("9", 3)]] and "expected a number" in problems[4]
    assert facts_read(write, "facts f(n: number).", ["007; $5"])[0] == [[(7,), (5,)]]


@pytest.mark.parametrize(
    ("row", "options", "words"),
    [
        (["She is tall.", "Ann, Bo", "first"], "", ":22: no name was found in the text"),
        (["", "Ann, Bo", "first"], "", ":22: `story` is empty"),
        (None, "--method end-to-end", "reads no story"),
    ],
)
def test_misuse_is_explained(cli, quick, row, options, words):
    save(stories(20) + [row] * bool(row))
    status, out, errors = cli(*TRAIN, *options.split())
    assert status == 1 and words in errors and "epoch" not in out


def test_the_method_proofs_learns_links_among_unrelated_names(cli, quick, write):
    write(RULES.replace("shorter}", "shorter, none}"))
    save(stories(100))
    status, out, errors = cli(*TRAIN, "--method", "proofs", "--window", 1, "--epochs", 12)
    assert status == 0 and "test accuracy 100.0%" in out and '"[' in out, errors


@pytest.mark.parametrize(
    "more", ["never above(A, A).", "answer(neither) :- asked(A, B), \\+ above(A, B)."]
)
def test_the_method_proofs_refuses_in_its_own_words(cli, quick, write, more):
    write(RULES + more)
    save(stories(20))
    status, _, errors = cli(*TRAIN, "--method", "proofs")
    assert status == 1 and "does not work with --method proofs; leave that option out" in errors


def test_stories_that_conflict_suggest_a_window(cli, quick):
    save([*stories(20), ["[Ann] is tall. She towers over [Bo].", "Ann, Bo", "first"]])
    assert "--window also pairs" in cli(*TRAIN)[2]


def test_a_shortcut_in_stories_names_no_rows_to_label(cli, quick, write):
    write(
        RULES.replace("shorter}", "shorter, bigger}").replace(
            "taller) ;", "taller) ; says(A, B, bigger) ;"
        )
    )
    save(stories(60))
    status, out, errors = cli(*TRAIN, "--epochs", 6)
    assert status == 0 and "A story's keys take no labels" in out and "To settle" not in out, errors


def test_the_method_proofs_asks_for_no_link_beyond_a_right_chain():
    """Every two names may be linked here, so the rules are cyclic."""
    task = Task()
    task.rules = ruleengine.load(Path(__file__).parents[2] / "benchmarks/rules/family.rules")
    task.inference, task.network, task.inputs = "best", torch.nn.Identity, lambda _, xs: xs[0]
    learner, classes = ProofsLearner(task, None), task.rules.classes("link")
    pairs = ["AB", "BC", "CD", "AC", "AD", "BD"]
    for chain, answer in [
        ("spouse child child", "grandson"),
        ("parent child child", "nephew"),
        ("sibling parent parent", "grandfather"),
        ("child sibling pibling", "brother"),
        ("parent sibling sibling", "uncle"),
        ("sibling sibling sibling", "brother"),
    ]:
        read = torch.tensor([list(map(classes.index, [*chain.split(), *["none"] * 3]))])
        inputs = {
            "link": Keyed([list(map(tuple, pairs))], 12.0 * torch.eye(len(classes))[read]),
            "gender": Keyed([["D"]], torch.tensor([[[12.0, 0.0]]])),
            "asked": [[("A", "D")]],
        }
        [loss], _ = learner([Example(inputs, answer)])
        # A certain answer has a proof for each of up to two bracketings. It pays for the score of
        # "no answer", and for the answers that follow if a link was stated backwards.
        rivals = learner.reasoner(**inputs).log_probs.exp().sum().item() - 1
        least, most = math.log(1 + 0.1 / (2 * 1.03**3)), math.log(1.1 + 2 * rivals)
        # Each of its links costs 0.02, and 0.01 of the mean surprise at its eight classes.
        assert least - 1e-3 < loss.item() - 3 * (0.02 + 0.01 * 12 * 7 / 8) < most + 1e-3


def test_a_key_of_a_very_long_sentence_is_read_from_the_words_near_its_names():
    def passages(count):
        story = story_in(" and ".join(f"[N{number}]" for number in range(count)) + " met.")
        return list(map(story.passage, story.mentions_by_key(KeyForm(2, False, 0)).values()))

    assert {len(each.split()) for each in passages(20)} == {41}
    long = passages(100)
    assert max(len(each.split()) for each in long) == 22
    assert all("<first>" in each and "<second>" in each for each in long)


def plain(text):
    return re.sub(r"[][]", "", text)


def test_a_run_learns_from_plain_stories_and_questions(cli, quick, write):
    write(RULES.replace("asked/2", "asked/2 from question"))
    Path("names.txt").write_text("old oak\n")
    rows = [["story", "question", "answer"]]
    for story, asked, answer in stories(100)[1:]:
        question = "Who is taller, {} or {}?".format(*asked.split(", "))
        rows.append([plain(x).replace("7", "the old oak") for x in (story, question, answer)])
    save(rows)
    status, out, errors = cli(*TRAIN, "--names", "names.txt", "--epochs", 4)
    assert status == 0 and "test accuracy 100.0%" in out, errors
    [commonest] = re.findall(r"names found: 6; the commonest: (.*)", out)
    assert {*commonest.split(", ")} == {"Ann", "Bo", "Cy", "Di", "Ed", "old oak"}

    Path("names.txt").write_text("elm\n")
    assert "other --names" in cli(*TRAIN, "--names", "names.txt", "--resume")[2]
    assert cli(*TRAIN, "--resume", "--epochs", 5)[0] == 0

    story = "Yu looks up to the Old Oak. Yu towers over Tall."
    new = [
        {"story": story, "question": q} for q in ("Tall or the old oak?", "Is Tall over Yu?", "Yu?")
    ]
    new[0]["question"] = "Is it Tall or the old oak?"
    first, second, third = load_run("run").predict(new)
    assert first.predicted == second.predicted == "second"
    assert "expected 2 names in `question`, found Yu" in third.reason

    status, out, _ = cli("predict", "run", story, "--query", "old oak", "Tall")
    assert status == 0 and out.startswith("answer: first") and '"[Yu] towers over [Tall]."' in out
    assert "the text has no Zed" in cli("predict", "run", story, "--query", "Yu", "Zed")[2]


def test_plain_stories_give_the_same_run_as_bracketed_ones(cli, quick):
    rows, answers = [[cell.replace("7", "Tall") for cell in row] for row in stories(30)], []
    # `Tall` is also a word, so it is a name only in the rows that ask about it.
    rows = [row for row in rows if ("Tall" in row[0]) == ("Tall" in row[1])]
    for name, spelt in [("marked", str), ("plain", plain)]:
        table = save([list(map(spelt, row)) for row in rows], f"{name}.csv")
        assert cli("train", "main.rules", "--data", table, "--out", name, "--epochs", 1)[0] == 0
        predicted = csv.DictReader(cli("predict", name, table)[1].splitlines())
        answers.append([(row["predicted"], row["probability"]) for row in predicted])
    assert answers[0] == answers[1] and len(answers[0]) == len(rows) - 1


REPEATED = "[Al] met [Bo] [Cy] saw [Bo]. Rain. Snow. Sun. [Di] left."


def test_an_encoder_pairs_any_two_near_mentions_and_old_weights_keep_their_keys():
    kb = ruleengine.loads("neural says(any, any) -> {up, none}. output y/0. y :- says(_, _, up).")
    reader = NameReader(kb, encoder="bilstm", window=1)
    [keys] = reader([REPEATED])["says"].keys
    assert keys == [("Al", "Bo"), ("Al", "Cy"), ("Bo", "Cy"), ("Cy", "Bo")]
    reader.load_state_dict(state := reader.state_dict())
    assert reader([REPEATED])["says"].keys == [keys]
    del state["by_mention"]
    reader.load_state_dict(state)
    assert reader([REPEATED])["says"].keys == [[*keys[:3], ("Bo", "Di")]]


@pytest.mark.parametrize("options", ["--tune", "--tune --encoder bilstm"])
def test_only_a_pretrained_model_can_be_tuned(cli, quick, options):
    save(stories(20))
    assert "--tune applies to a Hugging Face model" in cli(*TRAIN, *options.split())[2]


def test_the_method_proofs_refuses_sets_as_labels(cli, quick):
    save([*stories(20), ["[Ann] met [Bo].", "Ann, Bo", "{}"]])
    status, _, errors = cli(*TRAIN, "--method", "proofs")
    assert status == 1 and "has labels that are sets" in errors and "frozenset" not in errors
