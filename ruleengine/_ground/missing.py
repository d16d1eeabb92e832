"""The errors for data that a rule cannot compute with: a missing value, or a divisor of 0."""

from collections.abc import Iterator, Mapping

from .._core.program import Atom, Expression, Rule, Var, atoms_of, variables
from .._diagnostics import RulesError, mistake
from .._source import Span
from .._values import Missing, Value
from .instances import facts_under, placed, with_bindings
from .store import Store

GIVEN = "<given>"  # how the place of a missing `given` number begins


def missing_value(missing: Missing, user: Span) -> RulesError:
    is_numbered = missing.column.isdigit()
    column = f"column {missing.column}" if is_numbered else f"`{missing.column}`"
    if missing.place.startswith(GIVEN):
        message = (
            f"{column} is NaN in some sample, but {user.quote} needs a number; test it with "
            "`missing(X)`, or leave such instances out by declaring it `-> number?`"
        )
        return mistake("missing-value", user, message)
    message = (
        f"{missing.place}: {column} has no value, but {user.quote} needs one; fill the cell, "
        "add the condition `\\+ missing(X)`, or leave such rows out with a `?` after the "
        "column's type, as in `amount: number?`"
    )
    return mistake("missing-value", user, message)


def zero_divisor(
    store: Store, rule: Rule, values: Mapping[str, Value], divisor: Expression, user: Span
) -> RulesError:
    """The rows that hold a 0 are named or, if it was computed, the nearest ones."""
    ground, program = store.draft, store.plan.program
    data = {*ground.stored, *program.facts.values()}
    data |= {each.predicate for each in program.inputs.values() if each.is_number}
    premises = tuple(x for atom, _ in atoms_of(rule.body) for x in _matches(store, atom, values))
    facts = facts_under(ground, premises, data)
    facts = list(dict.fromkeys([atom for atom in facts if 0 in ground.rows[atom]] or facts))
    source = ", ".join([*(placed(ground, atom) for atom in facts[:3]), *["..."] * bool(facts[3:])])
    own = {name: values[name] for name in variables([divisor]) if "#" not in name}
    example = f", such as `{divisor.name} \\= 0`" if isinstance(divisor, Var) and own else ""
    message = (
        f"{user.quote} divides by 0, {f'from {source}' if source else with_bindings(own)}; "
        f"correct the data, or add a condition that the divisor is not 0{example}"
    )
    if facts and (table := ground.stored.get(ground.predicates[facts[0]])):
        message = f"{table.place(ground.rows[facts[0]])}: {message}"
    return mistake("missing-value", user, message)


def _matches(store: Store, atom: Atom, values: Mapping[str, Value]) -> Iterator[int]:
    """Yield the ground atoms that agree with the values, unless those say nothing about them."""
    wanted = {n: values.get(a.name) if isinstance(a, Var) else a for n, a in enumerate(atom.args)}
    known = [(position, value) for position, value in wanted.items() if value is not None]
    if not values.keys().isdisjoint(variables(atom.args)):
        for row, number in store.relation(atom.predicate).listed():
            if all(row[position] == value for position, value in known):
                yield number
