"""Random stratified programs, and their meaning by enumerating worlds. Shares no code with ours."""

import math
import random
from collections import defaultdict
from itertools import product

DOMAIN = (0, 1, 2)
# Each stratum's predicates may use each other, and negate those before.
STRATA = [{"e": 2, "f": 1}, {"p": 2, "q": 1}, {"r": 1, "s": 0}, {"out": 1}]
NEURAL = "neural c(0..1) -> 0..2.\nneural b(0..1).\noutput out(0..2).\n"


def text_of(atom):
    name, args = atom
    return f"{name}({','.join(map(str, args))})" if args else name


def _spell(literal):
    kind, *parts = literal
    if kind == "atom":
        return text_of(parts[0])
    if kind == "or":
        return f"({text_of(parts[0])} ; {text_of(parts[1])})"
    if kind == "not":
        return f"\\+ ({', '.join(map(text_of, parts))})"
    if kind == "differ":
        return f"{parts[0]} \\= {parts[1]}"
    return f"N is {kind}(W : {text_of(parts[0])}), N < 3"


def _filled(atom, binding):
    return atom[0], tuple(binding.get(arg, arg) for arg in atom[1])


def _holds(literal, binding, true):
    kind, *parts = literal
    if kind in ("atom", "or"):
        return any(_filled(atom, binding) in true for atom in parts)
    if kind == "differ":
        return binding[parts[0]] != binding.get(parts[1], parts[1])
    found = [w for w in DOMAIN if all(_filled(a, binding | {"W": w}) in true for a in parts)]
    if kind == "not":
        return not found
    fold = {"count": len, "sum": sum, "min": min, "max": max}[kind]
    return bool(found or kind in ("count", "sum")) and fold(found) == binding["N"]


class RandomProgram:
    def __init__(self, seed, neural=False, aggregates=False, evidence=True, negation=True):
        self.dice, self.neural = random.Random(seed), neural
        self.kinds = (
            ["differ"] + ["not", "not"] * negation + ["count", "sum", "min", "max"] * aggregates
        )
        self.clauses = []  # (stratum, heads, weights or None, body, variables)
        for name in ["e", "e", "e", "f"][neural:]:
            self._fact(
                [name], self.dice.choice([[0.2], [0.5], [0.9], None] if neural else [[0.3], [0.6]])
            )
        self._fact(["e", "f"], self.dice.choice([[0.2, 0.7], [0.5, 0.5]]))
        self._fact(["e"], None)
        chancy = not neural
        for level in (1, 2, 3):
            for place, name in enumerate(
                [*STRATA[level], *self.dice.choices(list(STRATA[level]), k=2)]
            ):
                rule = self._rule(level, name, place >= len(STRATA[level]))
                if chancy and len(rule[4]) <= 1 and self.dice.random() < 0.3:
                    chancy, rule = False, (*rule[:2], [0.4], *rule[3:])
                self.clauses.append(rule)
        seen = [(self._atom(self._visible(2), []), self.dice.random() < 0.4)]
        self.evidence = seen if evidence and self.dice.random() < 0.5 else []

    def _visible(self, level):
        inputs = {"c": 2, "b": 1} if self.neural else {}
        return inputs | {name: n for stratum in STRATA[: level + 1] for name, n in stratum.items()}

    def _atom(self, arities, terms):
        name = self.dice.choice([*arities, *(["c", "c"] if "c" in arities else [])])
        args = [self.dice.choice([*terms * 3, *DOMAIN]) for _ in range(arities[name])]
        if name in ("b", "c") and args[0] == 2:
            args[0] = 1
        return name, tuple(args)

    def _fact(self, names, weights):
        self.clauses.append(
            (0, [self._atom({n: STRATA[0][n]}, []) for n in names], weights, [], [])
        )

    def _rule(self, level, name, recursive):
        dice, lower = self.dice, self._visible(level - 1)
        usable = lower | STRATA[level] if recursive else lower
        atoms = [self._atom(usable, ["X", "Y", "Z"]) for _ in range(dice.choice([1, 1, 2]))]
        names = sorted({arg for _, args in atoms for arg in args if isinstance(arg, str)})
        body = [("atom", atom) for atom in atoms]
        if dice.random() < 0.2:
            body.append(("or", self._atom(usable, names), self._atom(usable, names)))
        kind = dice.choice([*self.kinds, None, None])
        if kind == "not":
            body.append(
                ("not", *(self._atom(lower, [*names, "W"]) for _ in range(dice.choice([1, 2]))))
            )
        elif kind == "differ" and names:
            body.append(("differ", names[0], dice.choice([*names[1:], 1])))
        elif kind not in (None, "differ"):
            body.append((kind, ("e", (dice.choice([*names, 0]), "W"))))
            names.append("N")
        return level, [self._atom({name: STRATA[level][name]}, names)], None, body, names

    @property
    def text(self):
        lines = [NEURAL] if self.neural else []
        for _, heads, weights, body, _ in self.clauses:
            spelt = [
                f"{w}::{text_of(h)}" if w else text_of(h)
                for h, w in zip(heads, weights or [None], strict=True)
            ]
            lines.append(
                "; ".join(spelt) + (" :- " + ", ".join(map(_spell, body)) if body else "") + "."
            )
        lines += [
            f"evidence({text_of(atom)}, {str(holds).lower()})." for atom, holds in self.evidence
        ]
        return "\n".join(lines) + "\n"

    @property
    def atoms(self):
        arities = {name: n for stratum in STRATA for name, n in stratum.items()}
        return [(name, args) for name, n in arities.items() for args in product(DOMAIN, repeat=n)]

    def worlds(self):
        """Yield the classes of c and b, the choices' weight, the true atoms, and evidence met."""
        for classes, weight, true in self._runs(DOMAIN, lambda weights: 1 - sum(weights)):
            yield classes, weight, true, all((a in true) == holds for a, holds in self.evidence)

    def partial_worlds(self):
        """As `worlds`, but a variable may be left open at no cost. Yields the answers derived."""
        for classes, weight, true in self._runs((*DOMAIN, None), lambda weights: 1.0):
            yield classes[:2], classes[2:], weight, {k for k in DOMAIN if ("out", (k,)) in true}

    def _runs(self, c_classes, weight_of_none):
        instances = [
            (level, heads, weights, body, dict(zip(names, values, strict=True)))
            for level, heads, weights, body, names in self.clauses
            for values in product(DOMAIN, repeat=len(names))
        ]
        options = [
            list(enumerate([*w, weight_of_none(w)])) if w else [(0, 1.0)]
            for _, _, w, _, _ in instances
        ]
        inputs = list(product(c_classes, c_classes, (0, 1), (0, 1))) if self.neural else [()]
        for picks in product(*options):
            weight = math.prod(p for _, p in picks)
            rules = defaultdict(list)
            for (level, heads, _, body, binding), (pick, _) in zip(instances, picks, strict=True):
                if pick < len(heads):
                    rules[level].append((_filled(heads[pick], binding), body, binding))
            for classes in inputs if weight > 1e-12 else ():
                true = {("c", (i, k)) for i, k in enumerate(classes[:2])}
                true |= {("b", (i,)) for i, k in enumerate(classes[2:]) if k}
                for level in range(len(STRATA)):
                    while new := {
                        head
                        for head, body, binding in rules[level]
                        if head not in true and all(_holds(x, binding, true) for x in body)
                    }:
                        true |= new
                yield classes, weight, true

    def probabilities(self):
        """Return each atom's probability given the evidence, or None if that is impossible."""
        worlds = [(weight, true) for _, weight, true, met in self.worlds() if met]
        total = sum(weight for weight, _ in worlds)
        if not total:
            return None
        return {text_of(a): sum(w for w, true in worlds if a in true) / total for a in self.atoms}
