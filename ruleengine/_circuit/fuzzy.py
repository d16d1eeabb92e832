"""Reads a circuit of fuzzy scores straight off the ground program, in linear time.

Every score is a pair of slots, the score and one minus it, so nothing is ever subtracted.
The nodes therefore come in pairs, which `Semiring.FUZZY` relies on.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from .._ground.acyclic import without_cycles
from .._ground.grounder import collector_paused
from .._ground.program import GroundProgram, atom_of
from .._limits import MAX_NESTING
from .._source import Span
from .circuit import FIRST_LEAF, ONE, ZERO, Circuit, Sketch, assemble
from .factoring import factors, unrelated_groups

Score = tuple[int, int]
# A subject takes one of several classes: a variable, a partition or a derived atom. Those that are
# not variables are numbered below 0. A test says which of a subject's classes will do, as bits.
Test = tuple[int, int]
Body = dict[int, int]  # the tests that must all pass, by subject

_YES, _NO = (ONE, ZERO), (ZERO, ONE)
_CONSTANT = ~0  # a subject with a single class
_MAX_SPLITS = 8  # how deep bodies are split by class; a bound keeps the time linear
# Past this many classes, leaves for "all but X" would take too much room, so they share parts.
_WIDE = 256


def compile_fuzzy(ground: GroundProgram, roots: Sequence[int]) -> Circuit:
    with collector_paused():
        builder = _Builder(ground)
        if not builder.add_under(roots):
            builder = _Builder(without_cycles(ground, [*roots, *chain(*ground.partitions)]))
            builder.add_under(roots)
        slots = [builder.score(*builder.tests[root])[0] for root in roots]
        levels = [builder.level[FIRST_LEAF + node] for node in range(len(builder.counts))]
        parts = list(builder.leaves), levels, builder.counts, builder.left, builder.right, slots
        return assemble(Sketch(*parts), ground.widths, smooth=False)


def _aligned_runs(bits: int, size: int, start: int = 0) -> Iterator[int]:
    """Halve a set of classes until each part is a whole run, or is one class."""
    if bits.bit_count() in (1, size):
        yield bits << start
    elif bits:
        half = size // 2
        yield from _aligned_runs(bits & ((1 << half) - 1), half, start)
        yield from _aligned_runs(bits >> half, half, start + half)


def _together(tests: Iterable[Test]) -> Body | None:
    """Return the body in which all the tests pass, or None if they cannot."""
    body: Body = {}
    for subject, classes in tests:
        body[subject] = body.get(subject, -1) & classes
    if not all(body.values()):
        return None
    body.pop(_CONSTANT, None)
    return body


class _Builder:
    def __init__(self, ground: GroundProgram) -> None:
        self.ground = ground
        self.tests: dict[int, Test] = {}  # by literal
        self.classes: list[list[Score]] = [[_YES]]  # by ~subject
        # All the classes of each subject, as bits.
        self.whole = {_CONSTANT: 1} | {v: (1 << width) - 1 for v, width in enumerate(ground.widths)}
        self.leaves: dict[Test, int] = {}
        self.scores: dict[Test, Score] = {}
        self.conjunctions: dict[tuple[Test, ...], Score] = {}
        self.level: dict[int, int] = {ZERO: 0, ONE: 0}
        self.counts: list[int] = []
        self.left: list[int] = []
        self.right: list[int] = []

    def add_under(self, roots: Sequence[int]) -> bool:
        """Give a test to every literal under the roots, depth first. Return False at a cycle.

        A partition is the node `~number` here. It comes after its atoms, before their users.
        """
        ground, tests = self.ground, self.tests
        partition_of = {a: ~n for n, atoms in enumerate(ground.partitions) for a in atoms}
        is_done: dict[int, bool] = {}  # by node that has been entered
        pending = [partition_of.get(atom, atom) for atom in map(atom_of, reversed(roots))]
        while pending:
            node = pending[-1]
            if node not in is_done:
                is_done[node] = False
                waiting = (
                    ground.partitions[~node] if node < 0 else self._untested(node, partition_of)
                )
                if waiting:
                    if False in map(is_done.get, waiting):
                        return False
                    pending += waiting
                    continue
            elif is_done[node]:
                pending.pop()
                continue
            is_done[pending.pop()] = True
            if node >= 0:
                self._set(node, *self._test_of(node))
                continue
            atoms = ground.partitions[~node]
            subject = self._subject([self.score(*tests[atom]) for atom in atoms])
            for place, atom in enumerate(atoms):
                self._set(atom, subject, 1 << place)
        return True

    def _untested(self, atom: int, partition_of: Mapping[int, int]) -> list[int]:
        """Return the nodes that an atom still waits for. Leaves get their tests on the way."""
        ground, tests, waiting = self.ground, self.tests, []
        for body in () if atom in ground.certain else ground.bodies[atom]:
            for literal in body:
                if partition_of or literal not in tests:
                    premise = literal if literal >= 0 else ~literal
                    if premise in partition_of:
                        waiting.append(partition_of[premise])
                    elif premise in ground.leaves:
                        variable, value = ground.leaves[premise]
                        self._set(premise, variable, 1 << value)
                    elif literal not in tests:
                        waiting.append(premise)
        return waiting

    def _set(self, atom: int, subject: int, classes: int) -> None:
        self.tests[atom] = subject, classes
        self.tests[~atom] = subject, self.whole[subject] ^ classes

    def _subject(self, classes: list[Score]) -> int:
        self.classes.append(classes)
        self.whole[-len(self.classes)] = (1 << len(classes)) - 1
        return -len(self.classes)

    def _own_subject(self, score: Score) -> Test:
        """Return the test of a new subject that holds, with this score, or does not."""
        opposite = score[1], score[0]
        subject = self._subject([opposite, score])
        self.scores[subject, 0b01], self.scores[subject, 0b10] = opposite, score
        return subject, 0b10

    def _test_of(self, atom: int) -> Test:
        if atom in self.ground.certain:
            return _CONSTANT, 1
        if atom in self.ground.leaves:
            variable, value = self.ground.leaves[atom]
            return variable, 1 << value
        if len(written := self.ground.bodies[atom]) == 1 and len(written[0]) == 1:
            return self.tests[written[0][0]]
        bodies: list[Body] = []
        spread: dict[Span, list[Body]] = {}  # by clause: the bodies that its `;` multiplied out to
        test_of = self.tests.__getitem__
        for literals, origin in zip(written, self.ground.origins[atom], strict=True):
            plain = dict(map(test_of, literals))
            is_plain = (
                len(plain) == len(literals) and _CONSTANT not in plain and all(plain.values())
            )
            body = plain if is_plain else _together(map(test_of, literals))
            if body is None:
                continue
            if origin and origin.has_alternatives:
                spread.setdefault(origin.span, []).append(body)
            else:
                bodies.append(body)
        for own in spread.values():
            bodies += self._factored([frozenset(body.items()) for body in own])
        return self._either(bodies)

    def _factored(self, alternatives: list[frozenset[Test]], depth: int = 0) -> list[Body]:
        """Return the same alternatives, with a condition that several share counted once."""
        bodies: list[Body | None] = []
        for group in unrelated_groups(list(dict.fromkeys(alternatives))):
            parts = factors(group) if len(group) > 1 and depth < MAX_NESTING else [group]
            if len(parts) == 1:
                bodies += [dict(sorted(tests)) for tests in group]
            else:
                bodies.append(_together(self._either(self._factored(p, depth + 1)) for p in parts))
        return [body for body in bodies if body is not None]

    def _either(self, bodies: list[Body]) -> Test:
        if not (bodies and all(bodies)):
            return _CONSTANT, int(bool(bodies))
        subjects = set[int]().union(*bodies)
        if len(subjects) > 1:
            return self._own_subject(self._any(bodies, _MAX_SPLITS))
        subject, classes = subjects.pop(), 0
        for body in bodies:
            classes |= body[subject]
        return (_CONSTANT, 1) if classes == self.whole[subject] else (subject, classes)

    def _any(self, bodies: list[Body], splits: int) -> Score:
        """Bodies that need different classes of one subject add. The rest count as independent.

        This uses the bodies up.
        """
        if not all(bodies):
            return _YES
        if len(bodies) == 1:
            return self._all_pass(bodies[0])
        if not splits or len(set[int]().union(*bodies)) == sum(map(len, bodies)):
            return self._some(list(map(self._all_pass, bodies)))
        by_test: dict[int, dict[int, list[int]]] = {}
        for place, body in enumerate(bodies):
            for subject, classes in body.items():
                by_test.setdefault(subject, {}).setdefault(classes, []).append(place)
        splitting = [item for item in by_test.items() if len(item[1]) > 1]
        splitting.sort(key=lambda item: (-sum(map(len, item[1].values())), self.whole[item[0]]))
        scores, remaining = [], dict(enumerate(bodies))
        for subject, by_classes in splitting:
            branches, others = [], self.whole[subject]
            for classes, places in by_classes.items():
                if classes & others == classes and (own := [p for p in places if p in remaining]):
                    branches.append((classes, own))
                    others ^= classes
            if len(branches) > 1:
                cases = [(self.score(subject, others)[0], _NO)]
                for classes, own in branches:
                    rest = [remaining.pop(place) for place in own]
                    for body in rest:
                        del body[subject]
                    cases.append((self.score(subject, classes)[0], self._any(rest, splits - 1)))
                scores.append(self._mix(cases))
        return self._some([*scores, *map(self._all_pass, remaining.values())])

    def _some(self, scores: list[Score]) -> Score:
        return self._every([(rest, score) for score, rest in scores])[::-1]

    def _all_pass(self, body: Body) -> Score:
        tests, known = tuple(body.items()), self.scores
        if (score := self.conjunctions.get(tests)) is None:
            score = self._every([known.get(test) or self.score(*test) for test in tests])
            self.conjunctions[tests] = score
        return score

    def _every(self, scores: list[Score]) -> Score:
        while len(scores) > 2:
            joined = list(map(self._both, scores[::2], scores[1::2]))
            scores = joined + scores[2 * len(joined) :]
        return self._both(*scores) if len(scores) == 2 else scores[0]

    def _both(self, one: Score, other: Score) -> Score:
        """This is the commonest `_mix`, written out."""
        if ZERO in one or ZERO in other:
            return self._mix([(one[0], other), (one[1], _NO)])
        level, slot = self.level, FIRST_LEAF + len(self.counts)
        self.left += one[0], one[0], one[1]
        self.right += other[0], other[1], ONE
        self.counts += 1, 2
        level[slot] = level[slot + 1] = 1 + max(level[one[0]], level[other[0]])
        return slot, slot + 1

    def score(self, subject: int, classes: int) -> Score:
        """Return the score of some classes of a subject."""
        if (score := self.scores.get((subject, classes))) is None:
            others = self.whole[subject] ^ classes
            if not (classes and others):
                score = _YES if classes else _NO
            elif subject >= 0 and self.ground.widths[subject] > _WIDE:
                size = 1 << (self.ground.widths[subject] - 1).bit_length()
                cases = [(part, _YES) for part in _aligned_runs(classes, size)]
                cases += [(part, _NO) for part in _aligned_runs(others, size)]
                score = self._mix([(self._leaf(subject, part), holds) for part, holds in cases])
            elif subject >= 0:
                score = self._leaf(subject, classes), self._leaf(subject, others)
            elif classes.bit_count() == 1:
                score = self.classes[~subject][classes.bit_length() - 1]
            elif others.bit_count() == 1:
                score = self.score(subject, others)[::-1]
            else:
                each = enumerate(self.classes[~subject])
                score = self._mix([(s, _YES if classes >> k & 1 else _NO) for k, (s, _) in each])
            self.scores[subject, classes] = score
        return score

    def _leaf(self, variable: int, classes: int) -> int:
        slot = self.leaves.setdefault((variable, classes), ~len(self.leaves))
        self.level[slot] = 0
        return slot

    def _mix(self, cases: list[tuple[int, Score]]) -> Score:
        """Add up the scores of cases, each weighted by a slot."""
        level, slot = self.level, FIRST_LEAF + len(self.counts)
        height = 0
        for side in (0, 1):
            before = len(self.left)
            for weight, score in cases:
                if weight and score[side]:
                    self.left.append(weight)
                    self.right.append(score[side])
                    height = max(height, level[weight], level[score[side]])
            if len(self.left) == before:
                self.left.append(ZERO)
                self.right.append(ZERO)
            self.counts.append(len(self.left) - before)
        level[slot] = level[slot + 1] = height + 1
        return slot, slot + 1
