"""Says in one line why no world of a sample has its label."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._calls.batch import UNKNOWN, cropped
from .._calls.call import Call
from .._core import program as core
from .._diagnostics import Error
from .._ground.grounder import collector_paused, ground
from .._ground.instances import describe
from .._ground.program import FALSE, TRUE, GroundProgram
from .._ground.question import Goals, Question
from .._ground.spelling import as_written
from .._limits import Limits
from .._lower.bodies import Bodies
from .._proof_tree import Proof
from .._queries.results import conflict, log_weights_of
from .._source import Source
from .._syntax import tree
from .._syntax.parser import parse
from .._values import from_python, show_atom
from .explainer import _Explainer
from .trial import Prober
from .written import Rulebook, conditions_of

_MOST_RULES, _DEEPEST, _SECONDS_FOR_A_REASON = 3, 6, 5
_FAILING = ("fails", "is ruled out", "cannot hold")


def why_no_labels(call: Call, labels: Sequence[Any], limits: Limits) -> list[str]:
    """Return a line for each sample. Its `given` and fully observed inputs count as known."""
    inputs, limits = call.program.inputs, replace(limits, seconds=_SECONDS_FOR_A_REASON)
    given = {name: own for name, own in call.arrays.items() if inputs[name].kind == "given"}
    reasons = [""] * call.size
    for row, label in enumerate(labels):
        sample = _knowing(call.question_of(row), {**given, **call.observed}, row)
        with suppress(Error):  # the rules are too large to probe
            reasons[row] = why_no_label(sample, label, limits)
    return reasons


def _knowing(question: Question, known: Mapping[str, Any], row: int) -> Question:
    """State as facts the inputs of which a sample knows every class."""
    for name, shape in question.variable_shapes:
        own = cropped(known[name], row, shape).ravel().tolist() if name in known else [UNKNOWN]
        if UNKNOWN not in own:
            classes = question.goals.program.inputs[name].classes
            pairs = zip(question.index_rows(name), own, strict=True)
            rows = [(*i, classes[k]) if classes else i for i, k in pairs if classes or k]
            question = question.with_facts(name, rows)
    return question


def why_no_label(sample: Question, label: Any, limits: Limits) -> str:
    """Name the `never` that the label breaks, the rule that derives its opposite, or for each rule
    the condition that fails. Return "" if some world has the label after all."""
    program, output = sample.goals.program, sample.goals.output
    assert output
    if sample.goals.is_joint and label is not None and sample.exactly is None:
        return _why_no_joint_label(sample, label, limits)
    with collector_paused():
        grounded = ground(sample, limits)
        is_plain = label is None or sample.goals.is_yes_or_no or sample.goals.is_joint
        answer = label if is_plain else from_python(label)
        literal = TRUE if label is None else grounded.answers.get(answer, FALSE)
        draft = grounded.draft()
        with_evidence = FALSE if literal == FALSE else draft.define([(literal, grounded.evidence)])
        alone, together = log_weights_of(draft, [literal, with_evidence], limits)
        if together > -math.inf:
            return ""
        if alone > -math.inf:
            return "; ".join(
                f"{item.span.quote} ({item.span.place}) is broken {instance}".rstrip()
                for item, instance in conflict(grounded, program.evidence, limits, literal)
            )
        if sample.goals.is_joint:
            return "no world has these answers together"
        if label is False:
            return _always_derived(grounded, ~literal)
        row: Any = () if label is True and sample.goals.is_yes_or_no else answer
        atom = show_atom(output.predicate.name, row if output.predicate.arity != 1 else (row,))
        [statement], _ = parse(Source("<label>", f"{atom}."))
        finder = _Causes(Rulebook(program), _SampleProber(sample, limits))
        return "; ".join(finder.of(tree.as_data(tree.terms_of(statement)[0]))[:_MOST_RULES])


def _why_no_joint_label(sample: Question, label: tuple[Any, ...], limits: Limits) -> str:
    known = {place: answer for place, answer in enumerate(label) if answer is not None}
    views = list(sample.goals.views.values())
    for place, answer in known.items():
        if why_no_label(sample._replace(exactly=frozenset([(place, answer)])), True, limits):
            return why_no_label(sample._replace(goals=views[place]), answer, limits)
    return why_no_label(sample._replace(exactly=frozenset(known.items())), True, limits)


class _SampleProber(Prober):
    """Its questions have the sample's inputs."""

    def __init__(self, sample: Question, limits: Limits) -> None:
        super().__init__(sample.goals.program, limits, minds_evidence=False)
        self.sample = sample

    def _ground(
        self, program: core.Program, heads: list[core.Atom], rules: Iterable[core.Rule]
    ) -> GroundProgram:
        start, *others = (head.predicate for head in heads)
        goals = Goals(program, None, (core.Query(start, start, pattern=True),), tuple(rules))
        goals = replace(goals, extra_predicates=tuple(others))
        return ground(self.sample._replace(goals=goals), self.limits, keeps_proofs=True)


def _always_derived(grounded: GroundProgram, atom: int) -> str:
    bodies = grounded.bodies[atom]
    sure = (n for n, body in enumerate(bodies) if all(x in grounded.certain for x in body))
    rule = grounded.origins[atom][number := next(sure, 0)] if bodies else None
    if rule is None:
        return ""
    rest = describe(grounded, atom, number)
    return f"`{as_written(rule.span.text)}` ({rule.span.place}) makes it true {rest}".rstrip()


class _Causes(_Explainer):
    """It fills in only the lines that it follows."""

    def of(self, asked: tree.Term) -> list[str]:
        """Follow what fails for as long as there is just one cause."""
        [condition] = conditions_of(Bodies(self.rulebook.names, asked.span), asked)
        causes = self._under(self._failure(condition, {}, []))
        for _ in range(_DEEPEST):
            deeper = self._under(causes[0]) if len(causes) == 1 else []
            if len(deeper) != 1:
                break
            causes = deeper
        return [f"`{line.atom}` ({line.location}) {line._note}" for line in causes]

    def _under(self, line: Proof) -> list[Proof]:
        lines = dict(self.failing.waiting).get(line, list)()
        return [each for each in lines if each.location and each._note.startswith(_FAILING)]
