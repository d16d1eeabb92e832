"""Lists the type that a declaration gives each argument, and compares such types."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._core import program as core
from .._core.program import ArgumentType, Predicate
from .._values import Missing, Row, Value, kind_of, show_some
from .memo import once_per_program


class Place(NamedTuple):
    """One argument of a predicate."""

    predicate: Predicate
    position: int


def places_of(predicate: Predicate) -> list[Place]:
    return [Place(predicate, position) for position in range(predicate.arity)]


def place_of_type(name: str) -> Place:
    """Return the place that stands for `X in name`."""
    return Place(Predicate(name, 1, core.Role.BUILT_IN), 0)


@once_per_program
def argument_types(program: core.Program) -> dict[Place, ArgumentType]:
    """A column is here only if it lists its values, is a table's one key or refers to one."""
    found = {}
    for place, members in _listed(program):
        text = next((n for n, own in program.types.items() if own == members), None)
        found[place] = ArgumentType(text or f"{{{show_some(members, 4)}}}", members)
    for name, headings in program.headings.items():
        for place, heading in zip(places_of(Predicate(name, len(headings))), headings, strict=True):
            table = heading.references or name * (program.key_of(name) == (place.position,))
            if table and place not in found:
                found[place] = ArgumentType(table, tables=(table,))
    for derived in program.derived.values():
        for place, own in zip(places_of(derived.predicate), derived.types, strict=True):
            if "any" not in own.kinds:
                found[place] = _with_listed_keys(program, own)
    return found


def listed_members(program: core.Program, predicate: Predicate) -> dict[int, Row | None]:
    """Return the type of each argument of an input, relation or output; None is an `int` index."""
    declared = program.inputs.get(predicate.name)
    if declared and declared.arity == predicate.arity:
        classes = [] if declared.classes is None else [declared.classes]
        types = enumerate([*declared.indices, *classes])
        return {position: own for position, own in types if not isinstance(own, core.Index)}
    if predicate.arity == 3 and predicate.name in program.relations:
        return {2: program.types[predicate.name]}
    for output in program.outputs:
        if output.predicate == predicate:
            return dict(enumerate(output.types or ()))
    return {}


def _listed(program: core.Program) -> Iterator[tuple[Place, Row]]:
    for name, members in program.types.items():
        yield place_of_type(name), members
    for name in program.relations:
        yield Place(Predicate(name, 3), 2), program.types[name]
    for output in program.outputs:
        if output.types:
            yield from zip(places_of(output.predicate), output.types, strict=True)
    for declared in program.inputs.values():
        if declared.kind != "reasoned":  # its type holds only while it has logits
            for position, own in enumerate([*declared.indices, declared.classes]):
                if isinstance(own, tuple):
                    yield Place(declared.predicate, position), own
    for name, headings in program.headings.items():
        for heading in headings:
            if isinstance(heading.type, tuple):
                yield Place(Predicate(name, len(headings)), heading.position), heading.type


def _with_listed_keys(program: core.Program, written: ArgumentType) -> ArgumentType:
    """A table whose key lists its values has no others."""
    members, tables = written.members, []
    for table in written.tables:
        if isinstance(listed := program.headings[table][program.key_of(table)[0]].type, tuple):
            members += listed
        else:
            tables.append(table)
    return ArgumentType(written.text, members, tuple(tables), written.kinds)


def admits(declared: ArgumentType, value: Value) -> bool:
    """Any value may yet become a table's key."""
    if declared.tables or isinstance(value, Missing) or value in declared.member_set:
        return True
    kind = "name" if isinstance(value, str) else kind_of(value)
    return kind in declared.kinds or (isinstance(value, int) and "whole" in declared.kinds)


def root_table(program: core.Program, table: str) -> str:
    """The keys of `facts vip(key id: customer)` are those of `customer`."""
    while referred := program.headings[table][program.key_of(table)[0]].references:
        table = referred
    return table


def overlap(program: core.Program, one: ArgumentType, other: ArgumentType) -> bool:
    """Whether the declarations say that a value can be of both types."""
    roots = [{root_table(program, t) for t in own.tables} for own in (one, other)]
    kinds = [{"number" if k == "whole" else k for k in own.kinds} for own in (one, other)]
    if (
        roots[0] & roots[1]
        or kinds[0] & kinds[1]
        or not one.member_set.isdisjoint(other.member_set)
    ):
        return True
    return any(
        admits(ArgumentType("", kinds=wide.kinds), member)
        for wide, listed in ((one, other), (other, one))
        if wide.kinds
        for member in listed.members
    )


def union(types: Iterable[ArgumentType]) -> ArgumentType:
    first, *others = types
    if not others:
        return first
    rest = union(others)
    return ArgumentType(
        " | ".join(dict.fromkeys([first.text, *rest.text.split(" | ")])),
        tuple(dict.fromkeys(first.members + rest.members)),
        tuple(dict.fromkeys(first.tables + rest.tables)),
        tuple(dict.fromkeys(first.kinds + rest.kinds)),
    )


def is_own_key(program: core.Program, place: Place) -> bool:
    """Whether this is a key column that refers to no other table."""
    headings = program.headings.get(place.predicate.name, ())
    if len(headings) != place.predicate.arity:
        return False
    return headings[place.position].is_key and not headings[place.position].references


@once_per_program
def tables_used_as_types(program: core.Program) -> set[str]:
    referred = {each.references for headings in program.headings.values() for each in headings}
    arguments = (own for derived in program.derived.values() for own in derived.types)
    return referred.union(*(own.tables for own in arguments))
