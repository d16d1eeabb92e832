"""Writes each bAbI task as a user's own table: `babi_tables.py FOLDER OUT`.

A row has the sentences before a question, the question and its answer. The numbers of the
supporting lines are dropped. Every tenth story of the training file is held out for validation.
`rules/babi` has the rules of each task, and the list of names.
"""

import csv
import gzip
import sys
from collections.abc import Iterator
from pathlib import Path

STORIES_TO_ONE_HELD = 10


def questions(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each question's story, and its row."""
    stories, sentences = 0, list[str]()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        for line in file:
            number, _, rest = line.partition(" ")
            text, *answered = (part.strip() for part in rest.split("\t"))
            if number == "1":
                stories, sentences = stories + 1, []
            if not answered:
                sentences.append(text)
                continue
            answer = f"{{{answered[0]}}}" if "," in answered[0] else answered[0]
            yield stories, [" ".join(sentences), text, answer]


def write_table(training: Path, out: Path) -> None:
    test = training.with_name(training.name.replace("_train", "_test"))
    with out.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["story", "question", "answer", "split"])
        for story, row in questions(training):
            writer.writerow([*row, "train" if story % STORIES_TO_ONE_HELD else "valid"])
        writer.writerows([*row, "test"] for _, row in questions(test))


if __name__ == "__main__":
    folder, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    for path in sorted(folder.glob("qa*_train.txt*")):
        write_table(path, out / f"{path.name.partition('_')[0]}.csv")
