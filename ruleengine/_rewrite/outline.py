"""Rewrites a recursion through negation or an aggregate, so that it can run in a safe order.

The outline is a copy of the rules without those conditions. It lists the atoms that may hold, and
which depends on which. Each such condition then waits for a `ready` atom, which grounding adds once
all that the condition reads is settled. Values that an aggregate gives are left out of the outline.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from .._analysis.binding import schedule
from .._analysis.modes import Mode
from .._core import program as core
from .._diagnostics import mistake
from .demand import Demand

Nested = core.Negation | core.Aggregate
Pair = tuple[core.Rule, core.Rule]  # as it runs, and as it was written
IsCallable = Callable[[core.Body, int, set[str]], bool]


class Link(NamedTuple):
    """Each row of `predicate` is a row of `user`, and then a row of `used` that it depends on."""

    predicate: core.Predicate
    user: core.Predicate
    used: core.Predicate
    atom: core.Atom | None  # as written, unless `used` stands for a negation or an aggregate


@dataclass
class Outline:
    pairs: list[Pair] = field(default_factory=list)
    tentative: set[core.Rule] = field(default_factory=set)  # the rules of the outline itself
    links: list[Link] = field(default_factory=list)
    # For each negation or aggregate: the values that it may be asked about, and those now ready.
    ready: dict[core.Predicate, core.Predicate] = field(default_factory=dict)
    # For each predicate of the outline: the one that it stands for, and the positions that it has.
    sketched: dict[core.Predicate, tuple[core.Predicate, Mode]] = field(default_factory=dict)


def outlined(
    pairs: list[Pair],
    group: Collection[core.Predicate],
    valued: Collection[core.Predicate],
    demand: Demand,
    is_callable: IsCallable,
) -> Outline:
    """The last argument of a `valued` predicate is left out too."""
    writer = _OutlineWriter(group, demand, is_callable)
    for predicate in group:
        writer.kept[predicate] = tuple(range(predicate.arity - (predicate in valued)))
    while sum(writer.narrow(rule) for rule, _ in pairs):
        pass
    for rule, written in pairs:
        writer.add(rule, written)
    return writer.outline


class _OutlineWriter:
    def __init__(
        self, group: Collection[core.Predicate], demand: Demand, is_callable: IsCallable
    ) -> None:
        self.group, self.demand, self.is_callable = group, demand, is_callable
        self.kept: dict[core.Predicate, Mode] = {}
        self.outline, self.made = Outline(), 0

    def narrow(self, rule: core.Rule) -> bool:
        """Leave out the head's positions that the outline has no value for. Tell if any was new."""
        (_, bound), head = self._relaxed(rule.body), rule.head
        known = [n for n, arg in enumerate(head.args) if bound.issuperset(core.variables([arg]))]
        if head.predicate not in self.group:
            if len(known) < len(head.args):
                message = (
                    f"the call {head.span.quote} needs a value from an aggregate that depends on "
                    "it in turn, so no order can be found for them; give the aggregate a rule that "
                    "does not use this predicate"
                )
                raise mistake("negative-cycle", head.span, message)
            return False
        before = self.kept[head.predicate]
        self.kept[head.predicate] = tuple(position for position in before if position in known)
        return self.kept[head.predicate] != before

    def add(self, rule: core.Rule, written: core.Rule) -> None:
        body, bound = self._relaxed(rule.body)
        head = self._sketch(rule.head)
        self._state(head, body, written)
        if rule.head.predicate not in self.group:
            return  # a demand, which the outline makes for the rules too
        waiting = list[core.Literal]()
        for literal in rule.body:
            if isinstance(literal, core.Atom) and literal.predicate in self.group:
                self._link(head, self._sketch(literal), literal, body, written)
            elif isinstance(literal, Nested) and self._is_own(literal):
                names = [name for name in literal.shared if name in bound]
                asks = self._new_atom(tuple(map(core.Var, names)), head)
                self._state(asks, body, written)
                self._link(head, asks, None, body, written)
                self._link_inside(asks, literal, (asks,), written)
                # The variable makes the condition run after the atom that binds it.
                signal = core.Var(f"ready#{self.made}")
                ready = self._new_atom((*asks.args, signal), head)
                self.outline.ready[asks.predicate] = ready.predicate
                waiting += ready, replace(literal, shared=(*literal.shared, signal.name))
                continue
            waiting.append(literal)
        self.outline.pairs.append((replace(rule, body=tuple(waiting)), written))

    def _link_inside(
        self, asks: core.Atom, nested: Nested, around: core.Body, written: core.Rule
    ) -> None:
        for branch in nested.branches:
            body, _ = self._relaxed((*around, *branch))
            for call in self.demand.calls_of(branch, nested.shared, written.head.predicate):
                call = replace(call, body=(*around, *call.body))
                self.narrow(call)
                self.add(call, written)
            for literal in branch:
                if isinstance(literal, core.Atom) and literal.predicate in self.group:
                    self._link(asks, self._sketch(literal), literal, body, written)
                elif isinstance(literal, Nested) and self._is_own(literal):
                    self._link_inside(asks, literal, body, written)

    def _is_own(self, nested: Nested) -> bool:
        return any(atom.predicate in self.group for atom, _ in core.atoms_of((nested,)))

    def _relaxed(self, body: core.Body) -> tuple[core.Body, set[str]]:
        """Return the conditions that the outline can test, and the variables that they bind."""
        kept, bound = tuple(self._without_own(body)), set[str]()
        order, _ = schedule(kept, bound, None, partial(self.is_callable, kept))
        return tuple(kept[position] for position in sorted(order)), bound

    def _without_own(self, body: core.Body) -> Iterator[core.Literal]:
        for literal in body:
            if isinstance(literal, core.Atom):
                yield self._sketch(literal)
            elif isinstance(literal, Nested):
                yield from () if self._is_own(literal) else (literal,)
            elif not isinstance(literal, core.Outcome):
                yield literal

    def _sketch(self, atom: core.Atom) -> core.Atom:
        if (own := atom.predicate) not in self.group:
            return atom
        kept = self.kept[own]
        predicate = core.Predicate(f"#may {own}{own.role}", len(kept), core.Role.DEMAND)
        self.outline.sketched[predicate] = own, kept
        return core.Atom(predicate, tuple(atom.args[position] for position in kept), atom.span)

    def _new_atom(self, args: tuple[core.Expression, ...], near: core.Atom) -> core.Atom:
        self.made += 1
        name = f"{near.predicate.name}#{self.made}"
        return core.Atom(core.Predicate(name, len(args), core.Role.DEMAND), args, near.span)

    def _state(self, head: core.Atom, body: core.Body, written: core.Rule) -> None:
        rule = core.Rule(head, body, written.span, silent=True)
        self.outline.pairs.append((rule, written))
        self.outline.tentative.add(rule)

    def _link(
        self,
        user: core.Atom,
        used: core.Atom,
        atom: core.Atom | None,
        body: core.Body,
        written: core.Rule,
    ) -> None:
        link = self._new_atom((*user.args, *used.args), user)
        self._state(link, body, written)
        self.outline.links.append(Link(link.predicate, user.predicate, used.predicate, atom))
