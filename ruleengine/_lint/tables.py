"""Warnings about the composition table of a `relations` type."""

from collections.abc import Iterator
from itertools import product

from .._diagnostics import Diagnostic, diagnose
from .._lower.relations import Compositions, tables
from .._source import Span
from .registry import Subject, reports


def _own_tables(subject: Subject) -> Iterator[tuple[Compositions, Span]]:
    """Yield each table that the file adds to, with the first rule that does."""
    for table in tables(subject.program):
        own = [span for cell in table.cells.values() for span in cell if subject.is_own(span)]
        if own:
            yield table, min(own, key=lambda span: span.start)


@reports("conflicting-rules")
def conflicting_rules(subject: Subject) -> Iterator[Diagnostic]:
    """Separate rules give the same two relations different compositions.

    ```rules
    relations kin = {parent, sibling, pibling}.
    pibling(X, Z) :- parent(X, Y), sibling(Y, Z).
    parent(X, Z) :- parent(X, Y), sibling(Y, Z).
    ```

    Correct one or, if both can happen, join their heads: `pibling(X, Z) ; parent(X, Z) :- ...`.
    """
    for table, _ in _own_tables(subject):
        for (first, second), clauses in table.cells.items():
            earlier, usual = next(iter(clauses.items()))
            for span, results in table.conflicts(first, second):
                message = (
                    f"from `{first}(a, b)` and `{second}(b, c)` this gives {_either(results)}, but "
                    f"{earlier.place} gives {_either(usual)}; "
                    f"correct one, or join their heads with `;`"
                )
                yield diagnose("conflicting-rules", span, message, [(earlier, "the other rule")])


@reports("missing-composition")
def missing_compositions(subject: Subject) -> Iterator[Diagnostic]:
    """Some pairs of relations have no rule, so a chain through one derives nothing.

    ```rules
    relations order = {before, after}.
    before(X, Z) :- before(X, Y), before(Y, Z).
    ```

    There is one warning for a table, at its first rule. `ruleengine export FILE --to table` shows
    all the gaps. Add the rules, or silence the warning if the gaps are meant.
    """
    for table, span in _own_tables(subject):
        total = len(table.members) ** 2
        if count := total - len(table.cells):
            pairs = product(table.members, repeat=2)
            first, second = next(pair for pair in pairs if pair not in table.cells)
            message = (
                f"{count:,} of the {total:,} pairs in `{table.name}` have no rule: "
                f"`{first}(a, b)` and "
                f"`{second}(b, c)` derive nothing, for one; see them all with `export --to table`"
            )
            yield diagnose("missing-composition", span, message)


@reports("bracketing")
def bracketing(subject: Subject) -> Iterator[Diagnostic]:
    """The answer to three hops depends on which two are composed first.

    A program that reads a chain from the left then misses answers, and one that composes in any
    order may get several.

    ```rules
    relations kin = {child, parent, sibling, pibling}.
    pibling(X, Z) :- parent(X, Y), sibling(Y, Z).
    sibling(X, Z) :- child(X, Y), pibling(Y, Z).
    ```

    There is one warning for a table, at its first rule. Add or correct a rule for the example.
    """
    for table, span in _own_tables(subject):
        results = {pair: table.results(*pair) for pair in table.cells}
        from_left: dict[tuple[str, str, str], set[str]] = {}
        from_right: dict[tuple[str, str, str], set[str]] = {}
        for (one, other), middles in results.items():
            subject.time_left()
            for middle, member in product(middles, table.members):
                if then := results.get((middle, member)):
                    from_left.setdefault((one, other, member), set()).update(then)
                if then := results.get((member, middle)):
                    from_right.setdefault((member, one, other), set()).update(then)
        differing = [
            hops for hops in from_left | from_right if from_left.get(hops) != from_right.get(hops)
        ]
        if differing:
            hops = min(
                differing, key=lambda hops: (hops not in from_left or hops not in from_right, hops)
            )
            left, right = (_either(sorted(s.get(hops, ())), "d") for s in (from_left, from_right))
            message = (
                f"`{hops[0]}(a, b), {hops[1]}(b, c), {hops[2]}(c, d)` gives {left} from the left, "
                f"but {right} from the right; {len(differing):,} such chains of three in "
                f"`{table.name}` need a rule added or corrected"
            )
            yield diagnose("bracketing", span, message)


def _either(results: list[str], end: str = "c") -> str:
    return " or ".join(f"`{result}(a, {end})`" for result in results) or "nothing"
