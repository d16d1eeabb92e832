"""Lays a graph's nodes out on a line, so that few of them have neighbours across any cut."""

import heapq
from itertools import count

Graph = dict[int, set[int]]
# Nodes with more neighbours than this are not eliminated, since each would join all of them.
_MAX_DEGREE = 40


def by_elimination(graph: Graph) -> list[int]:
    """Eliminate nodes by least degree, and walk the elimination tree. This suits trees."""
    left = {node: set(neighbours) for node, neighbours in graph.items()}
    heap = sorted((len(neighbours), node) for node, neighbours in left.items())
    bags: dict[int, set[int]] = {}
    while heap and heap[0][0] <= _MAX_DEGREE:
        degree, node = heapq.heappop(heap)
        if node in left and degree == len(left[node]):
            bags[node] = bag = left.pop(node)
            for other in bag:
                left[other] |= bag
                left[other] -= {node, other}
                heapq.heappush(heap, (len(left[other]), other))
    core = by_frontier(left)[::-1]
    bags |= {node: set(core[place + 1 : place + 2]) for place, node in enumerate(core)}
    turn = {node: place for place, node in enumerate(bags)}
    children: dict[int | None, list[int]] = {}
    size: dict[int, int] = {}
    for node, bag in bags.items():
        size[node] = 1 + sum(size[child] for child in children.get(node, ()))
        children.setdefault(min(bag, key=turn.__getitem__, default=None), []).append(node)
    line, pending = [], children.get(None, [])
    while pending:
        line.append(node := pending.pop())
        # The largest subtree comes last, so that the nodes above it are soon done with.
        pending += sorted(children.get(node, ()), key=size.__getitem__, reverse=True)
    return line


def by_frontier(graph: Graph) -> list[int]:
    """Grow the line from a far end, and keep its frontier small. This suits grids."""
    line = sorted(graph, key=lambda node: -len(graph[node]))
    for _ in range(2):
        line = _grown(graph, line[::-1])
    return line


def _grown(graph: Graph, starts: list[int]) -> list[int]:
    unreached = {node: len(neighbours) for node, neighbours in graph.items()}  # among them
    arrival: dict[int, int] = {}
    placed: dict[int, None] = {}
    heap: list[tuple[int, int, int]] = []
    clock = count()

    def reach(node: int) -> None:
        arrival[node] = next(clock)
        for other in graph[node]:
            unreached[other] -= 1
        for other in (node, *graph[node]):
            if other in arrival and other not in placed:
                heapq.heappush(heap, (unreached[other], arrival[other], other))

    for start in starts:
        if start not in arrival:
            reach(start)
        while heap:
            if (node := heapq.heappop(heap)[2]) not in placed:
                placed[node] = None
                for other in sorted(other for other in graph[node] if other not in arrival):
                    reach(other)
    return list(arrival)
