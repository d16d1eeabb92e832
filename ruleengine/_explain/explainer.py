"""Builds the tree that says, for each rule, which condition fails and on which values.

The tree grows level by level up to a number of lines, so that a long chain of rules cannot crowd
out the other reasons. A line is made at once, and what lies under it is filled in later.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from .._core import program as core
from .._diagnostics import Error, RulesError
from .._ground.program import GroundProgram
from .._ground.spelling import as_written
from .._limits import Limits, work_seconds
from .._lower.bodies import Bodies
from .._lower.gaps import bundled_sources
from .._proof_tree import Proof
from .._queries.results import conflict
from .._syntax import tree
from .near import Neighbours
from .premises import Derivation, proofs_of
from .trial import Attempt, Prober, Trial
from .wording import Wording, with_values
from .written import (
    AskedAtom,
    Bindings,
    Condition,
    ConditionKind,
    Rulebook,
    conditions_of,
)

_MAX_LINES = 120  # of what fails, and again of what holds
_MAX_RULES, _MAX_ATTEMPTS, _MAX_PREMISES = 50, 3, 8
_SURE = -1e-12  # a log probability above this is 0 but for rounding
Lines = Callable[[], Iterable[Proof]]


def why_not(
    program: core.Program,
    asked: tree.Term,
    values: Bindings,
    grounded: GroundProgram,
    limits: Limits,
) -> Proof:
    """`grounded` is the atom's own ground program, whose evidence some world meets."""
    prober = Prober(program, limits, minds_evidence=grounded.evidence not in grounded.certain)
    return _Explainer(Rulebook(program), prober).explain(asked, values)


class _Agenda:
    """Lines that wait for their children."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[Proof, Lines]] = deque()
        self.lines = 0

    def later(self, line: Proof, children: Lines) -> Proof:
        self.waiting.append((line, children))
        return line

    def fill_next(self, deadline: float) -> None:
        line, children = self.waiting.popleft()
        if self.lines > _MAX_LINES or (self.lines and work_seconds() > deadline):
            line.children.append(Proof("...", None, _note="ask about this line for more"))
            return
        try:
            found = list(children())
        except RulesError as error:
            found = [Proof("...", None, _note=error.diagnostics[0].message)]
        line.children.extend(found)
        self.lines += sum(1 + len(each.children) for each in found)


class _Explainer:
    def __init__(self, rulebook: Rulebook, prober: Prober) -> None:
        self.rulebook, self.program, self.prober = rulebook, rulebook.program, prober
        self.wording, self.neighbours = Wording(prober), Neighbours(self.program)
        self.failing, self.holding = _Agenda(), _Agenda()
        self.library = bundled_sources(self.program) - {self.program.parsed.main}
        self.explained: set[AskedAtom] = set()
        self.proved: set[str] = set()
        self.derivations: dict[Proof, Derivation] = {}

    def explain(self, asked: tree.Term, values: Bindings) -> Proof:
        as_asked = self.rulebook.names.program.parsed.as_asked
        asked = as_asked(tree.Clause(asked.span, asked, None)).head
        [condition] = conditions_of(Bodies(self.rulebook.names, asked.span), asked)
        [trial] = self.prober.trials([condition], values)
        any_instance = trial.ground.define((trial.literal(each),) for each in trial.attempts(1))
        [log] = trial.given_evidence([any_instance])
        if log == 0 and trial.given_evidence([~any_instance]) == [-math.inf]:
            spelt = condition.with_values(values)
            raise Error(f"`{spelt}` holds in every world; `explain` gives its proof")
        root = self._failure(condition, values, [], math.exp(log) or None)
        deadline = work_seconds() + self.prober.limits.seconds
        while self.failing.waiting or self.holding.waiting:
            (self.failing if self.failing.waiting else self.holding).fill_next(deadline)
        return Proof(root.atom, math.exp(log), None, root.children, root._note)

    # Why something fails.

    def _reasons(
        self, call: AskedAtom, constants: Sequence[int], is_brief: bool
    ) -> Iterator[Proof]:
        """Yield why no fact and no rule gives an atom.

        Bundled rules lead to one another in every direction. With `is_brief`, one is followed only
        if it leads straight to what the user states.
        """
        rules = self.rulebook.rules_of(call.predicate)
        fitting = [(rule, own) for rule in rules if (own := rule.for_call(call))]
        as_facts = [call, self.rulebook.as_stated(call)]
        for each in filter(None, as_facts):
            yield from self.neighbours.missing_fact(each, [*constants, len(call.args)])
        # The heads of one clause often fail at the same condition.
        followed = [
            own
            for rule, own in fitting
            if not is_brief or rule.span.source not in self.library or self._is_stated(own[0])
        ]
        yield from _distinct(x for own in followed[:_MAX_RULES] for x in self._failures(*own))
        yield from _more(len(followed) - _MAX_RULES, "rules")
        has_facts = any(each and self.neighbours.sources(each.predicate) for each in as_facts)
        if not (fitting or has_facts):
            heads = [rule.head.args for rule in rules if rule.head.predicate == call.predicate]
            yield Proof(f"no rule's head matches{self.neighbours.advice(call, heads)}", None)

    def _is_stated(self, body: Sequence[Condition]) -> bool:
        if len(body) != 1 or not body[0].atom:
            return False
        rules = self.rulebook.rules_of(predicate := body[0].atom.predicate)
        has_own_rule = any(rule.span.source not in self.library for rule in rules)
        return has_own_rule or bool(self.neighbours.sources(predicate))

    def _failures(self, conditions: Sequence[Condition], bindings: Bindings) -> list[Proof]:
        """Return where a body's attempts end or, if one can succeed, what it leaves to chance."""
        lines: list[Proof] = []
        for trial in self.prober.trials(conditions, bindings):
            successes = trial.successes()
            lines += self._doubts(trial, successes[0]) if successes else self._dead_ends(trial)
        return lines

    def _dead_ends(self, trial: Trial) -> list[Proof]:
        ends = list(trial.dead_ends())
        lines = [self._dead_end(trial, attempt) for attempt in ends[:_MAX_ATTEMPTS]]
        return lines + _more(len(ends) - _MAX_ATTEMPTS, "values that fail")

    def _dead_end(self, trial: Trial, attempt: Attempt) -> Proof:
        condition, bindings = trial.conditions[attempt.step], trial.bindings(attempt)
        place, following = condition.term.span.place, trial.continuations(attempt)
        origins = self._origins(trial, attempt, condition)
        whole = trial.ground.define((trial.literal(each),) for each in following)
        if trial.can_hold(whole):
            found = conflict(trial.ground, self.program.evidence, trial.limits, whole)
            for item, instance in found:
                note = f"would be broken {instance}".rstrip()
                origins.append(Proof(as_written(item.span.text), None, item.span.place, _note=note))
            text = self.wording.text(condition, bindings)
            return Proof(text, None, place, origins, "is ruled out by the evidence")
        if trial.can_hold(trial.ground.define((trial.own_literal(each),) for each in following)):
            chances = [(c, a) for c, a in trial.path(attempt) if trial.log_chance(a) < _SURE]
            lines = [x for c, a in chances for x in self._held(trial, c, a)]
            lines += self._held(trial, condition, following[0])
            text = self.wording.text(condition, bindings)
            return Proof(text, None, place, lines, "cannot hold together with what comes before")
        return self._failure(condition, bindings, origins)

    def _doubts(self, trial: Trial, attempt: Attempt) -> Iterator[Proof]:
        """Yield the conditions that an attempt passes only in some worlds."""
        before = 0.0
        for condition, after in trial.path(attempt):
            log = trial.log_chance(after)
            if log - before < _SURE or condition.kind is ConditionKind.CHOICE:
                origins = self._origins(trial, trial.at(after, after.step - 1), condition)
                chance = math.exp(log - before)
                yield self._failure(condition, trial.bindings(after), origins, chance)
            before = log

    def _failure(
        self,
        condition: Condition,
        bindings: Bindings,
        origins: list[Proof],
        chance: float | None = None,
    ) -> Proof:
        """Return the line of a condition that fails, or that holds only with some chance."""
        verdict, kind = "fails" if chance is None else "may fail", condition.kind
        note = verdict + self.wording.values_seen(condition, bindings)
        reasons: Lines | None = None
        if kind is ConditionKind.CHOICE:
            note, chance = "is left to chance" if chance else "has no chance", None
        elif kind is ConditionKind.ATOM:
            call = self.wording.call(condition, bindings)
            if call is None:
                note = "fails, since an argument has no value"
            elif call in self.explained:
                note = f"{verdict}, as this tree shows elsewhere"
            else:
                self.explained.add(call)
                reasons = partial(self._atom_reasons, condition, bindings, call)
        elif kind is ConditionKind.NEGATION:
            reasons = partial(self._success, condition.parts, bindings)
        elif kind is ConditionKind.EITHER:
            reasons = partial(self._all_failures, condition.parts, bindings)
        elif kind is ConditionKind.AGGREGATE:
            reasons = partial(self._elements, condition, bindings)
        text = self.wording.text(condition, bindings)
        line = Proof(text, chance, condition.term.span.place, origins, note)
        return self.failing.later(line, reasons) if reasons else line

    def _all_failures(
        self, bodies: Iterable[Sequence[Condition]], bindings: Bindings
    ) -> list[Proof]:
        return [line for body in bodies for line in self._failures(body, bindings)]

    def _atom_reasons(
        self, condition: Condition, bindings: Bindings, call: AskedAtom
    ) -> Iterable[Proof]:
        assert condition.atom
        args = condition.atom.args[: len(call.args)]  # `kin(X, Y, R)` is called as its member R
        free = [arg for arg, value in zip(args, call.args, strict=True) if value is None]
        # The call may be wider than the condition, as `p(_, _)` is than `p(X, X)`.
        is_wider = len(set(free)) < len(free) or any(isinstance(a, core.Application) for a in free)
        if is_wider and (lines := self._instances(condition, call)):
            return [Proof("what holds has another form", None, None, lines)]
        declared = self.program.derived.get(call.predicate)
        if declared and declared.best and None not in call.args:
            any_value = call._replace(args=(*call.args[:-1], None))
            lines = self._instances(condition, any_value)
            if lines and all(line.probability == 1 for line in lines):
                text = f"only the {'least' if declared.best == 'min' else 'greatest'} value holds"
                return [Proof(text, None, declared.span.place, lines)]
        constants = [
            n for n, arg in enumerate(args) if not isinstance(arg, core.Var | core.Application)
        ]
        return self._reasons(call, constants, condition.term.span.source in self.library)

    def _instances(self, condition: Condition, call: AskedAtom) -> list[Proof]:
        """Return the proofs of the first few atoms that match a call."""
        args = [core.Var(f"#{n}") if v is None else v for n, v in enumerate(call.args)]
        body = (core.Atom(call.predicate, tuple(args), condition.term.span),)
        wider = Condition(ConditionKind.ATOM, condition.term, "", (body,))
        return [
            line
            for trial in self.prober.trials([wider], {})
            for attempt in trial.successes()[:_MAX_ATTEMPTS]
            for line in self._held(trial, wider, attempt)
        ]

    # Why something holds.

    def _origins(self, trial: Trial, attempt: Attempt, condition: Condition) -> list[Proof]:
        """Return the earlier conditions from which a condition has its values."""
        needed, sources = set(condition.written_variables), []
        for earlier, after in reversed(trial.path(attempt)):
            new = trial.names[after.step][len(trial.names[after.step - 1]) :]
            if needed.intersection(new):
                needed.update(earlier.written_variables)
                sources.append((earlier, after))
        return _distinct(line for each in reversed(sources) for line in self._held(trial, *each))

    def _success(
        self, bodies: Iterable[Sequence[Condition]], bindings: Bindings, known: Sequence[Proof] = ()
    ) -> list[Proof]:
        """Return the conditions of the likeliest way in which one of the bodies holds."""
        trials = (trial for body in bodies for trial in self.prober.trials(body, bindings))
        ways = [(trial, attempt) for trial in trials for attempt in trial.successes()[:1]]
        if not ways:
            return []
        trial, attempt = max(ways, key=lambda way: way[0].log_chance(way[1]))
        return [line for each in trial.path(attempt) for line in self._held(trial, *each, known)]

    def _held(
        self, trial: Trial, condition: Condition, after: Attempt, known: Sequence[Proof] = ()
    ) -> list[Proof]:
        """`known` proofs come first, since new ones from another grounding may be circular."""
        bindings, kind = trial.bindings(after), condition.kind
        if kind is ConditionKind.ATOM:
            by_atom = {proof.atom: proof for proof in known}
            found = proofs_of(trial, after, self.derivations)
            return [self._shown(by_atom.get(proof.atom, proof)) for proof in found]
        if kind is ConditionKind.EITHER:
            return self._success(condition.parts, bindings, known)
        if kind is ConditionKind.CHOICE:
            return []
        note = (
            "holds"
            if kind is ConditionKind.NEGATION
            else f"holds{with_values(condition, bindings)}"
        )
        line = Proof(
            self.wording.text(condition, bindings), None, condition.term.span.place, _note=note
        )
        if kind is ConditionKind.NEGATION:
            self.failing.later(line, partial(self._all_failures, condition.parts, bindings))
        elif kind is ConditionKind.AGGREGATE:
            self.holding.later(line, partial(self._elements, condition, bindings))
        return [line]

    def _shown(self, proof: Proof) -> Proof:
        if proof not in self.derivations:
            return proof
        if proof.atom in self.proved:
            note = "holds, as this tree shows elsewhere"
            return Proof(proof.atom, proof.probability, proof.location, _note=note)
        self.proved.add(proof.atom)
        line = Proof(proof.atom, proof.probability, proof.location)
        return self.holding.later(line, partial(self._premises, proof))

    def _premises(self, proof: Proof) -> list[Proof]:
        """A proof has only the atoms of a rule. Where the rule has more, show it as written."""
        predicate, row, rule, bindings = self.derivations[proof]
        call = AskedAtom(predicate._replace(role=core.Role.PLAIN), row)
        if not all(_is_plain(literal) for literal in rule.body):
            for written in self.rulebook.rules_of(call.predicate):
                own = written.for_call(call) if written.span == rule.span else None
                if own and (lines := self._success([own[0]], bindings | own[1], proof.children)):
                    return lines
        shown = list(map(self._shown, proof.children[:_MAX_PREMISES]))
        return shown + _more(len(proof.children) - _MAX_PREMISES, "premises")

    def _elements(self, aggregate: Condition, bindings: Bindings) -> Iterator[Proof]:
        """Yield what an aggregate ran over, and what its body left out."""
        for trial in self.prober.trials(aggregate.parts[0], bindings):
            successes = trial.successes()
            steps = (step for each in successes[:_MAX_PREMISES] for step in trial.path(each))
            for condition, after in dict.fromkeys(steps):
                if len(after.row) > len(trial.names[after.step - 1]):
                    yield from self._held(trial, condition, after)
            yield from _more(len(successes) - _MAX_PREMISES, "values that count")
            yield from self._dead_ends(trial)


def _is_plain(literal: core.Literal) -> bool:
    if isinstance(literal, core.Atom):
        return literal.predicate.role is not core.Role.BODY
    return isinstance(literal, core.Outcome)


def _distinct(lines: Iterable[Proof]) -> list[Proof]:
    first: dict[tuple[str, str | None, str], Proof] = {}
    for line in lines:
        first.setdefault((line.atom, line.location, line._note), line)
    return list(first.values())


def _more(count: int, what: str) -> list[Proof]:
    return [Proof("...", None, _note=f"{what}: {count:,} more")] if count > 0 else []
