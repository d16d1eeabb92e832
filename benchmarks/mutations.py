"""Changes one clause of a rule file by its tokens alone, into a mistake or an equal clause."""

import random
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_TOKEN = re.compile(r"\d{4}-\d\d-\d\d|\d+(?:\.\d+)?|\w+|:-|\\\+|=:=|=<|>=|\\=|\S")
# The policies begin each statement on a new line, and indent the rest of it.
_STATEMENT = re.compile(r"^\w.*(?:\n[ }].*)*", re.MULTILINE)
_ORDERINGS = {"<": ">", ">": "<", "=<": ">=", ">=": "=<"}
_OPPOSITES = {"<": ">=", ">=": "<", ">": "=<", "=<": ">"}
_LOOK_ALIKES = [
    [*_ORDERINGS],
    ["+", "-"],
    ["*", "/"],
    ["min", "max"],
    ["sum", "count"],
    ["\\=", "="],
]
_FUNCTIONS = ("min", "max", "sum", "count", "year", "missing")

Tokens = list[str]


class Clause(NamedTuple):
    """`others` are the tokens of all the clauses of its policy."""

    tokens: Tokens
    others: list[Tokens]

    def spliced(self, start: int, end: int, *new: str) -> Tokens:
        return [*self.tokens[:start], *new, *self.tokens[end:]]


def statements(text: str) -> list[re.Match[str]]:
    return list(_STATEMENT.finditer(text))


def is_clause(statement: str) -> bool:
    return bool(re.match(r"(?!query)\w+\(", statement))


def tokens_of(text: str) -> Tokens:
    return _TOKEN.findall(text)


def text_of(tokens: Tokens) -> str:
    return re.sub(r"(?<=\w) \(| (?=[,.)])|(?<=\() ", lambda gap: gap[0].strip(), " ".join(tokens))


def _parts(tokens: Tokens, start: int) -> list[tuple[int, int]]:
    """Return the ranges between the commas of the list that begins here."""
    parts, depth = [], 0
    for at in range(start, len(tokens)):
        depth += (tokens[at] in "({") - (tokens[at] in ")}")
        if depth < 0 or (depth == 0 and tokens[at] in (",", ".")):
            parts.append((start, at))
            if tokens[at] != ",":
                break
            start = at + 1
    return parts


def _atoms(tokens: Tokens) -> list[int]:
    names = (at for at, token in enumerate(tokens[:-1]) if token[0].islower())
    return [at for at in names if tokens[at + 1] == "(" and tokens[at] not in _FUNCTIONS]


def _constants(tokens: Tokens) -> list[int]:
    names = (at for at, token in enumerate(tokens[:-1]) if token[0].islower())
    return [at for at in names if tokens[at + 1] != "(" and tokens[at] not in ("is", "in")]


def _variables(tokens: Tokens) -> list[int]:
    return [at for at, token in enumerate(tokens) if token[0].isupper()]


def _conditions(tokens: Tokens) -> list[tuple[int, int]]:
    return _parts(tokens, tokens.index(":-") + 1) if ":-" in tokens else []


def _without(clause: Clause, parts: list[tuple[int, int]]) -> Iterator[Tokens]:
    for number, (start, end) in enumerate(parts if len(parts) > 1 else ()):
        yield clause.spliced(start - 1, end) if number else clause.spliced(start, end + 1)


def _misspelt(clause: Clause, places: list[int], dice: random.Random) -> Iterator[Tokens]:
    for at in places:
        word = clause.tokens[at]
        cut = dice.randrange(1, len(word))
        before, letter, after = word[:cut], word[cut], word[cut + 1 :]
        slips = {
            before + after,
            before + letter * 2 + after,
            before + after[:1] + letter + after[1:],
        }
        slips.add(before + dice.choice("aeinorst") + after)
        yield clause.spliced(at, at + 1, dice.choice(sorted(slips - {word})))


def misspelt_predicate(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    return _misspelt(clause, _atoms(clause.tokens), dice)


def misspelt_constant(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    return _misspelt(clause, _constants(clause.tokens), dice)


def misspelt_variable(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    return _misspelt(clause, _variables(clause.tokens), dice)


def other_predicate(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    heads = sorted({(other[0], len(_parts(other, 2))) for other in clause.others})
    for at in _atoms(clause.tokens):
        own = clause.tokens[at], len(_parts(clause.tokens, at + 2))
        if names := [name for name, arity in heads if name != own[0] and arity == own[1]]:
            yield clause.spliced(at, at + 1, dice.choice(names))


def other_constant(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    """Take one that another clause has in the same predicate, as a slip in copying would."""

    def with_predicates(tokens: Tokens) -> list[tuple[str, int]]:
        atoms = _atoms(tokens)
        return [(tokens[max(a for a in atoms if a < at)], at) for at in _constants(tokens)]

    known = {(name, other[at]) for other in clause.others for name, at in with_predicates(other)}
    for name, at in with_predicates(clause.tokens):
        if words := sorted(w for own, w in known if own == name and w != clause.tokens[at]):
            yield clause.spliced(at, at + 1, dice.choice(words))


def other_variable(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    names = {clause.tokens[at] for at in _variables(clause.tokens)}
    for at in _variables(clause.tokens) if len(names) > 1 else ():
        yield clause.spliced(at, at + 1, dice.choice(sorted(names - {clause.tokens[at]})))


def blank_for_a_variable(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    return (clause.spliced(at, at + 1, "_") for at in _variables(clause.tokens))


def other_operator(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    for at, token in enumerate(clause.tokens):
        for group in (group for group in _LOOK_ALIKES if token in group):
            yield clause.spliced(at, at + 1, dice.choice([each for each in group if each != token]))


def other_number(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    for at, token in enumerate(clause.tokens):
        if re.fullmatch(r"[\d.]*\d", token):
            number = float(token)
            new = dice.choice([number + 1, abs(number - 1), number * 10 or 10])
            yield clause.spliced(at, at + 1, f"{new:g}")


def swapped_arguments(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    tokens = clause.tokens
    for at in _atoms(tokens):
        if len(args := _parts(tokens, at + 2)) > 1:
            (start, middle), (second, end) = sorted(dice.sample(args, 2))
            new = [*tokens[second:end], *tokens[middle:second], *tokens[start:middle]]
            yield clause.spliced(start, end, *new)


def lost_argument(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    for at in _atoms(clause.tokens):
        yield from _without(clause, _parts(clause.tokens, at + 2))


def lost_condition(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    return _without(clause, _conditions(clause.tokens))


def lost_negation(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    return (clause.spliced(at, at + 1) for at, token in enumerate(clause.tokens) if token == "\\+")


def lost_clause(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    yield []


def renamed_variable(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    for name in sorted({clause.tokens[at] for at in _variables(clause.tokens)}):
        yield [f"The{name}" if token == name else token for token in clause.tokens]


def reordered_conditions(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    if len(parts := _conditions(clause.tokens)) > 1:
        backwards = [
            token for start, end in parts[::-1] for token in (*clause.tokens[start:end], ",")
        ]
        yield clause.spliced(parts[0][0], -1, *backwards[:-1])


def _comparisons(tokens: Tokens) -> Iterator[tuple[int, int, int]]:
    for start, end in _conditions(tokens):
        if "(" not in tokens[start:end]:
            yield from ((start, at, end) for at in range(start, end) if tokens[at] in _ORDERINGS)


def mirrored_comparison(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    tokens = clause.tokens
    for start, at, end in _comparisons(tokens):
        yield clause.spliced(
            start, end, *tokens[at + 1 : end], _ORDERINGS[tokens[at]], *tokens[start:at]
        )


def negated_opposite(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    tokens = clause.tokens
    for start, at, _ in _comparisons(tokens):
        yield clause.spliced(start, at + 1, "\\+", *tokens[start:at], _OPPOSITES[tokens[at]])


def split_into_cases(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    tokens = clause.tokens
    for start, at, _ in _comparisons(tokens):
        if tokens[at + 1].isdigit():
            low, high = ([",", *tokens[start:at], sign, "7", "."] for sign in ("<", ">="))
            yield [*tokens[:-1], *low, *tokens[:-1], *high]


def extracted_helper(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    tokens = clause.tokens
    if ":-" in tokens:
        neck = tokens.index(":-")
        names = ", ".join(dict.fromkeys(tokens[at] for at in _variables(tokens[:neck])))
        helper = tokens_of(f"applies({names})")
        yield [*tokens[: neck + 1], *helper, ".", *helper, *tokens[neck:]]


def commuted_arithmetic(clause: Clause, dice: random.Random) -> Iterator[Tokens]:
    tokens = clause.tokens
    for start, end in _parts(tokens, 2):
        if end - start == 3 and tokens[start + 1] in "+*":
            yield clause.spliced(start, end, *tokens[start:end][::-1])
        if end - start > 2 and not {"Day", "Placed"} & {*tokens[start:end]}:  # no dates
            yield clause.spliced(start, end, "(", *tokens[start:end], ")", "*", "3", "/", "3")


Change = Callable[[Clause, random.Random], Iterator[Tokens]]
MISTAKES: list[Change] = [
    *(misspelt_predicate, misspelt_constant, misspelt_variable),
    *(other_predicate, other_constant, other_variable, blank_for_a_variable),
    *(other_operator, other_number, swapped_arguments),
    *(lost_argument, lost_condition, lost_negation, lost_clause),
]
REWRITES: list[Change] = [
    *(renamed_variable, reordered_conditions, mirrored_comparison, negated_opposite),
    *(split_into_cases, extracted_helper, commuted_arithmetic),
]
