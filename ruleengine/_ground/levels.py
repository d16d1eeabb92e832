"""Orders the negations and aggregates of a recursion, or finds an atom that depends on itself."""

from collections import defaultdict
from itertools import pairwise

from .._core.program import Atom, Predicate, Role
from .._diagnostics import RulesError, mistake
from .._graphs import components, shortest_path
from .._rewrite.outline import Outline
from .._values import Row, show_atom, show_decimal
from .store import Store

Node = tuple[Predicate, Row]  # of the outline
_MOST_STEPS = 8  # that a message shows
_ADVICE = "declare a least value with `derived ... -> min`, or use `never` for a constraint"
_FOR_BEST = "or let a better value never lead to a worse one, as adding a cost does"


class _Numbers(dict[Row, int]):
    """Numbers a predicate's rows as nodes, since numbers are far quicker to look up."""

    def __init__(self, predicate: Predicate, nodes: list[Node]) -> None:
        self.predicate, self.nodes = predicate, nodes

    def __missing__(self, row: Row) -> int:
        self[row] = number = len(self.nodes)
        self.nodes.append((self.predicate, row))
        return number


class Levels:
    def __init__(self, store: Store, outline: Outline) -> None:
        self.store, self.outline = store, outline
        self.nodes: list[Node] = []
        linked = (each for link in outline.links for each in (link.user, link.used))
        self.numbers = {each: _Numbers(each, self.nodes) for each in (*linked, *outline.ready)}
        self.uses = defaultdict[int, dict[int, Atom | None]](dict)
        self.read = defaultdict[Predicate, int](int)  # how many of its rows have been
        self.settled = set[int]()

    def newly_asked(self) -> list[dict[Predicate, list[Row]]]:
        """Return the `ready` atoms that the outline has come to need, in levels.

        A level may be stated once the rules have derived all that they can from the one before.
        """
        uses, ready, height = self.uses, self.outline.ready, defaultdict[int, int](int)
        for link, user, used, atom in self.outline.links:
            of_user, of_used, cut = self.numbers[user], self.numbers[used], user.arity
            for row in self._new_rows(link):
                uses[of_user[row[:cut]]][of_used[row[cut:]]] = atom
        asked = [self.numbers[asks][row] for asks in ready for row in self._new_rows(asks)]
        levels = defaultdict[int, dict[Predicate, list[Row]]](dict)
        groups = components(asked, self._unsettled if self.settled else uses.__getitem__)
        for group in groups:
            own = 0
            for node in group:
                for below in uses[node]:
                    if height[below] > own:
                        own = height[below]
            for node in group:
                asks, row = self.nodes[node]
                if asks in ready:
                    if len(group) > 1:
                        raise self._cycle(node, set(group))
                    levels[own].setdefault(ready[asks], []).append((*row, 0))
                    own += 1
                height[node] = own
        self.settled.update(height)
        return [levels[own] for own in sorted(levels)]

    def _new_rows(self, predicate: Predicate) -> list[Row]:
        entries, start = self.store.relation(predicate).listed(), self.read[predicate]
        self.read[predicate] = len(entries)
        return [row for row, _ in entries[start:]]

    def _unsettled(self, node: int) -> list[int]:
        return [used for used in self.uses[node] if used not in self.settled]

    def _cycle(self, asked: int, group: set[int]) -> RulesError:
        first = next(used for used in self.uses[asked] if used in group)
        numbers = [asked, *shortest_path(first, asked, self._unsettled)]
        path = [self.nodes[number] for number in numbers]
        # Hidden atoms are passed over, so a step may be one of several links.
        user, is_nested, steps = next(filter(None, map(self._label, path[::-1]))), False, []
        for one, other in pairwise(numbers):
            is_nested |= self.nodes[one][0] in self.outline.ready
            if (label := self._label(self.nodes[other])) and (atom := self.uses[one][other]):
                verb = "negates or aggregates" if is_nested else "uses"
                steps.append((atom.span, f"`{user}` {verb} `{label}`"))
                user, is_nested = label, False
        chain = ", ".join(f"{text} ({span.place})" for span, text in steps[:_MOST_STEPS])
        chain += f", and so on for {len(steps):,} steps" if len(steps) > _MOST_STEPS else ""
        sketched = (self.outline.sketched.get(node[0], node) for node in path)
        message = (
            f"`{user}` depends on its own absence or its own value: {chain}; break the cycle, "
            f"{_FOR_BEST if any(node[0].role is Role.BEST for node in sketched) else _ADVICE}"
        )
        related = {span: text for span, text in steps[:_MOST_STEPS] if span != steps[0][0]}
        return mistake("negative-cycle", steps[0][0], message, list(related.items()))

    def _label(self, node: Node) -> str | None:
        predicate, positions = self.outline.sketched.get(node[0], (node[0], ()))
        if predicate.role not in (Role.PLAIN, Role.STATED):
            return None
        known = dict(zip(positions, map(show_decimal, node[1]), strict=True))
        inside = ",".join(known.get(position, "_") for position in range(predicate.arity))
        return show_atom(predicate.name, ()) + (f"({inside})" if inside else "")
