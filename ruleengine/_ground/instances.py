"""Reads one instance of a rule back from a ground program: its values, and the rows behind it."""

from collections.abc import Container, Mapping

from .._core.program import Atom, Predicate, Role, Rule, Var, expressions_of
from .._values import Value, show_decimal
from .program import GroundBody, GroundProgram
from .spelling import atom_in_decimals

_MAX_ROWS = 4


def premises_of(ground: GroundProgram, rule: Rule, body: GroundBody) -> dict[int, int]:
    """Return the ground atom behind each atom of a rule's body, by its position there."""
    found, premises = {}, (literal for literal in body if literal >= 0)
    for position, atom in enumerate(rule.body):
        if isinstance(atom, Atom):
            own = next((x for x in premises if ground.predicates[x] == atom.predicate), None)
            if own is not None:
                found[position] = own
    return found


def bindings_of(ground: GroundProgram, head: int, rule: Rule, body: GroundBody) -> dict[str, Value]:
    """Return the written variables that are plain arguments of the head or of a premise."""
    pairs = list(zip(rule.head.args, ground.rows[head], strict=True))
    for position, premise in premises_of(ground, rule, body).items():
        pairs += zip(expressions_of(rule.body[position]), ground.rows[premise], strict=True)
    return {
        arg.name: value
        for arg, value in pairs
        if isinstance(arg, Var) and "#" not in arg.name and value is not None
    }


def with_bindings(bindings: Mapping[str, Value]) -> str:
    listed = ", ".join(f"{name} = {show_decimal(value)}" for name, value in bindings.items())
    return f"with {listed}" if listed else ""


def describe(ground: GroundProgram, head: int, number: int) -> str:
    """Return, for a message, the values of one of an atom's bodies and the atoms that it used."""
    rule, body = ground.origins[head][number], ground.bodies[head][number]
    values = with_bindings(bindings_of(ground, head, rule, body)) if rule else ""
    premises = [x for x in body if x >= 0 and ground.predicates[x].role is Role.PLAIN]
    rows = [atom for atom in facts_under(ground, body, ground.stored) if atom not in premises]
    parts = [values]
    if premises:
        parts.append(f"by {', '.join(placed(ground, atom) for atom in premises[:_MAX_ROWS])}")
    if rows:
        listed = ", ".join(placed(ground, atom) for atom in rows[:_MAX_ROWS])
        parts.append(f"from {listed}{', ...' if len(rows) > _MAX_ROWS else ''}")
    return " ".join(filter(None, parts))


def facts_under(
    ground: GroundProgram, body: GroundBody, predicates: Container[Predicate]
) -> list[int]:
    """Return these predicates' atoms in the first proof of each premise, the nearest first."""
    queue, seen = list(body), set(body)
    for literal in queue:
        if literal >= 0 and ground.bodies[literal]:
            fresh = [x for x in dict.fromkeys(ground.bodies[literal][0]) if x not in seen]
            seen.update(fresh)
            queue += fresh
    return [x for x in queue if x >= 0 and ground.predicates[x] in predicates]


def placed(ground: GroundProgram, atom: int) -> str:
    predicate, row = ground.predicates[atom], ground.rows[atom]
    label, rule = atom_in_decimals(predicate.name, row), next(iter(ground.origins[atom]), None)
    if predicate in ground.stored:
        return f"`{label}` ({ground.stored[predicate].place(row)})"
    return f"`{label}` ({rule.span.place})" if rule and not rule.silent else f"`{label}`"
