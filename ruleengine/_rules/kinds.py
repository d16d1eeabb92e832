"""Infers which values each variable can take, and reports uses that none of them fits."""

from collections.abc import Iterator
from functools import cache, partial

from .._diagnostics import Diagnostic, diagnose
from .._graphs import components
from .._values import Row, show_some
from . import program as core
from .bodies import ORDERINGS, declared_types
from .declarations import Names

_NUMBER, _NAME, _ANY = 1, 2, 3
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
    return _NAME if isinstance(expression, str) else _NUMBER


def _kind_of_type(members: Row | None) -> int:
    return sum({_kind(member, {}) for member in members or (0,)})


def _variable_kinds(body: core.Body, kinds: Kinds) -> dict[str, int]:
    found: dict[str, int] = {}
    for literal in body:
        pairs: list[tuple[core.Expression, int]] = []
        if isinstance(literal, core.Atom) and literal.predicate in kinds:
            pairs = list(zip(literal.args, kinds[literal.predicate], strict=True))
        elif isinstance(literal, core.Member):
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
    for component in components(defined, partial(core.used_by, defined)):
        own = [rule for predicate in reversed(component) for rule in defined.get(predicate, ())]
        kinds |= {rule.head.predicate: [0] * rule.head.predicate.arity for rule in own}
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


def _arithmetic_on_names(
    rule: core.Rule, body: core.Body, kinds: Kinds, results: tuple[core.Expression, ...]
) -> Iterator[Diagnostic]:
    numeric: list[core.Expression] = [result for result in results if isinstance(result, core.Call)]
    for literal in body:
        shown = core.expressions_of(literal)
        ordered = isinstance(literal, core.Comparison) and literal.operator in ("is", *ORDERINGS)
        numeric += shown if ordered else [e for e in shown if isinstance(e, core.Call)]
        if isinstance(literal, core.Negation | core.Aggregate):
            adds = isinstance(literal, core.Aggregate) and literal.function != "count"
            first = literal.terms[:1] if isinstance(literal, core.Aggregate) and adds else ()
            for branch in literal.branches:
                yield from _arithmetic_on_names(rule, branch, kinds, (core.Call("+", first),))
    used = [name for name in core.variables(numeric) if "#" not in name]
    of_variable = _variable_kinds(body, kinds) if used else {}
    for name in used:
        if of_variable.get(name) == _NAME:
            atoms = (a for a in body if isinstance(a, core.Atom) and core.Var(name) in a.args)
            message = (
                f"`{name}` is always a name, but this rule uses it as a number; "
                "names are compared with `=` and `\\=`"
            )
            yield diagnose("wrong-type", next(atoms, rule).span, message)
