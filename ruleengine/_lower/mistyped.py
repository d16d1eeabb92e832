"""Reports a constant outside a declared type, and a variable that is given two types."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import combinations, product
from operator import or_

from .._analysis.argument_types import (
    Place,
    admits,
    argument_types,
    is_own_key,
    overlap,
    places_of,
    tables_used_as_types,
)
from .._analysis.kinds import ANY, DATE, NAME, NUMBER, kind_of_expression, variable_kinds
from .._analysis.origins import Conditions, Origins, Use, all_conditions, is_constant, origins
from .._core import program as core
from .._diagnostics import Diagnostic, diagnose
from .._source import Check, Span
from .._values import Value, show, show_decimal, show_some
from .bodies import what_was_meant
from .gaps import bundled_sources
from .misuses import with_asked_atoms

_BITS = {"name": NAME, "number": NUMBER, "whole": NUMBER, "date": DATE}
_WORDS = {NAME: "a name", NUMBER: "a number", DATE: "a date"}
Meetings = set[tuple[Place, Place]]  # the places that a variable joins


def declared_type_errors(program: core.Program, rules: list[core.Rule]) -> Iterator[Diagnostic]:
    """Follow the declared types through the rules that pass their values on."""
    meetings: Meetings = set()
    library = bundled_sources(program)  # written for any types that their users declare
    for rule in with_asked_atoms(rules, program.queries) if argument_types(program) else ():
        if rule.span.source.is_held_to(Check.DECLARED_TYPES) and rule.span.source not in library:
            yield from list(_of_rule(program, rule, meetings)) or _kinds(program, rule)
    yield from _misspelt_in_heads(program, meetings) if meetings else ()
    for test in program.tests if program.parsed.main.is_held_to(Check.DECLARED_TYPES) else ():
        yield from _of_test(program, test)


def _of_test(program: core.Program, test: core.Test) -> Iterator[Diagnostic]:
    yield from constant_errors(program, test.rules, ())
    atoms = list(test.input_facts)
    for name, facts in test.tables.items():
        predicate, rows = core.Predicate(name, len(program.headings[name])), facts.rows.items()
        atoms += [core.Atom(predicate, row, at) for row, at in rows if isinstance(at, Span)]
    yield from _right_at_a_type(program, atoms)
    for atom in atoms:
        headings = program.headings.get(atom.predicate.name, ())
        for heading, value in zip(headings, atom.args, strict=False):
            kind = "whole" if heading.is_whole else heading.type
            if kind not in ("number", "whole", "date") or not is_constant(value):
                continue
            if not admits(core.ArgumentType("", kinds=(str(kind),)), value):
                message = f"{heading.label} is of the type `{kind}`, not `{show_decimal(value)}`"
                yield diagnose("wrong-type", span_of(value, atom.span), message)


def constant_errors(
    program: core.Program, rules: list[core.Rule], queries: Iterable[core.Query]
) -> Iterator[Diagnostic]:
    """A test or a caller may ask about any value, unless it stands right at a declared argument."""
    for rule in with_asked_atoms(rules, queries) if argument_types(program) else ():
        yield from _right_at_a_type(program, (a for a, _ in core.atoms_of((rule.head, *rule.body))))


def _right_at_a_type(program: core.Program, atoms: Iterable[core.Atom]) -> Iterator[Diagnostic]:
    types = argument_types(program)
    for atom in atoms:
        for position, arg in enumerate(atom.args):
            place = Place(atom.predicate, position)
            if place in types and is_constant(arg) and not admits(types[place], arg):
                yield _outside(program, arg, atom.span, [place])


def _of_rule(program: core.Program, rule: core.Rule, meetings: Meetings) -> Iterator[Diagnostic]:
    yield from _right_at_a_type(program, [rule.head])
    for conditions in all_conditions(program, rule) if rule.body else ():
        head = _declared_head(program, rule) if conditions.body is rule.body else {}
        yield from _constants(program, conditions, head)
        yield from _variables(program, rule, conditions, head, meetings)


def _declared_head(program: core.Program, rule: core.Rule) -> dict[str, list[Use]]:
    found: dict[str, list[Use]] = {}
    for place, arg in zip(places_of(rule.head.predicate), rule.head.args, strict=True):
        if isinstance(arg, core.Var) and place in argument_types(program):
            found.setdefault(arg.name, []).append(Use(place, rule.head.span))
    return found


def _constants(
    program: core.Program, conditions: Conditions, head: dict[str, list[Use]]
) -> Iterator[Diagnostic]:
    tests = [
        (arg, atom.span, [Place(atom.predicate, position)])
        for atom in conditions.atoms
        for position, arg in enumerate(atom.args)
        if is_constant(arg) and atom.predicate.role is not core.Role.STATED
    ]
    for name, value, span, binds in conditions.comparands:
        uses = conditions.uses.get(name) or (head.get(name, []) if binds else [])
        tests.append((value, span, [use.place for use in uses]))
    sources = origins(program)
    for value, span, places in tests:
        reached = [o for own in map(sources.of, places) if sources.are_closed(own) for o in own]
        if not reached or any(_gives(sources, origin, value) for origin in reached):
            continue
        declared = sorted({place for place in reached if place in sources.types})
        # Rules that compute with a network's classes are often written for any range of them.
        if any(isinstance(value, str) or _is_of_data(program, place) for place in declared):
            others = [own for place in sorted(reached) for own in sources.constants.get(place, ())]
            yield _outside(program, value, span, declared, others)


def _gives(sources: Origins, origin: Place, value: Value) -> bool:
    if origin in sources.types:
        return admits(sources.types[origin], value)
    return value in sources.constants[origin]


def _misspelt_in_heads(program: core.Program, meetings: Meetings) -> Iterator[Diagnostic]:
    """Report a helper that lists members of the type that it meets, but for some near misses."""
    sources = origins(program)
    partners: dict[Place, set[Place]] = {}
    for place, partner in meetings:
        for origin in sources.of(place) & sources.constants.keys():
            partners.setdefault(origin, set()).add(partner)
    for origin, own in partners.items():
        typed = sorted(place for place in own if sources.type_at(place))
        stated = sources.constants[origin]
        strangers = [
            name
            for name in (stated if typed else ())
            if isinstance(name, str) and not any(_may_be(program, place, name) for place in typed)
        ]
        for place in typed if strangers else ():
            names = sources.names_at(place)
            if all(set(names.near(name)).difference(stated) for name in strangers):
                declared = sorted(sources.of(place))
                yield from (_outside(program, name, stated[name], declared) for name in strangers)
                break


def _may_be(program: core.Program, place: Place, value: Value) -> bool:
    declared = origins(program).type_at(place)
    return declared is None or admits(declared, value)


def _is_of_data(program: core.Program, place: Place) -> bool:
    return place.predicate in program.derived or place.predicate.name in program.headings


def _outside(
    program: core.Program,
    value: Value,
    span: Span,
    places: list[Place],
    others: Iterable[Value] = (),
) -> Diagnostic:
    types = [argument_types(program)[place] for place in places]
    members = tuple(dict.fromkeys([*(m for own in types for m in own.members), *others]))
    options = [f"one of {show_some(members)}"] if members else []
    options += [f"a {kind}" + " number" * (kind == "whole") for own in types for kind in own.kinds]
    advice = what_was_meant(value, members)
    wanted = " or ".join(dict.fromkeys(options))
    message = f"{describe(program, places[0])} is {wanted}, not `{show_decimal(value)}`{advice}"
    return diagnose("wrong-type", span_of(value, span), message)


def describe(program: core.Program, place: Place) -> str:
    (name, arity, role), position = place
    headings = program.headings.get(name, ())
    if role is core.Role.BUILT_IN:
        return f"a `{name}`"
    if len(headings) == arity:
        return f"{headings[position].label} of `{name}`"
    return f"argument {position + 1} of `{name}`" if arity > 1 else f"the argument of `{name}`"


def span_of(value: Value, around: Span) -> Span:
    """Return where a constant stands in a condition, if it is written as it prints."""
    found = re.search(rf"(?<![\w.]){re.escape(show(value))}(?![\w(])", around.text)
    if not found:
        return around
    return around._replace(start=around.start + found.start(), end=around.start + found.end())


def _variables(
    program: core.Program,
    rule: core.Rule,
    conditions: Conditions,
    head: dict[str, list[Use]],
    meetings: Meetings,
) -> Iterator[Diagnostic]:
    uses = conditions.uses
    for name, own in uses.items():
        for one, other in combinations([*own, *head.get(name, ())], 2):
            if _are_apart(program, one, other):
                subject = "a value" if "#" in name else f"`{name}`"
                message = (
                    f"{subject} is {_of_type(program, other)} here, but {_of_type(program, one)} "
                    f"in {one.span.quote}; is an argument misplaced?"
                )
                yield diagnose("wrong-type", other.span, message, [(one.span, "also used here")])
                return
            meetings |= {(one.place, other.place), (other.place, one.place)}
    for test in conditions.body:
        match test:
            case core.Comparison("\\=" | "\\==", core.Var(left), core.Var(right)):
                for one, other in product(uses.get(left, [])[:1], uses.get(right, [])[:1]):
                    if _are_apart(program, one, other) and not _is_of_numbers(program, one):
                        message = (
                            f"`{left}` is {_of_type(program, one)} and `{right}` is "
                            f"{_of_type(program, other)}, so they always differ"
                        )
                        yield diagnose("wrong-type", test.span or rule.span, message)


def _is_of_numbers(program: core.Program, use: Use) -> bool:
    declared = origins(program).type_at(use.place)
    return declared is not None and not declared.tables and _bits(program, declared) == NUMBER


def _of_type(program: core.Program, use: Use) -> str:
    declared = origins(program).type_at(use.place)
    return f"of the type `{declared.text if declared else 'any'}`"


def _are_apart(program: core.Program, one: Use, other: Use) -> bool:
    """Whether the declarations show that a variable is not meant to stand at both places."""
    sources = origins(program)
    first, second = sources.type_at(one.place), sources.type_at(other.place)
    if first is None or second is None or first is second or overlap(program, first, second):
        return False
    tables = {*first.tables, *second.tables}
    reached = sources.of(one.place) | sources.of(other.place)
    if not tables:
        # General rules, such as those for paths, may be given two sets that never meet.
        is_direct = one.place in sources.types and other.place in sources.types
        return is_direct or any(place.predicate in program.derived for place in reached)
    # A table that nothing names as a type may well be a list of another table's keys.
    if not tables <= tables_used_as_types(program):
        return False
    if first.tables and second.tables:
        return not all(is_own_key(program, place) for place in reached)
    # Keys can be any names or numbers, so this also takes an argument where the value would fit.
    return "name" not in (*first.kinds, *second.kinds) and any(
        (beside := sources.type_at(place)) and overlap(program, declared, beside)
        for declared, use in ((first, other), (second, one))
        for place in places_of(use.place.predicate)
    )


def _kinds(program: core.Program, rule: core.Rule) -> Iterator[Diagnostic]:
    """Report a name where a `derived` predicate has a number, and the like."""
    atoms = [a for a, _ in core.atoms_of((rule.head, *rule.body)) if a.predicate in program.derived]
    if not atoms:
        return
    others = tuple(literal for literal in rule.body if literal not in atoms)
    variables = variable_kinds(others, program.kinds)
    in_head = variable_kinds(rule.body, program.kinds)
    for atom in atoms:
        for place, arg in zip(places_of(atom.predicate), atom.args, strict=True):
            declared = argument_types(program).get(place)
            found = kind_of_expression(arg, in_head if atom is rule.head else variables).bits
            if declared and found in _WORDS and not found & _bits(program, declared):
                is_named = isinstance(arg, core.Var) and "#" not in arg.name
                subject = f"`{core.variables([arg])[0]}`" if is_named else "this"
                message = (
                    f"{describe(program, place)} is of the type `{declared.text}`, but {subject} "
                    f"is {_WORDS[found]}; is an argument misplaced?"
                )
                yield diagnose("wrong-type", atom.span, message)


def _bits(program: core.Program, declared: core.ArgumentType) -> int:
    one_of_each = dict(zip(map(type, declared.members), declared.members, strict=True))
    bits = [kind_of_expression(member, {}).bits for member in one_of_each.values()]
    bits += [_BITS[kind] for kind in declared.kinds]
    for table in declared.tables:
        columns = program.kinds[core.Predicate(table, len(program.headings[table]))]
        bits.append(columns[program.key_of(table)[0]].bits or ANY.bits)
    return reduce(or_, bits)
