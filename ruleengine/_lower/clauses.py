"""Lowers clauses, queries, evidence and claims to core rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .._analysis.argument_types import listed_members
from .._analysis.binding import bound_by, bound_in_all, unbound, with_scopes
from .._core import program as core
from .._core.operations import quoting_advice
from .._diagnostics import Diagnostic, RulesError, diagnose, mistake
from .._rewrite.solving import with_solutions
from .._source import Span
from .._syntax import tree
from .._syntax.facts import as_clause
from .._tables.store import Facts
from .bodies import Bodies, hidden_atom
from .declarations import DIRECTIVES
from .disjunctions import read_disjunction
from .names import NameResolver


@dataclass
class Lowered:
    """What some statements add to a program."""

    rules: list[core.Rule] = field(default_factory=list)
    disjunctions: list[core.AnnotatedDisjunction] = field(default_factory=list)
    queries: list[core.Query] = field(default_factory=list)
    evidence: list[core.Evidence] = field(default_factory=list)
    claims: list[core.Claim] = field(default_factory=list)


def lower(names: NameResolver, statement: tree.Statement, into: Lowered) -> None:
    with names.gathering():
        match statement:
            case tree.Clause():
                _ClauseLowering(names, statement.span, into).lower(statement.head, statement.body)
            case tree.FactRun():
                _store(names, statement, into)
            case tree.Equivalence(left=left, right=right):
                _ClauseLowering(names, statement.span, into).lower(left, right)
                _ClauseLowering(names, statement.span, into).lower(right, left)
            case tree.Never():
                broken = goal(names, statement.body, statement.span, into)
                into.evidence.append(core.Evidence(broken.predicate, statement.span))
            case tree.ClaimStatement():
                into.claims.append(_lower_claim(names, statement))


def _store(names: NameResolver, run: tree.FactRun, into: Lowered) -> None:
    """Facts about a declared predicate take the usual way, which checks them against its types."""
    program, tables = names.program, dict[tuple[str, int], Facts | None]()
    for name, row, span in run.items:
        if (key := (name, len(row))) not in tables:
            predicate = core.Predicate(*key)
            is_declared = name in program.inputs or name in program.facts or name in program.tables
            is_typed = predicate in program.derived or listed_members(program, predicate)
            is_plain = not (is_declared or is_typed)
            tables[key] = program.stored.setdefault(predicate, Facts(name)) if is_plain else None
        if facts := tables[key]:
            facts.rows.setdefault(row, span)
        else:
            lower(names, as_clause(name, row, span), into)


def goal(names: NameResolver, body: tree.Term, span: Span, into: Lowered) -> core.Atom:
    """Add rules for an atom that holds whenever the body does."""
    clause = _ClauseLowering(names, span, into)
    head = hidden_atom(core.Role.GOAL, (), span)
    clause.add(head, clause.bodies.alternatives(body))
    return head


def _lower_claim(names: NameResolver, claim: tree.ClaimStatement) -> core.Claim:
    """A claim is violated where its body holds and its condition does not."""
    condition, own = claim.condition, Lowered()
    contrary: tree.Term = tree.Operation(condition.span, "\\+", (condition,))
    if tree.is_operation(condition, "\\+"):
        contrary = condition.args[0]
    parts = (contrary,) if claim.body is None else (claim.body, contrary)
    clause = _ClauseLowering(names, claim.span, own)
    branches = clause.bodies.alternatives(tree.Operation(claim.span, ",", parts))
    bound = bound_in_all(with_scopes(branch, ()) for branch in branches)
    shown = tuple(name for name in clause.bodies.scope.places if name in bound and name[0] != "_")
    head = hidden_atom(core.Role.GOAL, tuple(map(core.Var, shown)), claim.span)
    clause.add(head, branches)
    kind = core.ClaimKind(claim.keyword)
    return core.Claim(kind, claim.span, head.predicate, shown, tuple(own.rules))


def ask(
    names: NameResolver, asked: tree.Term, span: Span, into: Lowered, given: core.Body = ()
) -> None:
    """`given` binds the variables whose values the caller supplies."""
    _ClauseLowering(names, span, into).query(asked, None, given)


class _ClauseLowering:
    def __init__(self, names: NameResolver, span: Span, into: Lowered) -> None:
        self.names, self.span, self.into = names, span, into
        self.bodies = Bodies(names, span)
        self.if_open: dict[str, Diagnostic] = {}  # for the variables that are left to callers

    def lower(self, head: tree.Term, body: tree.Term | None) -> None:
        if isinstance(head, tree.Compound) and (head.name, len(head.args)) in DIRECTIVES:
            if head.name == "query":
                self.query(head.args[0], body)
            else:
                self._evidence(head, body)
            return
        options = tree.operands(head, ";")
        weighted = [(o.args[0], o.args[1]) for o in options if tree.is_operation(o, "::")]
        if weighted and len(weighted) < len(options):
            plain = next(option for option in options if not tree.is_operation(option, "::"))
            advice = "give one to every alternative or none"
            message = f"{plain.span.quote} has no probability; {advice}"
            raise mistake("bad-probability", plain.span, message)
        terms = [term for _, term in weighted]
        terms = terms or [term for option in options for term in tree.operands(option, ",")]
        branches = self.bodies.alternatives(body)
        heads = [self._head(term) for term in terms]
        disjunction = read_disjunction(self.bodies.scope, weighted, self.span) if weighted else None
        needed = [arg for atom in heads for arg in atom.args] + [
            *(disjunction.weights if disjunction else ())
        ]
        given = list(
            dict.fromkeys(n for h in heads for a in h.args for n in core.matched_variables(a))
        )
        branches = self._checked(branches, needed, given)
        binding: tuple[core.Expression, ...] = ()
        if disjunction or any(self._pick(atom) for atom in heads):
            branches, binding = self._as_instances(branches, given, keep_whole=not disjunction)
        for outcome, atom in enumerate(heads):
            extra: core.Body = (core.Outcome(disjunction, outcome, binding),) if disjunction else ()
            self.into.rules += [self._rule(atom, b + self._pick(atom) + extra) for b in branches]
        if disjunction:
            self.into.disjunctions.append(disjunction)

    def _rule(self, head: core.Atom, body: core.Body, silent: bool = False) -> core.Rule:
        names = unbound(body, head.args) if self.if_open else []
        if_open = {name: self.if_open.get(name) or self._unbound(name, [body]) for name in names}
        return core.Rule(head, body, self.span, silent, if_open, self.bodies.has_alternatives)

    def _as_instances(
        self, branches: list[core.Body], given: list[str], keep_whole: bool
    ) -> tuple[list[core.Body], tuple[core.Expression, ...]]:
        """Return one body for all alternatives, and the variables that tell its instances apart."""
        bound = [bound_by(branch, given) for branch in branches]
        computed = {
            literal.left.name
            for branch in branches
            for literal in branch
            if isinstance(literal, core.Comparison)
            and isinstance(literal.left, core.Var)
            and "#" in literal.left.name
            and not core.is_pattern(literal.right)
        }
        names = sorted(set().union(*bound) - computed)
        binding = tuple(map(core.Var, names))
        if len(branches) == 1 and not keep_whole:
            return branches, binding
        instance = hidden_atom(core.Role.BODY, binding, self.span)
        for branch, own in zip(branches, bound, strict=True):
            head = replace(instance, args=tuple(core.Var(n) if n in own else None for n in names))
            self.into.rules.append(self._rule(head, branch, silent=True))
        return [(instance,)], binding

    def _pick(self, head: core.Atom) -> core.Body:
        declared = self.names.program.inputs.get(head.predicate.name)
        if declared is None or declared.arity != head.predicate.arity:
            return ()
        return self.bodies.flattened(replace(head, predicate=declared.predicate))

    def _head(self, term: tree.Term) -> core.Atom:
        if not isinstance(term, tree.Compound) or (term.name, len(term.args)) in DIRECTIVES:
            raise _not_a_head(term)
        program = self.names.program
        declared, facts = program.inputs.get(term.name), program.facts.get(term.name)
        if declared and declared.arity != len(term.args):
            counts = f"{declared.arity} arguments, not {len(term.args)}"
            message = f"`{term.name}` is declared with {counts}"
            raise mistake(
                "wrong-arity", term.name_span, message, [(declared.span, "declared here")]
            )
        if (declared and declared.kind != "reasoned") or (facts and facts.arity == len(term.args)):
            message = (
                f"`{term.name}` is an input, so no rule can derive it; "
                "derive a new predicate from it, or rule out some of its values with `never body.`"
            )
            place = program.definitions[term.name][len(term.args)]
            raise mistake("wrong-type", term.span, message, [(place, "declared here")])
        self._check_derived_arity(term)
        atom = self.bodies.atom(term)
        if atom.predicate.arity == 3 and term.name in program.relations:
            return replace(atom, predicate=atom.predicate._replace(role=core.Role.STATED))
        return atom

    def _check_derived_arity(self, head: tree.Compound) -> None:
        program = self.names.program
        named = (core.Predicate(head.name, arity) for arity in self.names.arities(head.name))
        declared = [program.derived[each] for each in named if each in program.derived]
        if declared and core.Predicate(head.name, len(head.args)) not in program.derived:
            arity = declared[0].predicate.arity
            counts = f"{arity} argument{'s' * (arity != 1)}, not {len(head.args)}"
            message = f"`{head.name}` is declared with {counts}"
            raise mistake(
                "wrong-arity", head.name_span, message, [(declared[0].span, "declared here")]
            )

    def _checked(
        self, branches: list[core.Body], needed: list[core.Expression], given: Sequence[str] = ()
    ) -> list[core.Body]:
        """Scope the alternatives, and report the variables that not even a caller could bind."""
        if self.bodies.failed:
            raise RulesError([])
        branches = [with_scopes(branch, core.variables(needed)) for branch in branches]
        missing = [name for branch in branches for name in unbound(branch, needed)]
        if missing:
            branches = [with_solutions(branch, given) for branch in branches]
            missing = [name for branch in branches for name in unbound(branch, needed)]
        self.if_open = {name: self._unbound(name, branches) for name in missing}
        if missing and (lost := [name for b in branches for name in unbound(b, needed, given)]):
            raise RulesError(self._unbound(name, branches) for name in dict.fromkeys(lost))
        self.into.rules += self.bodies.helpers
        return branches

    def _unbound(self, name: str, branches: list[core.Body]) -> Diagnostic:
        place = self.bodies.scope.places[name]
        constants = {e for b in branches for literal in b for e in core.expressions_of(literal)}
        advice = "use it as a plain argument of a positive atom, or with `is` or `in`"
        if function := self.bodies.scope.computed_by.get(name):
            advice = f"`{function}` is a function, and cannot be taken apart"
            advice += f"; {quoting_advice(function)}"
        elif not any(branches):
            advice = f"a fact takes constants, such as `{place.text.lower().strip('_') or 'a'}`"
        elif name.lower() in constants:
            advice = f"`{name.lower()}` in the body is a constant; did you mean `{name}`?"
        elif any(name in bound_by(branch) for branch in branches):
            advice = "every alternative of `;` must bind it"
        return diagnose("unbound-variable", place, f"nothing gives {place.quote} a value; {advice}")

    def add(self, head: core.Atom, branches: list[core.Body]) -> None:
        checked = self._checked(branches, list(head.args))
        self.into.rules += [self._rule(head, branch) for branch in checked]

    def _stated_atom(self, term: tree.Term) -> core.Atom:
        if not isinstance(term, tree.Compound):
            message = f"expected one atom, found {term.span.quote}; give it a rule and name that"
            raise mistake("syntax", term.span, message)
        return self.bodies.atom(term)

    def query(self, asked: tree.Term, body: tree.Term | None, given: core.Body = ()) -> None:
        branches = [given + branch for branch in self.bodies.alternatives(body)]
        if isinstance(asked, tree.Compound) and self.bodies.is_built_in(asked):
            self._query_built_in(asked, branches)
            return
        shown = atom = self._stated_atom(asked)
        if isinstance(asked, tree.Compound) and len(asked.args) != len(atom.args):
            # Answer in the spelling that was asked: kin(X, Y, mother), not mother(X, Y).
            predicate = self.names.predicate(asked.name, 3, asked.span)
            shown = core.Atom(predicate, (*atom.args, atom.predicate.name), atom.span)
        wanted = set(core.variables(atom.args))
        pattern = not all(wanted <= bound_by(branch) for branch in branches)
        if pattern:
            branches = [branch + self.bodies.flattened(atom) for branch in branches]
        rows = hidden_atom(core.Role.GOAL, shown.args, self.span)
        self.add(rows, branches)
        self.into.queries.append(core.Query(shown.predicate, rows.predicate, pattern))

    def _query_built_in(self, asked: tree.Compound, branches: list[core.Body]) -> None:
        """Give the built-in a predicate of its name, with the rows that the query matches."""
        args = tuple(self.bodies.scope.expression(a) for a in asked.args)
        # Each `_` is a new variable whenever it is lowered, so it is given a name first.
        named = tuple(
            tree.Variable(term.span, arg.name) if isinstance(arg, core.Var) else term
            for term, arg in zip(asked.args, args, strict=True)
        )
        [test] = self.bodies.alternatives(replace(asked, args=named))
        shown = core.Atom(core.Predicate(asked.name, len(args), core.Role.ASKED), args, asked.span)
        self.add(shown, [branch + test for branch in branches])
        rows, pattern = hidden_atom(core.Role.GOAL, args, self.span), bool(core.variables(args))
        self.add(rows, [branch + test * pattern for branch in branches])
        self.into.queries.append(core.Query(shown.predicate, rows.predicate, pattern))

    def _evidence(self, head: tree.Compound, body: tree.Term | None) -> None:
        stated, holds = head.args[0], True
        if len(head.args) == 2:
            word = head.args[1].span.text
            if word not in ("true", "false"):
                message = f"evidence is `true` or `false`, not {head.args[1].span.quote}"
                raise mistake("wrong-type", head.args[1].span, message)
            holds = word == "true"
        while tree.is_operation(stated, "\\+"):
            stated, holds = stated.args[0], not holds
        branches = self.bodies.alternatives(body)
        atom = self._stated_atom(stated)
        if holds:
            self._checked(branches, list(atom.args))
        seen = self.bodies.flattened(atom)
        contrary: core.Body = (core.Negation((seen,)),) if holds else seen
        broken = hidden_atom(core.Role.GOAL, (), self.span)
        self.add(broken, [branch + contrary for branch in branches])
        self.into.evidence.append(core.Evidence(broken.predicate, self.span))


def _not_a_head(term: tree.Term) -> RulesError:
    advice = "a head is an atom such as `parent(X, Y)`"
    if tree.is_operation(term, "<") and term.args[1].span.text.startswith("-"):
        advice = "write `:-` for if, not `<-`"
    elif tree.is_operation(term, "\\+"):
        advice = "to rule something out, write `never body.`"
    elif tree.is_operation(term, "::"):
        advice = "separate probabilistic alternatives with `;`"
    elif isinstance(term, tree.Variable):
        advice = "a predicate's name begins in lower case"
    return mistake("syntax", term.span, f"{term.span.quote} cannot be a head; {advice}")
