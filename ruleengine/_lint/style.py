"""Warnings that need only the text and the declarations."""

from collections import Counter
from collections.abc import Iterator

from .._diagnostics import Diagnostic, diagnose, did_you_mean
from .._ground.question import Goals
from .._rules.declarations import DIRECTIVES
from .._rules.program import SIZE, atoms_of
from .._syntax import tree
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
            statement, tree.Clause | tree.Equivalence | tree.Never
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
    measured = {
        a.args[0] for rule in program.rules for a, _ in atoms_of(rule.body) if a.predicate == SIZE
    }
    for name, span in declared.items():
        if (program.facts.get(name) or program.inputs[name].predicate) not in plan.predicates:
            but = ", only on its size" if name in measured and name in plan.inputs else ""
            message = f"neither {users} on `{name}`{but}; use it in a rule, or remove it"
            yield diagnose("unused-input", span, message)
