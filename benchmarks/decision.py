"""One decision on a policy of 30 rules, and the cheapest routes on 100,000 roads."""

import random

from timing import Table, best_of_each, cold_seconds, shown

import ruleengine

POLICY = """
adult(P) :- person(P, A, _), A >= 18.
senior(P) :- person(P, A, _), A >= 67.
young(P) :- adult(P), person(P, A, _), A < 25.
local(P) :- person(P, _, north).
local(P) :- person(P, _, south).
earned(P, T) :- person(P, _, _), T is sum(A, K : income(P, K, A)).
owed(P, T) :- person(P, _, _), T is sum(A, K : debt(P, K, A)).
sources(P, N) :- person(P, _, _), N is count(K : income(P, K, _)).
employed(P) :- income(P, salary, A), A > 0.
retired(P) :- senior(P), income(P, pension, _).
steady(P) :- employed(P).
steady(P) :- retired(P).
steady(P) :- sources(P, N), N >= 3.
poor(P) :- earned(P, T), T < 20000.
rich(P) :- earned(P, T), T > 90000.
burdened(P) :- earned(P, T), owed(P, D), D * 10 > T * 4.
mortgaged(P) :- debt(P, mortgage, _).
risky(P) :- burdened(P), \\+ mortgaged(P).
risky(P) :- young(P), poor(P).
risky(P) :- debt(P, card, A), A > 9000.
barred(P) :- person(P, _, _), \\+ adult(P).
barred(P) :- person(P, _, _), \\+ local(P), \\+ rich(P).
eligible(P) :- steady(P), \\+ barred(P).
favoured(P) :- eligible(P), rich(P), \\+ risky(P).
plain(P) :- eligible(P), \\+ risky(P), \\+ favoured(P).
doubtful(P) :- eligible(P), risky(P).
decision(P, premium) :- favoured(P).
decision(P, approve) :- plain(P).
decision(P, refer) :- doubtful(P).
decision(P, refuse) :- person(P, _, _), \\+ eligible(P).
"""
TABLES = (
    "facts person(id, age, region). facts income(id, kind, amount). facts debt(id, kind, amount)."
)
ROUTES = """facts road/3. derived cost(any) -> min.
cost(t0, 0). cost(Y, C + W) :- cost(X, C), road(X, Y, W)."""


def applicant(dice: random.Random, name: str) -> dict[str, list[tuple[object, ...]]]:
    def some(kinds: list[str], most: int) -> list[tuple[object, ...]]:
        return [(name, kind, dice.randrange(most)) for kind in dice.sample(kinds, 2)]

    return {
        "person": [(name, dice.randint(16, 80), dice.choice(["north", "south", "abroad"]))],
        "income": some(["salary", "pension", "rent"], 70_000),
        "debt": some(["card", "mortgage", "car"], 15_000),
    }


def one_decision() -> Table:
    """Each call has a new applicant. clingo reads the rules each time, as it must for new facts."""
    import clingo

    dice, kb = random.Random(0), ruleengine.loads(TABLES + POLICY)
    cases = [applicant(dice, f"p{number}") for number in range(50)]
    rules = POLICY.replace("\\+", "not").replace(" is sum(", " = #sum{").replace("))", ")}")
    rules = rules.replace(" is count(", " = #count{")

    def ours(case: dict[str, list[tuple[object, ...]]]) -> list[str]:
        return list(kb.with_facts(add=case).query("decision(P, D)"))

    def theirs(case: dict[str, list[tuple[object, ...]]]) -> list[str]:
        facts = (f"{name}({','.join(map(str, row))})." for name in case for row in case[name])
        control = clingo.Control(["--warn=none"])
        control.add(rules + "".join(facts))
        control.ground()
        return [str(atom.symbol) for atom in control.symbolic_atoms.by_signature("decision", 2)]

    assert list(map(ours, cases)) == list(map(theirs, cases))
    runs = {"ours": lambda: list(map(ours, cases)), "clingo": lambda: list(map(theirs, cases))}
    own, other = (seconds / len(cases) for seconds in best_of_each("50 decisions", runs))
    work = "`with_facts` of five rows, and a query on 30 rules"
    return [
        ["work", "ours", "clingo", "ratio"],
        [work, shown(own), shown(other), f"{own / other:.2f}"],
    ]


def roads(dice: random.Random, side: int, places: int) -> list[tuple[str, str, float]]:
    """Return a grid of towns, with a road each way between neighbours."""
    towns = [(x, y) for x in range(side) for y in range(side)]
    pairs = [((x, y), (x + 1, y)) for x, y in towns] + [((x, y), (x, y + 1)) for x, y in towns]
    ends = [[f"t{x * side + y}" for x, y in pair] for pair in pairs if max(pair[1]) < side]

    both = [way for pair in ends for way in (pair, pair[::-1])]
    return [(a, b, round(dice.uniform(1, 99), places or None)) for a, b in both]


def cheapest_routes() -> Table:
    """From the rows to every town's cost."""
    table = [["100,000 roads on a grid", "time"]]
    for label, places in ("whole lengths", 0), ("lengths with two decimals", 2):
        rows = roads(random.Random(0), 159, places)

        def run(rows: object = rows) -> None:
            assert len(ruleengine.loads(ROUTES, facts={"road": rows}).rows("cost(T, C)")) == 159**2

        table.append([label, shown(cold_seconds(label, run))])
    return table


SECTIONS = [one_decision, cheapest_routes]
