"""Words a condition with the values that it saw."""

from itertools import islice

from .._core import program as core
from .._ground.instances import with_bindings
from .._ground.spelling import as_written, atom_in_decimals
from .._source import Span
from .._syntax import tree
from .._values import Value, show_decimal
from .trial import Prober
from .written import AskedAtom, Bindings, Condition, ConditionKind

_MAX_VALUES = 8


class Wording:
    def __init__(self, prober: Prober) -> None:
        self.prober, self.program = prober, prober.program

    def call(self, condition: Condition, bindings: Bindings) -> AskedAtom | None:
        """Return None if an argument cannot be computed."""
        assert condition.atom
        predicate, args = condition.atom.predicate, list[Value | None]()
        for arg in condition.atom.args:
            if not bindings.keys() >= set(core.variables([arg])):
                args.append(None)
            elif not isinstance(arg, core.Application):
                args.append(bindings[arg.name] if isinstance(arg, core.Var) else arg)
            elif values := self.prober.values(arg, bindings, condition.term.span):
                args.append(values[0])
            else:
                return None
        is_relation = predicate.arity == 3 and predicate.name in self.program.relations
        if is_relation and args[2] in self.program.types[predicate.name]:
            return AskedAtom(core.Predicate(str(args[2]), 2), tuple(args[:2]))
        return AskedAtom(predicate, tuple(args))

    def text(self, condition: Condition, bindings: Bindings) -> str:
        if condition.kind in (ConditionKind.NEGATION, ConditionKind.EITHER, ConditionKind.CHOICE):
            return condition.with_values(bindings)
        if condition.kind is not ConditionKind.ATOM:
            return condition.text
        call = self.call(condition, bindings)
        if call is None or len(call.args) != len(condition.term.args):
            return condition.with_values(bindings)
        if None not in call.args:
            return atom_in_decimals(call.predicate.name, call.args)
        args = [
            term.span.text if value is None else show_decimal(value)
            for term, value in zip(condition.term.args, call.args, strict=True)
        ]
        return f"{atom_in_decimals(call.predicate.name, ())}({','.join(args)})"

    def values_seen(self, condition: Condition, bindings: Bindings) -> str:
        """Give the values of a test's variables, and of what it computes from them."""
        if condition.kind not in (
            ConditionKind.TEST,
            ConditionKind.AGGREGATE,
            ConditionKind.ARGUMENT,
        ):
            return ""
        term, (first, *_) = condition.term, condition.branches[0]
        computed: list[tuple[str, core.Expression, core.Body]] = []
        if isinstance(first, core.Aggregate):
            computed = [(f"the {first.function}", first.result, (first,))]
        elif isinstance(first, core.Comparison) and not isinstance(term, tree.Compound):
            texts = [term] if condition.kind is ConditionKind.ARGUMENT else term.args
            computed = [
                (as_written(text.span.text), side, ())
                for text, side in zip(texts, (first.left, first.right), strict=False)
                if isinstance(side, core.Application)
                and not core.is_pattern(side)
                and bindings.keys() >= set(core.variables([side]))
            ]
        parts = [self._computed(*each, bindings, term.span) for each in computed]
        return with_values(condition, bindings) + (f": {' and '.join(parts)}" if parts else "")

    def _computed(
        self, text: str, side: core.Expression, body: core.Body, bindings: Bindings, span: Span
    ) -> str:
        values = self.prober.values(side, bindings, span, body)
        listed = " or ".join(map(show_decimal, islice(values, _MAX_VALUES)))
        if len(values) > _MAX_VALUES:
            listed += " or ..."
        return f"{text} is {listed}" if values else f"{text} has no value"


def with_values(condition: Condition, bindings: Bindings) -> str:
    own = {name: bindings[name] for name in condition.written_variables if name in bindings}
    return f" {with_bindings(own)}" if own else ""
