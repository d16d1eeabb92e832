"""The child process that builds SDDs and sends them back as arrays.

PySDD cannot be interrupted, exits when memory runs out and recurses deeply, so it runs here.
This file is run as a script and imports nothing of ours, to start quickly.
"""

import contextlib
import gc
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from functools import cmp_to_key
from pathlib import Path
from typing import Any

_STACK_BYTES = 512 << 20
_BYTES_PER_NODE = 400
_BASE_BYTES = 2 << 30
_FIRST_BUDGET, _NODES_PER_INSTANCE, _LEAD = 4_000, 12, 8
# One operation that takes this long is far past its turn's budget.
_STALL_SECONDS, _STALL_SECONDS_PER_NODE = 0.1, 3e-6

Sdd = Any
Cube = tuple[int, int]  # the codes that have some bits fixed: a mask of those, and their values
Send = Callable[[tuple[str, Any]], None]


class _TooManyNodesError(Exception):
    pass


class _BinaryCodes:
    """Codes each variable in binary, in its own subtree along a spine with the last on top.

    Spare codes all mean the last class, so no constraint is needed to rule them out.
    """

    def __init__(self, widths: list[int]) -> None:
        from pysdd.sdd import SddManager, Vtree

        self.widths = widths
        self.bits: list[range] = []
        for width in widths or [1]:
            first = self.bits[-1].stop if self.bits else 1
            self.bits.append(range(first, first + max(1, (width - 1).bit_length())))
        # By a vtree node's in-order position: its level, and whether it is on the spine.
        self.places = [
            (level, position == 2 * len(bits) - 1)
            for level, bits in reversed(list(enumerate(self.bits)))
            for position in range(2 * len(bits))
        ]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "vtree")
            path.write_text(self._vtree_text())
            self.manager = SddManager.from_vtree(Vtree.from_file(bytes(path)))

    def _vtree_text(self) -> str:
        lines: list[str] = []

        def add(kind: str, *fields: int) -> int:
            lines.append(" ".join(map(str, [kind, len(lines), *fields])))
            return len(lines) - 1

        spine = -1
        for bits in self.bits:
            subtree = add("L", bits[-1])
            for bit in reversed(bits[:-1]):
                subtree = add("I", add("L", bit), subtree)
            spine = subtree if spine < 0 else add("I", subtree, spine)
        return "\n".join([f"vtree {len(lines)}", *lines, ""])

    def takes(self, level: int, value: int) -> Sdd:
        """The variable takes the class. A variable's first bit is the most significant."""
        manager, result = self.manager, self.manager.true()
        is_last = value == self.widths[level] - 1
        for place, bit in enumerate(reversed(self.bits[level])):
            if value >> place & 1:
                result = manager.conjoin(manager.literal(bit), result)
            elif is_last:
                result = manager.disjoin(manager.literal(bit), result)
            else:
                result = manager.conjoin(manager.literal(-bit), result)
        return result


class _Formulas(dict[int, Sdd]):
    """The SDD of each literal under one variable order. Building can stop, and go on later."""

    def __init__(self, job: dict[str, Any], order: list[int], send: Send) -> None:
        self.order, self.groups, self.send = order, job["groups"], send
        self.encoding = _BinaryCodes([job["widths"][variable] for variable in order])
        self.manager = self.encoding.manager
        self.height: dict[int, int] = {}
        self.solved = self.steps = self.budget = 0
        self.patience, self.mark = 0.0, _first_budget(job)
        self.reached: list[tuple[int, int]] = []  # the progress at each doubling of the nodes
        levels = {variable: level for level, variable in enumerate(order)}
        for atom in job["certain"]:
            self._set(atom, self.manager.true())
        for atom, (variable, value) in job["leaves"].items():
            self._set(atom, self.encoding.takes(levels[variable], value))

    def advance(self, budget: int, may_stall: bool) -> bool:
        """Build until all is done, or there are more nodes than the budget."""
        self.budget, self.next_renewal, reported = budget, 0.0, None
        self.patience = _STALL_SECONDS + _STALL_SECONDS_PER_NODE * budget if may_stall else 0.0
        try:
            for rule, group in self.groups[self.solved :]:
                if rule != reported:
                    self.send(("at", (self.solved, reported := rule)))
                self.steps = 0
                self._solve(group)
                self.solved += 1
        except _TooManyNodesError:
            return False
        finally:
            _end_after(0.0)
        return True

    def __missing__(self, literal: int) -> Sdd:
        return self.manager.negate(self[~literal])

    def _set(self, atom: int, formula: Sdd) -> None:
        self[atom] = formula
        level = -1
        if formula.is_decision() or formula.is_literal():
            level = self.encoding.places[formula.vtree().position()][0]
        self.height[atom] = self.height[~atom] = level

    def _solve(self, group: dict[int, list[tuple[int, ...]]]) -> None:
        """Find the least fixed point of atoms that may depend on each other."""
        users: dict[int, list[int]] = {atom: [] for atom in group}
        for atom, bodies in group.items():
            self._set(atom, self.manager.false())
            for premise in set[int]().union(*bodies) & users.keys() if len(group) > 1 else ():
                users[premise].append(atom)
        pending, queued = deque(group), set(group)
        while pending:
            queued.remove(atom := pending.popleft())
            formula = self._any_body(group[atom])
            if formula.id != self[atom].id:
                self._set(atom, formula)
                stale = [user for user in users[atom] if user not in queued]
                pending += stale
                queued.update(stale)

    def _any_body(self, bodies: list[tuple[int, ...]]) -> Sdd:
        """Conjoin from the bottom up, and factor out the top literal that bodies share."""
        conjoin, height = self.manager.conjoin, self.height.__getitem__
        under_top: dict[int, list[Sdd]] = {}
        for body in bodies:
            *lower, top = sorted(body, key=height)
            formula = self[lower[0]] if lower else self.manager.true()
            for literal in lower[1:]:
                formula = conjoin(self[literal], formula)
                if len(lower) > 8:
                    self._check_size()
            under_top.setdefault(top, []).append(formula)
        terms = []
        for top in sorted(under_top, key=height):
            self._check_size()
            terms.append(conjoin(self[top], self._any(under_top[top])))
        return self._any(terms)

    def _any(self, layer: list[Sdd]) -> Sdd:
        while len(layer) > 1:
            layer = [*map(self._either, layer[::2], layer[1::2]), *layer[len(layer) & ~1 :]]
        return layer[0]

    def _either(self, one: Sdd, other: Sdd) -> Sdd:
        self._check_size()
        return self.manager.disjoin(one, other)

    def _check_size(self) -> None:
        nodes = self.manager.count()
        while nodes > self.mark:
            self.reached.append((self.solved, self.steps))
            self.mark *= 2
        if nodes > self.budget:
            raise _TooManyNodesError
        self.steps += 1
        if (now := time.monotonic()) > self.next_renewal:
            self.next_renewal = now + _STALL_SECONDS / 10
            _end_after(self.patience)


def _end_after(seconds: float, timer: str = "ITIMER_VIRTUAL") -> None:
    """End this process after so much processor time, since one operation cannot be stopped."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(getattr(signal, timer), seconds)


def _race(job: dict[str, Any], send: Send) -> _Formulas:
    """Return the formulas under the first order that finishes.

    The job's own order has a head start. Then each round doubles the budget of nodes. The order
    that leads gets all of it, and the others smaller shares by their rank.
    """
    limit, orders, racers = job["max_nodes"], [job["order"]], dict[int, _Formulas]()

    def finishes(number: int, budget: int) -> bool:
        if budget < limit and budget < _LEAD * job["benched"].get(number, 0):
            return False
        if number not in racers:
            racers[number] = _Formulas(job, orders[number], send)
        elif racers[number].manager.count() > min(budget, limit):
            return False
        send(("turn", (number, budget)))
        return racers[number].advance(
            min(budget, limit), may_stall=budget < limit or job["is_small"]
        )

    size = len(job["leaves"]) + sum(len(b) for _, group in job["groups"] for b in group.values())
    if finishes(0, _FIRST_BUDGET + _NODES_PER_INSTANCE * size):
        return racers[0]
    if not job["races"]:
        raise _TooManyNodesError
    send(("rivals", None))
    orders += pickle.load(sys.stdin.buffer)
    budget, ranking = _first_budget(job), list(range(len(orders)))
    for number in ranking:
        if finishes(number, budget):
            return racers[number]

    def lag(one: int, other: int) -> int:
        """Compare two orders' progress with the most nodes that both have built."""
        own, others = (racers[n].reached if n in racers else [] for n in (one, other))
        both = max(1, min(len(own), len(others)))
        own, others = own[both - 1 : both], others[both - 1 : both]
        return (own < others) - (own > others)

    while budget < limit:
        budget *= 2
        ranking.sort(key=cmp_to_key(lag))
        for place, number in enumerate(ranking):
            if finishes(number, min(budget, limit) // (_LEAD << place - 1 if place else 1)):
                return racers[number]
    # Progress can mislead, and the job's own order is the likeliest to be right after all.
    racers = {number: racer for number, racer in racers.items() if number == 0}
    if finishes(0, limit):
        return racers[0]
    raise _TooManyNodesError


def _first_budget(job: dict[str, Any]) -> int:
    return max(1, min(_FIRST_BUDGET, int(job["max_nodes"]) // _LEAD))


class _Flattener:
    """Folds each variable's subtree into leaves, and writes the spine as circuit nodes."""

    def __init__(self, encoding: _BinaryCodes, smooth: bool, max_nodes: int) -> None:
        self.encoding, self.smooth, self.max_nodes = encoding, smooth, max_nodes
        self.true = encoding.manager.true()
        self.leaves: list[tuple[int, list[Cube]]] = []  # a level, and some of its classes
        self.leaf_numbers: dict[tuple[int, int], int] = {}  # by level and SDD id
        self.levels, self.edge_counts = array("i"), array("i")
        self.left, self.right = array("i"), array("i")
        # By SDD id: its level, its node, and then that node's copies on each higher level.
        self.towers: dict[int, tuple[int, list[int]]] = {}

    def node(self, sdd: Sdd, level: int) -> int:
        """Return the circuit node of an SDD; in a smooth circuit, on that level."""
        base, tower = self.towers.get(sdd.id) or self._convert(sdd)
        if base == level or not self.smooth or tower[0] == 0:
            return tower[0]
        while base + len(tower) <= level:
            tower.append(self._add(base + len(tower), [(self.true, tower[-1])]))
        return tower[level - base]

    def _convert(self, sdd: Sdd) -> tuple[int, list[int]]:
        if sdd.is_true() or sdd.is_false():
            level, number = -1, int(sdd.is_true())
        else:
            level, on_spine = self.encoding.places[sdd.vtree().position()]
            elements = sdd.elements() if on_spine else [(sdd, self.true)]
            edges = [
                (prime, self.node(sub, level - 1)) for prime, sub in elements if not sub.is_false()
            ]
            number = self._add(level, edges)
        self.towers[sdd.id] = found = level, [number]
        return found

    def _add(self, level: int, edges: list[tuple[Sdd, int]]) -> int:
        for classes, child in edges:
            leaf = self.leaf_numbers.setdefault((level, classes.id), len(self.leaves))
            if leaf == len(self.leaves):
                self.leaves.append((level, list(self._cubes(classes, level, 0, 0))))
            self.left.append(~leaf)
            self.right.append(child)
        self.levels.append(level)
        self.edge_counts.append(len(edges))
        if len(self.levels) > self.max_nodes:
            raise _TooManyNodesError
        return len(self.levels) + 1

    def _cubes(self, sdd: Sdd, level: int, mask: int, value: int) -> Iterator[Cube]:
        """Yield the paths to true. Within a variable's subtree, every prime is a literal."""
        if sdd.is_true():
            yield mask, value
        elif not sdd.is_false():
            for prime, sub in sdd.elements() if sdd.is_decision() else [(sdd, self.true)]:
                bit = 1 << (self.encoding.bits[level][-1] - abs(prime.literal))
                own = value | bit if prime.literal > 0 else value
                yield from self._cubes(sub, level, mask | bit, own)


def _compile(job: dict[str, Any], send: Send) -> None:
    _limit_memory(_BASE_BYTES + _BYTES_PER_NODE * job["max_nodes"])
    formulas = _race(job, send)
    if job["as_text"]:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, "vtree"), Path(folder, "sdd")]
            formulas.manager.vtree().save(bytes(paths[0]))
            formulas.manager.save(bytes(paths[1]), formulas[job["roots"][0]])
            send(("done", (formulas.order, [path.read_text() for path in paths])))
        return
    flat = _Flattener(formulas.encoding, job["smooth"], job["max_nodes"])
    roots = [flat.node(formulas[root], len(formulas.order) - 1) for root in job["roots"]]
    sketch = flat.leaves, flat.levels, flat.edge_counts, flat.left, flat.right, roots
    send(("done", (formulas.order, sketch)))


def _limit_memory(size: int) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError, OverflowError):
        import resource

        resource.setrlimit(
            resource.RLIMIT_AS, (int(size), resource.getrlimit(resource.RLIMIT_AS)[1])
        )


def _serve() -> None:
    # The SDD library prints its complaints to standard output, so replies get a copy of it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    reported = 0.0

    def send(message: tuple[str, Any]) -> None:
        """Each message comes with the processor time that was used since the last."""
        nonlocal reported
        before, reported = reported, time.process_time()
        pickle.dump((message, reported - before), replies)
        replies.flush()

    while True:
        try:
            job = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reported = time.process_time()
        _end_after(job["seconds"], "ITIMER_PROF")
        try:
            _compile(job, send)
        except _TooManyNodesError:
            send(("over-budget", None))
        except MemoryError:
            send(("too-large", None))
        except Exception as error:
            send(("failed", repr(error)))
        _end_after(0, "ITIMER_PROF")
        gc.collect()


if __name__ == "__main__":
    sys.path[:] = pickle.load(sys.stdin.buffer)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.setrecursionlimit(10**6)
    gc.disable()
    # Imported before the first job comes. That job reports it if this fails.
    with contextlib.suppress(Exception):
        __import__("pysdd.sdd")
    threading.stack_size(_STACK_BYTES if os.name == "posix" else 255 << 20)
    threading.Thread(target=_serve).start()
