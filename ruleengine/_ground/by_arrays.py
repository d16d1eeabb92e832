"""Runs a relational plan on columns of codes, a chunk of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._analysis.modes import Mode
from .._core import program as core
from .atoms import TRUE, Instances
from .calculator import Calculator, UnsuitedError
from .codes import LIMIT, PRESENT, Column, Mask
from .columns import ValueColumns
from .groups import NO_RESULT, folded
from .keys import Keys, Places, chunks, spread, with_room
from .relational import Age, Among, AntiJoin, Context, Extend, Filter, GroupBy, Join, Scan
from .store import Chunk, Store, instances_of

Complete = Callable[[core.Predicate, Mode, Sequence[Column], int], Places | None]
_GROUP = "#group"  # the column that tells whose elements a nested plan is finding
# A larger table's rows are left out of an aggregate's proof.
_MAX_LISTED_ROWS = 100_000


class _ArrayRows(NamedTuple):
    """A column for each variable, by name, and one of literals for each premise, by position."""

    columns: dict[Any, Places]
    size: int


class _AskedRows:
    """The values for which a negation or an aggregate has been worked out, and what came of it."""

    def __init__(self, arity: int) -> None:
        self.keys = Keys(arity)
        self.results, self.literals = np.empty(0, np.int64), np.empty(0, np.int32)

    def extend(self, results: Column, literals: Places) -> None:
        start, stop = self.keys.count - len(results), self.keys.count
        self.results = with_room(self.results, start, stop)
        self.literals = with_room(self.literals, start, stop)
        self.results[start:stop], self.literals[start:stop] = results, literals


class ByArrays:
    """`complete` grounds a predicate of a lower stratum for the values of many calls."""

    def __init__(
        self, store: Store, complete: Complete, uncertain: frozenset[core.Predicate]
    ) -> None:
        self.store, self.codes, self.complete = store, store.codes, complete
        self.uncertain = uncertain
        self.answered: dict[int, _AskedRows] = {}  # by the literal's id

    def run(self, join: Join, is_certain: bool, delta: range, first_new: int) -> Iterator[Chunk]:
        """`delta` numbers the new rows. A certain join's bodies are found only for proofs."""
        return _JoinRun(self, join, is_certain, delta, first_new).chunks(_ArrayRows({}, 1))

    def is_certain(self, literal: core.Literal) -> bool:
        return self.uncertain.isdisjoint(atom.predicate for atom, _ in core.atoms_of((literal,)))

    def answer(
        self, context: Context, literal: core.Negation | core.Aggregate, rows: _ArrayRows
    ) -> tuple[Column, Places]:
        """Return each row's result, or NO_RESULT where the row fails, and its literal."""
        if isinstance(literal, core.Negation) and self._is_lookup(literal):
            asked = _ArrayRows({name: rows.columns[name] for name in literal.shared}, rows.size)
            return self._answer_anew(context, literal, asked)
        known = self.answered.pop(id(literal), None) or _AskedRows(len(literal.shared))
        keys = [rows.columns[name] for name in literal.shared]
        numbers, new = known.keys.insert(keys, rows.size)
        if len(new):
            columns = {name: rows.columns[name].take(new) for name in literal.shared}
            known.extend(*self._answer_anew(context, literal, _ArrayRows(columns, len(new))))
        # It is put back only now, so that a join which is given up leaves no half of it.
        self.answered[id(literal)] = known
        return known.results.take(numbers), known.literals.take(numbers)

    def _is_lookup(self, negation: core.Negation) -> bool:
        """To look one certain atom up again is quicker than to remember what came of it."""
        match negation.branches:
            case [[core.Atom(args=args)]]:
                names = [arg for arg in args if isinstance(arg, core.Var)]
                return len(set(names)) == len(names) and self.is_certain(negation)
        return False

    def _answer_anew(
        self, context: Context, literal: core.Negation | core.Aggregate, rows: _ArrayRows
    ) -> tuple[Column, Places]:
        asked = _ArrayRows(rows.columns | {_GROUP: np.arange(rows.size)}, rows.size)
        joins, is_certain = context.branches(literal, self.store.extent), self.is_certain(literal)
        runs = [_JoinRun(self, join, is_certain, range(0), 0) for join in joins]
        if isinstance(literal, core.Negation):
            return self._negated(runs, asked, is_certain)
        return self._grouped(literal, runs, asked)

    def _negated(
        self, runs: "list[_JoinRun]", asked: _ArrayRows, is_certain: bool
    ) -> tuple[Column, Places]:
        """Where a branch may hold, a new atom says so, and the literal is its negation.

        As in `define`, one body of one literal needs no new atom.
        """
        results = np.zeros(asked.size, np.int64)
        atoms, doubts = self.store.atoms, list[tuple[Column, Places]]()
        lengths, sole = np.zeros(asked.size, np.int64), np.zeros(asked.size, np.int32)
        for run, chunk in ((each, found) for each in runs for found in each.chunks(asked)):
            groups = chunk.columns[-1]
            if not is_certain:
                assert chunk.bodies is not None
                is_sure = atoms.certain.array()[chunk.bodies].all(1)
                doubts.append((groups[~is_sure], chunk.bodies[~is_sure]))
                self.store.meter.instances += len(doubts[-1][0])
                np.add.at(lengths, groups, len(run.join.premises))
                sole[groups] = chunk.bodies[:, 0]
                groups = groups[is_sure]
            results[groups] = NO_RESULT
        is_defined = (lengths > 1) & (results != NO_RESULT)
        literals, doubted = np.where(lengths == 1, ~sole, TRUE), np.flatnonzero(is_defined)
        literals[doubted] = ~(atoms.take(len(doubted)) + np.arange(len(doubted)))
        for groups, bodies in doubts:
            kept = is_defined.take(groups)
            heads = ~literals.take(groups[kept])
            atoms.note(instances_of(self.store.meter.rule, heads, bodies[kept]))
        return results, literals

    def _grouped(
        self, aggregate: core.Aggregate, runs: "list[_JoinRun]", asked: _ArrayRows
    ) -> tuple[Column, Places]:
        """Each group gets a certain atom, whose body has the premises of all its elements."""
        if not self.is_certain(aggregate):
            raise UnsuitedError
        is_distinct = len(runs) == 1 and runs[0].join.is_distinct
        elements, store = Keys(len(aggregate.terms) + 1), self.store
        groups, amounts, proofs = [np.empty(0, np.int64)], [np.empty(0, np.int64)], []
        for run in runs:
            listed = [n for n, size in enumerate(run.premise_sizes()) if size <= _MAX_LISTED_ROWS]
            for columns, size, bodies in run.chunks(asked):
                calculator = run.calculator(_ArrayRows({}, size))
                for column in columns[:-1] if aggregate.function == "count" else columns[:1]:
                    calculator.present(column)
                kept: Any = slice(None) if calculator.alive is None else calculator.alive
                if not is_distinct:
                    places = np.arange(size)[kept]
                    kept = places[elements.insert([c[kept] for c in columns], len(places))[1]]
                groups.append(columns[-1][kept])
                if aggregate.function != "count":
                    amounts.append(columns[0][kept])
                if bodies is not None:
                    proofs.append((groups[-1].repeat(len(listed)), bodies[kept][:, listed].ravel()))
                store.meter.instances += len(groups[-1])
        all_groups, all_amounts = np.concatenate(groups), np.concatenate(amounts)
        results = folded(self.codes, aggregate.function, all_groups, all_amounts, asked.size)
        heads = store.atoms.take(asked.size, are_certain=True) + np.arange(asked.size)
        if store.keeps_proofs:
            owners = np.concatenate([np.empty(0, int), *(own for own, _ in proofs)])
            literals = np.concatenate([np.empty(0, int), *(own for _, own in proofs)])
            lengths, order = np.bincount(owners, minlength=asked.size), owners.argsort(stable=True)
            store.atoms.note(Instances([store.meter.rule], heads, lengths, literals[order]))
        return results, heads


class _JoinRun:
    """One run of a plan. Each operator turns a chunk of rows into any number of chunks."""

    def __init__(
        self, arrays: ByArrays, join: Join, is_certain: bool, delta: range, first_new: int
    ) -> None:
        self.arrays, self.store, self.codes, self.join = arrays, arrays.store, arrays.codes, join
        self.is_certain, self.delta, self.first_new = is_certain, delta, first_new
        self.wants_bodies = self.store.keeps_proofs or not is_certain
        self.premises = join.premises if self.wants_bodies else []
        if self.store.plan.sampled:  # a batch gives no proofs, so it can leave out what is certain
            doubted = {x.position for x in join.operators if not arrays.is_certain(x.literal)}
            self.premises = sorted(doubted.intersection(self.premises))

    def calculator(self, rows: _ArrayRows) -> Calculator:
        return Calculator(self.codes, self.store.meter, self.join.context, *rows)

    def premise_sizes(self) -> list[int]:
        """Return, for each premise, how many rows it is one of, if they are a stored table's."""
        scans = {x.position: x.literal.predicate for x in self.join.operators if type(x) is Scan}
        stored = (self.store.sources.get(scans.get(n)) for n in self.premises)  # type: ignore
        return [source.count if source else 0 for source in stored]

    def chunks(self, start: _ArrayRows) -> Iterator[Chunk]:
        """In a nested plan, the last column is the group."""
        for rows in self._from(0, start):
            calculator = self.calculator(rows)
            columns = list(map(calculator.column, self.join.results))
            columns += [rows.columns[_GROUP]] if _GROUP in rows.columns else []
            bodies, size = None, rows.size
            if self.wants_bodies:
                bodies = np.full((size, len(self.premises) or 1), TRUE, np.int32)
                for place, position in enumerate(self.premises):
                    bodies[:, place] = rows.columns[position]
            if (alive := calculator.alive) is not None:
                columns, size = [column[alive] for column in columns], int(alive.sum())
                bodies = None if bodies is None else bodies[alive]
            if size:
                yield Chunk(columns, size, bodies)

    def _from(self, step: int, rows: _ArrayRows) -> Iterator[_ArrayRows]:
        if step == len(self.join.operators):
            yield rows
            return
        for following in self._apply(step, rows):
            self.store.meter.refuel(0)
            if following.size:
                yield from self._from(step + 1, following)

    def _apply(self, step: int, rows: _ArrayRows) -> Iterator[_ArrayRows]:
        operator, calculator = self.join.operators[step], self.calculator(rows)
        added: dict[Any, Places] = {}
        match operator:
            case Scan():
                yield from self._scan(step, operator, rows)
                return
            case Among(member) if _is_free(member.item, rows):
                yield from self._list(step, member, rows)
                return
            case Among(member):
                self._test_member(member, calculator)
            case Filter(test):
                calculator.filter(test)
            case Extend(test, _, core.Var(name), source):
                added[name] = calculator.operand(test, source)
            case AntiJoin(literal, position) | GroupBy(literal, position):
                results, literals = self.arrays.answer(self.join.context, literal, rows)
                calculator.keep(results != NO_RESULT)
                if isinstance(literal, core.Aggregate):
                    calculator.keep(results == rows.columns.get(literal.result.name, results))
                    added[literal.result.name] = results
                if position in self.premises:
                    added[position] = literals
        yield self._kept(step, _ArrayRows(rows.columns | added, rows.size), calculator.alive)

    def _is_live(self, step: int, name: str | int) -> bool:
        return name in self.join.live[step] or name == _GROUP or isinstance(name, int)

    def _taken(self, step: int, rows: _ArrayRows, places: Places) -> dict[Any, Places]:
        live = (name for name in rows.columns if self._is_live(step, name))
        return {name: rows.columns[name].take(places) for name in live}

    def _kept(self, step: int, rows: _ArrayRows, holds: Mask | None) -> _ArrayRows:
        if holds is None or holds.all():
            return rows
        places = np.flatnonzero(holds)
        return _ArrayRows(self._taken(step, rows, places), len(places))

    def _scan(self, step: int, scan: Scan, rows: _ArrayRows) -> Iterator[_ArrayRows]:
        atom, live = scan.literal, self.join.live[step]
        bound = [name for name in core.variables(atom.args) if name in rows.columns]
        if self.codes.has_gaps and not scan.takes_missing and bound:
            gaps = [self.codes.gaps(rows.columns[name]) == PRESENT for name in bound]
            places = np.flatnonzero(np.logical_and.reduce(gaps))
            rows = _ArrayRows({n: c.take(places) for n, c in rows.columns.items()}, len(places))
        if not rows.size:
            return
        column, relation = self.calculator(rows).column, self.store.relation(atom.predicate)
        numbers = None
        if scan.request is not None and not relation.is_whole:
            asked = [column(atom.args[position]) for position in scan.request]
            numbers = self.arrays.complete(atom.predicate, scan.request, asked, rows.size)
        table = relation.arrayed(self.codes)
        is_single = rows.size == 1 and numbers is None
        is_walked = not scan.known or (is_single and table.prefers_walk(scan.known))
        known = () if is_walked else scan.known
        # The position that gives each new variable its value. Any other is to be checked.
        new = {arg.name: n for n, arg in enumerate(atom.args) if _is_free(arg, rows)}  # type: ignore
        checked = [n for n in range(len(atom.args)) if n not in known and n not in new.values()]
        only_first = self.is_certain and not checked and live.isdisjoint(new)
        if is_walked:
            matches = self._walk(scan, table, rows.size, only_first)
        elif numbers is not None:
            matches = iter([(np.flatnonzero(numbers >= 0), numbers[numbers >= 0])])
        else:
            keys = [column(atom.args[position]) for position in known]
            matches = table.matches(known, keys, rows.size, only_first)
        old = self.first_new if scan.age is Age.OLD else None
        for places, found in matches:
            own, size = table.keys.columns, len(places)
            holds = None if old is None else table.atoms[found] < old
            for position in checked:
                arg, cells = atom.args[position], own[position][found]
                if isinstance(arg, core.Var) and arg.name in new:
                    are_equal = cells == own[new[arg.name]][found]
                    if self.codes.has_gaps and not scan.takes_missing:
                        are_equal &= self.codes.gaps(cells) == PRESENT
                else:
                    are_equal = cells == column(arg)[0]
                holds = are_equal if holds is None else holds & are_equal
            columns = self._taken(step, rows, places)
            columns |= {name: own[n][found] for name, n in new.items() if name in live}
            if scan.position in self.premises:
                columns[scan.position] = table.atoms[found]
            yield self._kept(step, _ArrayRows(columns, size), holds)

    def _walk(
        self, scan: Scan, table: ValueColumns, size: int, only_first: bool
    ) -> Iterator[tuple[Places, Any]]:
        """Pair each of so many places with each row."""
        rows = self.delta if scan.age is Age.NEW else range(table.count)
        rows = rows[:1] if only_first else rows
        if size > 1:
            yield from spread(np.full(size, rows.start), np.full(size, len(rows)))
            return
        for part in chunks(len(rows)):
            own = slice(rows.start + part.start, rows.start + part.stop)
            yield np.zeros(own.stop - own.start, np.intp), own

    def _list(self, step: int, member: core.Member, rows: _ArrayRows) -> Iterator[_ArrayRows]:
        assert isinstance(member.item, core.Var)
        calculator, members = self.calculator(rows), None
        if isinstance(part := member.parts[0], core.Range):
            starts, ends = _bounds(part, calculator)
            counts = np.maximum(ends + 1 - starts, 0)
            counts = counts if calculator.alive is None else counts * calculator.alive
            if counts.max() > self.store.meter.most_instances:
                raise UnsuitedError
        else:
            members = self.codes.encode(list(dict.fromkeys(core.expressions_of(member)[1:])))
            starts, counts = np.zeros(rows.size, np.int64), np.full(rows.size, len(members))
        for places, numbers in spread(starts, counts):
            items = numbers if members is None else members.take(numbers)
            yield _ArrayRows(
                self._taken(step, rows, places) | {member.item.name: items}, len(places)
            )

    def _test_member(self, member: core.Member, calculator: Calculator) -> None:
        items = calculator.column(member.item)
        if isinstance(part := member.parts[0], core.Range):
            (starts, ends), items = _bounds(part, calculator), calculator.present(items)
            calculator.keep((starts <= items) & (items <= ends))
        else:
            calculator.keep(np.isin(items, self.codes.encode(core.expressions_of(member)[1:])))


def _is_free(expression: core.Expression, rows: _ArrayRows) -> bool:
    return isinstance(expression, core.Var) and expression.name not in rows.columns


def _bounds(part: core.Range, calculator: Calculator) -> tuple[Column, Column]:
    starts, ends = (calculator.present(calculator.column(each)) for each in (part.low, part.high))
    if max(starts.max(), ends.max()) >= LIMIT:
        raise UnsuitedError
    return starts, ends
