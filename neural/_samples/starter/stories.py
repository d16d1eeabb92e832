"""The starter on stories: who came first in a made-up race."""

import random
from itertools import pairwise

RULES = """\
% Each row of table.csv has a story of a race, and asks about two of its runners.
% No sentence is labelled: the network learns what each one says from the answers.
type place = {ahead, behind}.
neural says(any, any) -> place from story.
facts asked/2.
output finished(place).

just_beat(A, B) :- says(A, B, ahead).
just_beat(A, B) :- says(B, A, behind).

beat(A, B) :- just_beat(A, B).
beat(A, C) :- just_beat(A, B), beat(B, C).

finished(ahead) :- asked(A, B), beat(A, B).
finished(behind) :- asked(A, B), beat(B, A).

test "two sentences" {
    says(ann, bo, ahead). says(cy, bo, behind). asked(cy, ann).
    expect finished(behind).
}
"""
_ROWS, _MOST_RUNNERS = 1_000, 4
_NAMES = ("Ann", "Bo", "Cy", "Di", "Eli", "Fay", "Gus", "Hal", "Ida", "Jo", "Kim", "Lu")
_SENTENCES = (
    "{winner} finished before {loser}.",
    "{winner} was faster than {loser}.",
    "{winner} overtook {loser} on the last lap.",
    "{winner} was not caught by {loser}.",
    "At the line, {winner} was ahead of {loser}.",
    "{loser} finished after {winner}.",
    "{loser} was slower than {winner}.",
    "{loser} was overtaken by {winner} on the last lap.",
    "{loser} could not catch {winner}.",
    "At the line, {loser} was behind {winner}.",
)


def rows() -> list[list[object]]:
    dice = random.Random(0)
    table: list[list[object]] = [["story", "asked", "answer"]]
    for _ in range(_ROWS):
        order = dice.sample(_NAMES, dice.randint(2, _MOST_RUNNERS))
        sentences = [
            dice.choice(_SENTENCES).format(winner=winner, loser=loser)
            for winner, loser in pairwise(order)
        ]
        dice.shuffle(sentences)
        asked = dice.sample([order[0], order[-1]], 2)
        answer = "ahead" if asked[0] == order[0] else "behind"
        table.append([" ".join(sentences), ", ".join(asked), answer])
    return table
