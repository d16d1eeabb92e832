"""Infers which values each variable can take, and reports uses that none of them fits."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache, partial
from operator import itemgetter

from .._diagnostics import Diagnostic, diagnose
from .._graphs import components
from .._values import FUNCTIONS, Row, Term, show_some
from . import program as core
from .bodies import ORDERINGS, declared_types
from .declarations import Names

_NUMBER, _NAME, _TERM, _ANY = 1, 2, 4, 7
_KIND_OF_TYPE = {int: _NUMBER, Fraction: _NUMBER, str: _NAME, tuple: _TERM, Term: _TERM}
Kinds = dict[core.Predicate, list[int]]


def type_errors(names: Names, rules: list[core.Rule]) -> Iterator[Diagnostic]:
    kinds = _infer(names, rules)
    types = cache(partial(declared_types, names))
    for rule in rules:
        if not rule.body:
            continue
        yield from _arithmetic_on_names(rule, rule.body, kinds, rule.head.args)
        seen: dict[str, tuple[Row, core.Atom]] = {}
        for atom in [*rule.body, rule.head]:
            if not isinstance(atom, core.Atom) or atom.predicate.role not in (
                core.Role.PLAIN,
                core.Role.STATED,
            ):
                continue
            for position, allowed in types(atom.predicate).items():
                arg = atom.args[position]
                if not isinstance(arg, core.Var) or allowed is None:
                    continue
                earlier, other = seen.setdefault(arg.name, (allowed, atom))
                if set(earlier).isdisjoint(allowed):
                    message = (
                        f"`{arg.name}` must be one of {show_some(allowed, 4)} here, but one of "
                        f"{show_some(earlier, 4)} in {other.span.quote}; is an argument misplaced?"
                    )
                    yield diagnose(
                        "wrong-type", atom.span, message, [(other.span, "also used here")]
                    )


def _kind(expression: core.Expression, of_variable: dict[str, int]) -> int:
    if isinstance(expression, core.Var):
        return of_variable.get(expression.name, _ANY)
    if isinstance(expression, core.Call) and expression.function == core.PYTHON:
        return _ANY
    return _TERM if core.is_pattern(expression) else _KIND_OF_TYPE.get(type(expression), _NUMBER)


def _kind_of_type(members: Row | None) -> int:
    return sum({_kind(member, {}) for member in members or (0,)})


def _variable_kinds(body: core.Body, kinds: Kinds) -> dict[str, int]:
    found: dict[str, int] = {}
    for literal in body:
        pairs: list[tuple[core.Expression, int]] = []
        if isinstance(literal, core.Atom) and literal.predicate in kinds:
            pairs = list(zip(literal.args, kinds[literal.predicate], strict=True))
        elif isinstance(literal, core.Member):
            if any(isinstance(part, core.Elements) for part in literal.parts):
                continue
            pairs = [(literal.item, 0)]
            for member in core.expressions_of(literal)[1:]:
                pairs = [(literal.item, pairs[0][1] | _kind(member, {}))]
        elif isinstance(literal, core.Comparison) and isinstance(literal.left, core.Var):
            found.setdefault(literal.left.name, _NUMBER if literal.operator == "is" else _ANY)
        for arg, kind in pairs:
            if isinstance(arg, core.Var):
                found[arg.name] = found.get(arg.name, _ANY) & kind
    return found


def _infer(names: Names, rules: list[core.Rule]) -> Kinds:
    """Return the kinds that each argument can hold. A predicate left out can hold any."""
    defined = core.by_head(rules)
    kinds: Kinds = {core.COMPOSES: [_NAME] * 3}
    for declared in names.program.inputs.values():
        types = declared_types(names, declared.predicate).values()
        kinds[declared.predicate] = list(map(_kind_of_type, types))
    for predicate, facts in names.program.stored.items():
        found = ({*map(type, map(itemgetter(n), facts.rows))} for n in range(predicate.arity))
        kinds[predicate] = [sum({_KIND_OF_TYPE[each] for each in own}) for own in found]
    for component in components(defined, partial(core.used_by, defined)):
        own = [rule for predicate in reversed(component) for rule in defined.get(predicate, ())]
        kinds |= {
            r.head.predicate: kinds.get(r.head.predicate, [0] * len(r.head.args)) for r in own
        }
        # A long cycle could take a round for each member; past a few, assume anything.
        for _ in range(8):
            changed = False
            for rule in own:
                of_variable, known = _variable_kinds(rule.body, kinds), kinds[rule.head.predicate]
                for position, arg in enumerate(rule.head.args):
                    changed |= bool(_kind(arg, of_variable) & ~known[position])
                    known[position] |= _kind(arg, of_variable)
            if not changed:
                break
        else:
            kinds |= {predicate: [_ANY] * predicate.arity for predicate in component}
    return kinds


def _operands(expressions: tuple[core.Expression, ...]) -> list[core.Expression]:
    arithmetic = (c for c in core.calls_in(expressions) if (c.function, len(c.args)) in FUNCTIONS)
    return [arg for call in arithmetic for arg in call.args]


def _arithmetic_on_names(
    rule: core.Rule, body: core.Body, kinds: Kinds, results: tuple[core.Expression, ...]
) -> Iterator[Diagnostic]:
    numeric = _operands(results)
    for literal in body:
        shown = core.expressions_of(literal)
        ordered = isinstance(literal, core.Comparison) and literal.operator in ("is", *ORDERINGS)
        numeric += _operands(shown) + [side for side in shown if ordered]
        if isinstance(literal, core.Negation | core.Aggregate):
            adds = isinstance(literal, core.Aggregate) and literal.function != "count"
            first = literal.terms[:1] if isinstance(literal, core.Aggregate) and adds else ()
            for branch in literal.branches:
                yield from _arithmetic_on_names(rule, branch, kinds, (core.Call("+", first),))
    used = {
        each.name: None for each in numeric if isinstance(each, core.Var) and "#" not in each.name
    }
    of_variable = _variable_kinds(body, kinds) if used else {}
    for name in used:
        if (kind := of_variable.get(name)) in (_NAME, _TERM):
            atoms = (a for a in body if isinstance(a, core.Atom) and core.Var(name) in a.args)
            message = (
                f"`{name}` is always {'a name' if kind == _NAME else 'a list or a term'}, "
                "but this rule uses it as a number; such values are compared with `=` and `\\=`"
            )
            yield diagnose("wrong-type", next(atoms, rule).span, message)
