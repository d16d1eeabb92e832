"""Warnings that need only the text and the declarations."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from .._core.operations import NAMED_FUNCTIONS, quoting_advice
from .._core.program import SIZE, Aggregate, Negation, atoms_of, variables
from .._diagnostics import Diagnostic, RulesError, diagnose, did_you_mean
from .._ground.question import Goals
from .._lower.declarations import DIRECTIVES
from .._lower.expressions import constant
from .._syntax import tree
from .._values import FUNCTIONS, show
from .registry import Subject, reports


@reports("singleton-variable")
def singleton_variables(subject: Subject) -> Iterator[Diagnostic]:
    """A variable appears once in its rule, which is most often a misspelling.

    ```rules
    parent(ann, bo).
    grandparent(X, Z) :- parent(X, Parent), parent(Parnet, Z).
    ```

    If it is meant to match anything, write `_`, or begin its name with `_`.
    """
    for statement in subject.program.parsed.statements:
        if not subject.is_own(statement.span) or not isinstance(
            statement, tree.Clause | tree.Equivalence | tree.Never | tree.ClaimStatement
        ):
            continue
        terms = tree.terms_of(statement)
        found = [term for term in tree.walk(terms) if isinstance(term, tree.Variable)]
        counts = Counter(variable.name for variable in found)
        if (
            isinstance(head := terms[0], tree.Compound)
            and (head.name, len(head.args)) in DIRECTIVES
        ):
            counts.update(
                term.name for term in tree.walk([head]) if isinstance(term, tree.Variable)
            )
        if isinstance(statement, tree.ClaimStatement):
            # The variables of its body are named so that a counterexample shows their values.
            found = [v for v in found if statement.body and v.span.end <= terms[0].span.end]
        for variable in found:
            if counts[variable.name] == 1 and not variable.name.startswith("_"):
                name = variable.name
                constants = {
                    t.name for t in tree.walk(terms) if isinstance(t, tree.Compound) and not t.args
                }
                advice = did_you_mean(name, counts, f"if any value will do, write `_` or `_{name}`")
                if (lowered := name[0].lower() + name[1:]) in constants:
                    advice = f"; `{lowered}` here is a constant, so did you mean `{name}` there?"
                yield diagnose(
                    "singleton-variable", variable.span, f"`{name}` appears only once{advice}"
                )


@reports("computed-fact")
def computed_facts(subject: Subject) -> Iterator[Diagnostic]:
    """A fact has arithmetic between constants, which is computed here but is a term in ProbLog.

    ```rules
    0.5::edge(1 - 2).
    0.5::edge(2 - 3).
    ```

    Both facts are `edge(-1)`. For a pair write `edge(1, 2)` or `edge([1, 2])`; for the number,
    write the number. Likewise `at(floor(3))` is `at(3)`; for a term, write `at('floor'(3))`.
    """
    for statement in subject.program.parsed.statements:
        if not isinstance(statement, tree.Clause) or statement.body is not None:
            continue
        pending = [(statement.head, False)]
        while pending:
            term, is_argument = pending.pop()
            if is_argument and isinstance(term, tree.Compound):
                yield from _idle_call(subject, term)
            if is_argument and (getattr(term, "operator", ""), 2) in FUNCTIONS and term.args[1:]:
                with suppress(RulesError):
                    if (value := show(constant(term))) != "".join(term.span.text.split()):
                        message = f"{term.span.quote} is computed, so it is the number {value}"
                        advice = "write that, or for a pair use a list or two arguments"
                        yield diagnose("computed-fact", term.span, f"{message}; {advice}")
                continue
            inner = term.args[1:] if getattr(term, "operator", "") == "::" else term.args
            pending += [(arg, is_argument or isinstance(term, tree.Compound)) for arg in inner]


def _idle_call(subject: Subject, call: tree.Compound) -> Iterator[Diagnostic]:
    """Nobody writes `floor(3)` or `concat(a, b)` to have it computed."""
    if (
        call.spelling,
        len(call.args),
    ) not in NAMED_FUNCTIONS or call.name in subject.program.functions:
        return
    with suppress(RulesError):
        value = constant(call)
        if isinstance(value, str) or value == constant(call.args[0]):
            message = f"{call.span.quote} is computed, so it is `{show(value)}`"
            yield diagnose("computed-fact", call.span, f"{message}; {quoting_advice(call.name)}")


@reports("captured-variable")
def captured_variables(subject: Subject) -> Iterator[Diagnostic]:
    """What an aggregate runs over already has a value outside it, so it sees that value alone.

    ```rules
    sale(shop, 3). sale(shop, 4).
    total(K, T) :- sale(K, V), T is sum(V : sale(K, V)).
    ```

    Give the inner variable a name of its own, or write `_` for the outer one.
    """
    bodies = [(rule, rule.body) for rule in subject.program.rules if rule.body]
    for rule, body in bodies:
        for literal in body:
            if isinstance(literal, Negation | Aggregate):
                bodies += [(rule, branch) for branch in literal.branches]
            names = variables(literal.terms) if isinstance(literal, Aggregate) else []
            if isinstance(literal, Aggregate) and names and set(names) <= set(literal.shared):
                cause = f"`{names[0]}` is bound outside `{literal.function}`"
                message = f"{cause}, which therefore sees one value; rename it inside, or outside"
                yield diagnose("captured-variable", rule.span, message)


@reports("unused-input")
def unused_inputs(subject: Subject) -> Iterator[Diagnostic]:
    """Neither the output nor the evidence depends on an input, so its network would learn nothing.

    ```rules
    neural digit(0..1) -> 0..9.
    neural sign -> {plus, minus}.
    output sum/1.
    sum(A + B) :- digit(0, A), digit(1, B).
    ```

    Use the input in a rule that leads to the output, or remove it. In a file with no output and no
    evidence, any rule counts as a use.
    """
    program = subject.program
    declared = {name: i.span for name, i in program.inputs.items()}
    declared |= {name: program.definitions[name][p.arity] for name, p in program.facts.items()}
    if not declared:
        return
    goals = Goals(program, program.output, tuple(program.queries))
    users = "the output nor the evidence depends"
    if not goals.predicates:
        goals = Goals(
            program, extra_predicates=tuple(rule.head.predicate for rule in program.rules)
        )
        users = "a rule nor an output depends"
    plan = goals.plan(frozenset(program.inputs))
    # Without an output, a claim about an input is a use of it.
    claimed = (r for claim in program.claims if not program.output for r in claim.rules)
    used = plan.predicates | {atom.predicate for r in claimed for atom, _ in atoms_of(r.body)}
    measured = {
        a.args[0] for rule in program.rules for a, _ in atoms_of(rule.body) if a.predicate == SIZE
    }
    for name, span in declared.items():
        if (program.facts.get(name) or program.inputs[name].predicate) not in used:
            but = ", only on its size" if name in measured and name in plan.inputs else ""
            if name not in measured and name in plan.inputs:
                but = ", only on its keys"
            message = f"neither {users} on `{name}`{but}; use it in a rule, or remove it"
            yield diagnose("unused-input", span, message)
