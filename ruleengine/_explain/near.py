"""Says that no fact matches an atom, and finds the rows and the names that come closest."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from heapq import nsmallest

from .._core import program as core
from .._ground.spelling import atom_in_decimals
from .._proof_tree import Proof
from .._tables.store import Facts
from .._values import Row, Value, show, show_decimal
from .written import AskedAtom

_NEAR_ROWS = 3
_MAX_COMPARED_NAMES = 200_000


class Neighbours:
    def __init__(self, program: core.Program) -> None:
        self.program = program

    def missing_fact(self, call: AskedAtom, constants: Collection[int]) -> list[Proof]:
        """`constants` are the positions at which the rule wrote a value, and not a variable."""
        given, sources = call.given, self.sources(call.predicate)
        matches = (facts.matching(tuple(given), tuple(given.values())) for facts in sources)
        if not sources or any(True for rows in matches for _ in rows):
            return []
        is_table = sources[0] is self.program.tables.get(call.predicate.name)
        subject = f"row of {sources[0].name}" if is_table else "fact"
        advice = self.advice(call, [row for facts in sources for row in facts.rows])
        found = [Proof(f"no {subject} matches{advice}", None)]
        # The rows to show are those about the same thing, which a variable most likely names.
        places = sorted(given, key=constants.__contains__)
        return found + _near_rows(call, sources, places[0]) if len(places) > 1 else found

    def sources(self, predicate: core.Predicate) -> list[Facts]:
        """Return a predicate's table or long runs of facts, and its other facts."""
        found = self.program.stored.get(predicate), self._written.get(predicate)
        return [facts for facts in found if facts is not None]

    def advice(self, call: AskedAtom, rows: Sequence[Sequence[object]]) -> str:
        """Return the end of a message: what some rows have in place of a value that they lack."""
        for place, value in call.given.items():
            column = dict.fromkeys(row[place] for row in rows)
            if value in column or len(column) > _MAX_COMPARED_NAMES:
                continue
            # A number is near only to a name, such as '02134', and a name also to a number.
            kinds = (str, int) if isinstance(value, str) else str
            candidates = [other for other in column if isinstance(other, kinds)]
            # Two names in one column, such as c101 and c102, are two things and no slip.
            for known in self._columns if candidates else ():
                if value in known:
                    candidates = [other for other in candidates if other not in known]
            if (nearest := _nearest(value, candidates)) is not None:
                return f"; did you mean `{show(nearest)}`?"
        return ""

    @cached_property
    def _written(self) -> dict[core.Predicate, Facts]:
        found: dict[core.Predicate, Facts] = {}
        for rule in self.program.rules:
            predicate, args = rule.head.predicate, rule.head.args
            is_fact = all(isinstance(literal, core.Outcome) for literal in rule.body)
            is_ground = not any(isinstance(arg, core.Var | core.Application) for arg in args)
            if is_fact and is_ground and predicate.role is core.Role.PLAIN:
                facts = found.setdefault(predicate, Facts(predicate.name))
                facts.rows.setdefault(args, rule.span)  # type: ignore[arg-type]
        return found

    @cached_property
    def _columns(self) -> list[set[Value]]:
        tables = [*self.program.stored.items(), *self._written.items()]
        return [{row[n] for row in facts.rows} for p, facts in tables for n in range(p.arity)]


def _near_rows(call: AskedAtom, sources: Sequence[Facts], key: int) -> list[Proof]:
    given = call.given

    def differences(row: Row) -> list[int]:
        return [place for place, value in given.items() if row[place] != value]

    rows = ((facts, row) for facts in sources for row in facts.matching((key,), (given[key],)))
    lines = []
    for facts, row in nsmallest(_NEAR_ROWS, rows, key=lambda each: len(differences(each[1]))):
        has = ", ".join(show_decimal(row[place]) for place in differences(row))
        wanted = ", ".join(show_decimal(given[place]) for place in differences(row))
        label = atom_in_decimals(call.predicate.name, row)
        lines.append(Proof(label, None, facts.place(row), _note=f"has {has} in place of {wanted}"))
    return lines


def _nearest(value: Value, candidates: Iterable[object]) -> object:
    text, by_text = str(value).casefold(), {str(each).casefold(): each for each in candidates}
    close = difflib.get_close_matches(text[:80], by_text, n=1, cutoff=0.65)
    if not close and len(text) == 2:  # one slip leaves only half of such a name
        close = [o for o in by_text if len(o) == 2 and (o[0] == text[0] or o[1] == text[1])]
    return by_text[close[0]] if close else None
