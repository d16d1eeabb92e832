"""Writes small data sets in the layouts of CLUTRR and TimeBank-Dense, in words of our own."""

import csv
import random
from itertools import combinations, pairwise
from xml.etree.ElementTree import Element, ElementTree, SubElement

from ruleengine.neural._recipes.temporal import timebank

NAMES = {
    "male": ["Abe", "Bo", "Carl", "Dan", "Eli", "Fred"],
    "female": ["Ann", "Bea", "Cy", "Dora", "Eve", "Fay"],
}
WORDS = {
    "child": ("son", "daughter"),
    "parent": ("father", "mother"),
    "sibling": ("brother", "sister"),
    "grandchild": ("grandson", "granddaughter"),
    "grandparent": ("grandfather", "grandmother"),
    "pibling": ("uncle", "aunt"),
    "nibling": ("nephew", "niece"),
}
CHAINS = {
    "child child": "grandchild",
    "child sibling": "child",
    "parent parent": "grandparent",
    "parent sibling": "pibling",
    "sibling child": "nibling",
    "sibling parent": "parent",
    "sibling sibling": "sibling",
    "child child sibling": "grandchild",
    "sibling parent parent": "grandparent",
    "sibling sibling child": "nibling",
}
SENTENCES = [
    "[{a}] called her {r} [{b}].",
    "[{a}] and her {r} [{b}] baked bread.",
    "[{b}] is the {r} of [{a}].",
]


def story(dice, is_easy=False):
    """An easy story has two hops, each told in the same words."""
    chain, answer = dice.choice(list(CHAINS.items())[: 7 if is_easy else None])
    genders = [dice.choice(list(NAMES)) for _ in range(len(chain.split()) + 1)]
    free = {gender: dice.sample(names, 4) for gender, names in NAMES.items()}
    people = [free[gender].pop() for gender in genders]
    labels = [WORDS[r][g == "female"] for r, g in zip(chain.split(), genders[1:], strict=True)]
    sentences = [
        dice.choice(SENTENCES[: 1 if is_easy else None])
        .format(a=a, b=b, r=r)
        .replace(" her ", f" {pronoun} ")
        for (a, b), r, pronoun in zip(
            pairwise(people), labels, [("his", "her")[g == "female"] for g in genders], strict=False
        )
    ]
    dice.shuffle(sentences)
    return {
        "story": " ".join(sentences),
        "query": repr((people[0], people[-1])),
        "target": WORDS[answer][genders[-1] == "female"],
        "story_edges": repr(list(pairwise(range(len(people))))),
        "edge_types": repr(labels),
        "genders": ",".join(map(":".join, zip(people, genders, strict=True))),
    }


def write_clutrr(folder, train=480, test=60, is_easy=False):
    dice = random.Random(0)
    for name, count in [("1.2,1.3_train.csv", train), ("1.3_test.csv", test)]:
        rows = [story(dice, is_easy) for _ in range(count)]
        with (folder / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    return folder


def write_timebank(folder, train=12):
    """Each document tells five events, in the order that they happened or in the reverse."""
    root, lines = Element("root", xmlns="http://chambers.com/corpusinfo"), []
    names = [f"doc{n}" for n in range(train)] + [*timebank.DEV[:2], *timebank.TEST[:2]]
    for number, name in enumerate(names):
        file = SubElement(root, "file", name=f"{name}.tml")
        SubElement(file, "timex", tid="t0")
        for event, verb in enumerate(["sang", "left", "ate", "slept", "won"]):
            entry = SubElement(file, "entry", sid=str(event))
            SubElement(entry, "sentence").text = f"{('Later', 'Earlier')[number % 2]} they {verb} ."
            SubElement(SubElement(entry, "events"), "event", id=f"e{event}", offset="3")
        lines += [f"{name}\te{a}\te{b}\t{'ba'[number % 2]}" for a, b in combinations(range(5), 2)]
        lines += [f"{name}\te0\tt0\tb", f"{name}\te1\tt0\tv"]
    ElementTree(root).write(folder / timebank._TEXTS)
    (folder / timebank._RELATIONS).write_text("\n".join(lines) + "\n")
    return folder
