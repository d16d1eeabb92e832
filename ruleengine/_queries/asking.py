"""Turns atoms given as text, and values for their variables, into a question."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

from .._analysis.argument_types import argument_types
from .._analysis.memo import once_per_program
from .._core import program as core
from .._diagnostics import Error, did_you_mean
from .._ground.question import Goals, Question, values_predicate
from .._ground.spelling import filled_in
from .._lower.checker import check_queries, check_query_types, parse_query
from .._syntax import tree
from .._values import Unread, Value, arithmetic_problem, from_python, show

_KEPT_QUERIES = 256
_parsed = lru_cache(_KEPT_QUERIES)(parse_query)


class Asking(NamedTuple):
    """With no atoms, it stands for the file's own queries."""

    atoms: tuple[str, ...] = ()
    values: Mapping[str, Value] = {}  # by variable

    @classmethod
    def of(cls, atoms: Iterable[str], values: Mapping[str, object] = {}) -> "Asking":
        """Check a caller's arguments."""
        atoms = tuple(atoms)
        for text in atoms:
            if not isinstance(text, str):
                raise Error(f'expected an atom as text, such as "path(a, X)", got {text!r}')
        known = [name for text in atoms for name in variables_in(text)] if values else []
        for name in values:
            if name not in known:
                advice = did_you_mean(
                    name, known, "a value goes with a variable, as in `p(X)`, X=1"
                )
                raise Error(f"the query has no variable `{name}`{advice}")
        return cls(atoms, {name: _as_value(name, values[name]) for name in sorted(values)})

    def about(self, atom: str) -> "Asking":
        """Ask about one atom, with the values that it has a use for."""
        own = variables_in(atom)
        return Asking((atom,), {name: v for name, v in self.values.items() if name in own})

    def spelt_out(self) -> list[str]:
        """Return the atoms with each value in place of its variable."""
        return [filled_in(text, self.values, show) if self.values else text for text in self.atoms]

    def question(self, program: core.Program, template: core.Program | None = None) -> Question:
        """Questions share a plan if they differ only in their values, or in a template's rows."""
        goals = _goals_of(template or program)(self.atoms, tuple(self.values))
        written = _written_names(template or program) if self.values else ()
        # Text from a form must not just fail `Amount > 1000`, as the rules' own `unknown` may.
        values = (
            Unread(value) if type(value) is str and value not in written else value
            for value in self.values.values()
        )
        return Question(goals.on(program) if template else goals, values=tuple(values))

    def check_types(self, goals: Goals) -> None:
        """Raise what the query would, if the values were written in it."""

        def bound(atom: core.Atom) -> core.Atom:
            args = (self.values.get(a.name, a) if isinstance(a, core.Var) else a for a in atom.args)
            return core.Atom(atom.predicate, tuple(args), atom.span)

        rules = []
        for rule in goals.extra_rules:
            # The first condition is the one that gives the values.
            body = (bound(x) if isinstance(x, core.Atom) else x for x in rule.body[1:])
            rules.append(replace(rule, head=bound(rule.head), body=tuple(body)))
        check_query_types(goals.program, rules, goals.queries)


def parsed_atom(text: str) -> tree.Term:
    return _parsed(text).head


@lru_cache(_KEPT_QUERIES)
def variables_in(text: str) -> tuple[str, ...]:
    terms = sorted(tree.walk([parsed_atom(text)]), key=lambda term: term.span.start)
    names = (term.name for term in terms if isinstance(term, tree.Variable))
    return tuple(name for name in dict.fromkeys(names) if name != "_")


def _as_value(name: str, item: object) -> Value:
    try:
        return from_python(item)
    except OverflowError as error:
        raise Error(f"`{name}`: {arithmetic_problem(error)[1]}") from None
    except ValueError:
        expected = "a name, a number, a date, a list or a term"
        raise Error(f"expected {expected} for `{name}`, got {item!r:.60}") from None


@once_per_program
def _written_names(program: core.Program) -> set[str]:
    """Return the names that stand in the rules and in their types."""
    found: list[object] = [each for own in argument_types(program).values() for each in own.members]
    for rule in program.rules:
        found += [*rule.head.args, *core.expressions_in(rule.body)]
    return {each for each in found if isinstance(each, str)}


@once_per_program
def _goals_of(program: core.Program) -> Callable[[tuple[str, ...], tuple[str, ...]], Goals]:
    return lru_cache(_KEPT_QUERIES)(partial(_lowered, program))


def _lowered(program: core.Program, atoms: tuple[str, ...], names: tuple[str, ...]) -> Goals:
    queries, given = list(map(_parsed, atoms)), list[core.Atom]()
    if names:
        variables = tuple(map(core.Var, names))
        given.append(core.Atom(values_predicate(len(names)), variables, queries[0].span))
    asked = check_queries(program, queries, tuple(given))
    goals = tuple(asked.queries or program.queries)
    return Goals(program, queries=goals, extra_rules=tuple(asked.rules))
