"""Simulated families and enumerated intervals: the truth that the bundled tables are held to."""

import random
from collections import defaultdict
from itertools import combinations, product


def family(seed):
    """Return each relation's pairs in a family where no one marries twice or marries a relative."""
    dice = random.Random(seed)
    parents, spouse, count = {}, {}, 0

    def person(born_to=()):
        nonlocal count
        parents[count := count + 1] = born_to
        return count

    open_ends = [(person(), 0)]
    while open_ends and count < 120:
        who, generation = open_ends.pop(dice.randrange(len(open_ends)))
        if who not in spouse and generation < 3:
            spouse[who] = partner = person()
            spouse[partner] = who
            open_ends.append((partner, generation))
            open_ends += [(person((who, partner)), generation + 1) for _ in range(2)]
        if not parents[who] and generation > -3:
            parents[who] = mother, father = person(), person()
            spouse[mother], spouse[father] = father, mother
            open_ends += [(mother, generation - 1), (father, generation - 1)]
            open_ends += [(person((mother, father)), generation) for _ in range(2)]

    def then(first, second):
        onward = defaultdict(list)
        for y, z in second:
            onward[y].append(z)
        return {(x, z) for x, y in first for z in onward[y] if x != z}

    parent = {(x, y) for x in parents for y in parents[x]}
    child, married = {(y, x) for x, y in parent}, set(spouse.items())
    sibling = then(parent, child)
    return {
        "child": child,
        "parent": parent,
        "sibling": sibling,
        "spouse": married,
        "grandchild": then(child, child),
        "grandparent": then(parent, parent),
        "pibling": then(parent, sibling),
        "nibling": then(sibling, child),
        "cousin": then(then(parent, sibling), child),
        "child_in_law": then(child, married),
        "parent_in_law": then(married, parent),
        "sibling_in_law": then(sibling, married) | then(married, sibling),
    }


def allen_relations(points=6):
    intervals = list(combinations(range(points), 2))
    tests = {
        ("before", "after"): lambda a, b: a[1] < b[0],
        ("meets", "met_by"): lambda a, b: a[1] == b[0],
        ("overlaps", "overlapped_by"): lambda a, b: a[0] < b[0] < a[1] < b[1],
        ("starts", "started_by"): lambda a, b: a[0] == b[0] and a[1] < b[1],
        ("during", "contains"): lambda a, b: b[0] < a[0] and a[1] < b[1],
        ("finishes", "finished_by"): lambda a, b: a[1] == b[1] and b[0] < a[0],
        ("equals", "equals"): lambda a, b: a == b,
    }
    relations = {}
    for (name, converse), holds in tests.items():
        relations[name] = {pair for pair in product(intervals, repeat=2) if holds(*pair)}
        relations[converse] = {(b, a) for a, b in relations[name]}
    return relations


def observed_table(worlds, distinct_ends):
    """Return what each pair of relations composes to; None stands for no named relation."""
    table = defaultdict(set)
    for relations in worlds:
        name_of = {pair: name for name, pairs in relations.items() for pair in pairs}
        onward = defaultdict(list)
        for (y, z), name in name_of.items():
            onward[y].append((z, name))
        for (x, y), first in name_of.items():
            for z, second in onward[y]:
                if x != z or not distinct_ends:
                    table[first, second].add(name_of.get((x, z)))
    return table
