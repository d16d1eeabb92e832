"""How language 2 guessed that a program used a name such as `floor` for terms of its own."""

import re
from collections.abc import Collection, Iterable, Iterator

from .._syntax import tree

_OF_DATES = {("year", 1), ("month", 1), ("day", 1)}
FUNCTIONS_OF_LANGUAGE_2 = {("round", 1), ("round", 2), ("floor", 1), ("lower", 1), ("concat", 2)}
FUNCTIONS_OF_LANGUAGE_2 |= _OF_DATES
_NAMES = {name for name, _ in FUNCTIONS_OF_LANGUAGE_2}
_CALL = re.compile(rf"(?:{'|'.join(_NAMES)})\s*\(")
_STRUCTURES = ("[]", "[|]", "{}", "|")
_AROUND_ATOMS = (",", ";", "\\+", "::")


def own_terms(statements: Iterable[tree.Statement]) -> set[str]:
    """Return, as in `floor/1`, those that are taken apart, nested, or written as plain data.

    Return too, as in `floor`, those that name a predicate or a type.
    """
    found = set[str]()
    for statement in statements:
        if isinstance(statement, tree.TestBlock):
            found |= own_terms(statement.items) - _NAMES
            continue
        found |= _NAMES.intersection(_defined(statement))
        if _CALL.search(statement.span.text):
            found.update(_in_statement(statement))
    return found


def _defined(statement: tree.Statement) -> list[str]:
    heads: list[tree.Term] = []
    match statement:
        case tree.FactRun():
            return [name for name, _, _ in statement.items]
        case tree.Declaration(keyword="relations"):
            heads = list(tree.walk(tree.terms_of(statement)))
        case tree.Declaration() if statement.keyword not in ("output", "function"):
            heads = [statement.name]
        case tree.Clause():
            heads = list(_conditions(statement.head))
        case tree.Equivalence():
            heads = [*_conditions(statement.left), *_conditions(statement.right)]
    return [head.name for head in heads if isinstance(head, tree.Compound)]


def _signature(use: tree.Compound) -> str:
    return f"{use.name}/{len(use.args)}"


def is_own_term(name: str, arity: int, own: Collection[str]) -> bool:
    """A predicate or a type called `month` left `month(D)` alone."""
    return f"{name}/{arity}" in own or (name in own and (name, arity) not in _OF_DATES)


def _in_statement(statement: tree.Statement) -> Iterator[str]:
    parts = tree.terms_of(statement)
    if isinstance(statement, tree.Declaration):
        yield from (_signature(use) for use in _uses(parts[1:]) if _is_data(use))
        return
    conditions = [each for part in parts for each in _conditions(part)]
    heads = list(_conditions(statement.head)) if isinstance(statement, tree.Clause) else []
    bound = {name for each in conditions[len(heads) :] for name in _bound(each)}
    for place, condition in enumerate(conditions):
        is_head, is_atom = place < len(heads), isinstance(condition, tree.Compound)
        known = bound | _bound(condition) if is_head else bound
        if not is_atom and any(isinstance(arg, tree.Numeral) for arg in condition.args):
            continue  # a number cannot be taken apart
        for use in _uses(_arguments(condition)):
            names = {term.name for term in tree.walk([use]) if isinstance(term, tree.Variable)}
            is_constant = is_atom and not names and _is_data(use)
            is_nested = is_head and _recurs(use, names, condition, conditions[len(heads) :])
            if is_constant or is_nested or "_" in names or not names <= known:
                yield _signature(use)


def _conditions(term: tree.Term) -> Iterator[tree.Term]:
    """Yield the atoms and comparisons of a head or a body."""
    is_directive = isinstance(term, tree.Compound) and term.name in ("query", "evidence")
    if is_directive or (isinstance(term, tree.Operation) and term.operator in _AROUND_ATOMS):
        for arg in term.args:
            yield from _conditions(arg)
        return
    yield term
    for arg in term.args:
        if isinstance(arg, tree.Aggregation):
            yield from _conditions(arg.args[-1])


def _arguments(condition: tree.Term) -> tuple[tree.Term, ...]:
    """Return the parts of a condition that may be terms."""
    if isinstance(condition, tree.Operation) and condition.operator in ("is", "in"):
        return condition.args[:1]
    is_equation = isinstance(condition, tree.Operation) and condition.operator == "="
    return condition.args if is_equation or isinstance(condition, tree.Compound) else ()


def _is_use(term: tree.Term) -> bool:
    return (
        isinstance(term, tree.Compound) and (term.name, len(term.args)) in FUNCTIONS_OF_LANGUAGE_2
    )


def _leaves(terms: Iterable[tree.Term]) -> Iterator[tree.Term]:
    """Yield what stands inside lists and other terms."""
    for term in terms:
        is_structure = isinstance(term, tree.Operation) and term.operator in _STRUCTURES
        if is_structure or (isinstance(term, tree.Compound) and not _is_use(term)):
            yield from _leaves(term.args)
        else:
            yield term


def _uses(terms: Iterable[tree.Term]) -> list[tree.Compound]:
    return [term for term in _leaves(terms) if isinstance(term, tree.Compound)]


def _bound(condition: tree.Term) -> set[str]:
    return {term.name for term in _leaves(_arguments(condition)) if isinstance(term, tree.Variable)}


def _is_data(use: tree.Compound) -> bool:
    """Nobody writes `floor(3)` to compute, unlike `round(2.5)` and `round(1234, -2)`."""
    if (use.name, len(use.args)) in _OF_DATES:
        return False
    if use.name == "round" and len(use.args) == 2 and use.args[1].span.text.startswith("-"):
        return False
    return not any(
        (isinstance(term, tree.Numeral) and not isinstance(term.value, int))
        or (isinstance(term, tree.Operation) and term.operator == "/")
        for term in tree.walk([use])
    )


def _recurs(use: tree.Compound, names: set[str], head: tree.Term, body: list[tree.Term]) -> bool:
    """As in `size(concat(A, B), ...) :- size(A, ...)`."""
    if not isinstance(head, tree.Compound) or use not in head.args:
        return False
    position = head.args.index(use)
    calls = (c for c in body if isinstance(c, tree.Compound) and c.name == head.name)
    args = (call.args[position] for call in calls if len(call.args) == len(head.args))
    return any(isinstance(arg, tree.Variable) and arg.name in names for arg in args)
