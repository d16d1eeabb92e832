"""Seeded programs on small inputs of every kind, for testing proofs against the engine."""

import random
from itertools import combinations, product

NUMBERS = ["-1", "0", "1", "2", "2.5"]
NAMES = ["a", "b", "c"]
DATES = ["2023-12-31", "2024-02-28", "2024-02-29", "2024-03-01"]
CONSTANTS = {"number": NUMBERS, "name": NAMES, "date": DATES}


class Input:
    """A declaration, the kinds of its arguments, and each way to state it in a test."""

    def __init__(self, name, declaration, kinds, states, is_finite=True):
        self.name, self.declaration, self.kinds = name, declaration, kinds
        self.states, self.is_finite = states, is_finite


def _tables(columns, keyed=False):
    rows = list(product(*columns))
    tables = [list(some) for count in range(3) for some in combinations(rows, count)]
    return [rows for rows in tables if not keyed or len({row[0] for row in rows}) == len(rows)]


def _indexed(classes):
    picks = (p for size in (1, 2) for p in product(classes, repeat=size))
    return [[(str(index), each) for index, each in enumerate(pick)] for pick in picks]


def _one_of(values):
    return [[(value,)] for value in values]


NUMBER, NAME, DATE = "number", "name", "date"
INPUTS = [
    Input("age", "given age -> 0..3.", [NUMBER], _one_of("0123")),
    Input("hue", "neural hue -> {a, b, c}.", [NAME], _one_of(NAMES)),
    Input("mix", "neural mix -> 0..1 | {a, 5}.", [NUMBER], _one_of("01a5")),
    Input("digit", "neural digit(int) -> 0..2.", [NUMBER, NUMBER], _indexed("012")),
    Input("on", "neural on({a, b}).", [NAME], _tables([NAMES[:2]])),
    Input("arc", "facts arc(tail: {a, b}, head: {a, b}).", [NAME] * 2, _tables([NAMES[:2]] * 2)),
    Input(
        "fee",
        "facts fee(key id: {a, b}, sum: 0..1?).",
        [NAME, NUMBER],
        _tables([NAMES[:2], "01_"], keyed=True),
    ),
    Input("rate", "given rate -> number?.", [NUMBER], _one_of([*NUMBERS, "_"]), False),
    Input("link", "facts link(tail: name, head: name).", [NAME] * 2, _tables([NAMES] * 2), False),
    Input(
        "sale",
        "facts sale(key id: name, amount: number?, day: date).",
        [NAME, NUMBER, DATE],
        _tables([NAMES[:2], [*NUMBERS, "_"], DATES], keyed=True),
        False,
    ),
    Input("tag", "neural tag(any) -> 0..1.", [NAME, NUMBER], _tables([NAMES, "01"], True), False),
]
_COMPUTED = {
    NUMBER: [
        *("{number} + {number}", "{number} - {number}", "{number} * {number}", "-({number})"),
        *("{number} / {number}", "{number} // {number}", "{number} mod 2", "{number} mod -3"),
        *("abs({number})", "min({number}, {number})", "max({number}, {number})", "{number} ** 2"),
        *("round({number} / 2)", "round({number} / 4, 1)", "floor({number} * 0.7)"),
        *("{date} - {date}", "year({date})", "month({date})", "day({date} + 1)"),
    ],
    DATE: ["{date} + 1", "{date} - 60", "max({date}, {date})"],
    NAME: ["min({name}, {name})"],
}


class Generated:
    """Some inputs, and predicates `p0`, `p1`... on them."""

    def __init__(self, seed, is_finite, has_choices=False):
        self.random = random.Random(seed)
        pool = [each for each in INPUTS if each.is_finite or not is_finite]
        self.inputs = self.random.sample(pool, 2)
        self.kinds = {each.name: each.kinds for each in self.inputs}
        self.lines = [each.declaration for each in self.inputs]
        if has_choices:
            self._add_choices()
        self.derived = [f"p{number}" for number in range(self.random.randint(2, 4))]
        for name in self.derived:
            self._add_predicate(name)

    @property
    def text(self):
        return "\n".join(self.lines) + "\n"

    def _add_choices(self):
        first = self.inputs[0]
        others = ", _" * (len(first.kinds) - 1)
        weights = self.random.choice([(0.5, 0.5), (0.2, 0.3), (0, 0.4)])
        self.lines.append(
            f"{weights[0]}::coin(X, a); {weights[1]}::coin(X, b) :- {first.name}(X{others})."
        )
        self.kinds["coin"] = [first.kinds[0], NAME]

    def _add_predicate(self, name):
        pick = self.random
        kinds = None
        for number in range(pick.randint(1, 3)):
            is_recursive = number > 0 and pick.random() < 0.5
            bound = {NUMBER: [], NAME: [], DATE: []}
            self._count = 0
            body = self.body(bound, {name: kinds} if is_recursive else {})
            if kinds is None:
                present = [kind for kind in bound if bound[kind]] or [NAME]
                kinds = [pick.choice(present) for _ in range(pick.randint(0, 2))]
            if is_recursive:  # so that it ends
                body += [f"{each} in -1..3" for each in bound[NUMBER]]
                body += [f"{each} in {{{', '.join(DATES)}}}" for each in bound[DATE]]
            head = _atom(name, [self._term(kind, bound) for kind in kinds])
            self.lines.append(f"{head} :- {', '.join(body)}.")
        self.kinds[name] = kinds
        if kinds[-1:] == [NUMBER] and pick.random() < 0.2:
            best = pick.choice(["min", "max"])
            self.lines.append(f"derived {_atom(name, ['any'] * (len(kinds) - 1))} -> {best}.")

    def _term(self, kind, bound):
        is_variable = bound[kind] and self.random.random() < 0.8
        return self.random.choice(bound[kind] if is_variable else CONSTANTS[kind])

    def _fresh(self, kind, bound):
        self._count += 1
        bound[kind].append(f"V{self._count}")
        return bound[kind][-1]

    def _lookup(self, bound, name=None, kinds=None):
        name = name or self.random.choice(list(self.kinds))
        args = [
            self.random.choice(bound[kind])
            if bound[kind] and self.random.random() < 0.45
            else self._fresh(kind, bound)
            for kind in (self.kinds[name] if kinds is None else kinds)
        ]
        return _atom(name, args)

    def _expression(self, kind, bound):
        def operand(own):
            term = self._term(own, bound)
            return f"({term})" if term.startswith("-") else term

        forms = [f for f in _COMPUTED[kind] if bound[DATE] or "date" not in f] or ["{date}"]
        first, *rest = self.random.choice(forms).split("{")
        return first + "".join(operand(part.split("}")[0]) + part.split("}")[1] for part in rest)

    def body(self, bound, own=None):
        body = [self._lookup(bound, *each) for each in (own or {}).items()]
        body += [self._lookup(bound) for _ in range(self.random.randint(1, 2 - len(body)))]
        return body + [self.condition(bound, own) for _ in range(self.random.randint(0, 2))]

    def condition(self, bound, own=None, depth=0):
        pick = self.random
        kind = pick.choice([kind for kind in bound if bound[kind]] or [NUMBER])
        way = pick.choice(
            ["order", "equal", "is", "in", "missing", *["not", "fold"] * 2 * (depth < 2)]
        )
        if way == "order":
            symbol = pick.choice(["<", "=<", ">", ">=", *["=:=", "=\\="] * (kind != NAME)])
            return f"{self._term(kind, bound)} {symbol} {self._term(kind, bound)}"
        if way == "equal":
            symbol = pick.choice(["=", "\\=", "==", "\\=="])
            return f"{self._term(kind, bound)} {symbol} {self._term(kind, bound)}"
        if way == "is":
            expression = self._expression(kind, bound)
            return f"{self._fresh(kind, bound)} is {expression}"
        if way == "in" and kind == NUMBER:
            high = self._term(kind, bound)
            item = self._fresh(kind, bound) if pick.random() < 0.3 else self._term(kind, bound)
            return f"between(0, min({high}, 3), {item})"
        if way == "in":
            return f"{self._term(kind, bound)} in {{{', '.join(pick.sample(CONSTANTS[kind], 2))}}}"
        if way == "missing":
            return pick.choice(["", "\\+ "]) + f"missing({self._term(NUMBER, bound)})"
        inner = {kind: list(names) for kind, names in bound.items()}
        itself = next(iter(own.items())) if own and pick.random() < 0.3 else ()
        inside = [self._lookup(inner, *itself)]
        inside += [self.condition(inner, None, depth + 1) for _ in range(pick.randint(0, 1))]
        if way == "not":
            return f"\\+ ({', '.join(inside)})"
        function = pick.choice(["count", "sum", "avg", "min", "max"])
        present = [kind for kind in inner if inner[kind]] or [NUMBER]
        kind = NUMBER if function in ("sum", "avg") else pick.choice(present)
        terms = self._term(kind, inner)
        if pick.random() < 0.3:
            terms += f", {self._term(pick.choice(present), inner)}"
        result = self._fresh(NUMBER if function == "count" else kind, bound)
        return f"{result} is {function}({terms} : {', '.join(inside)})"

    def claim(self):
        """Return a condition and a body."""
        bound, self._count = {NUMBER: [], NAME: [], DATE: []}, 0
        body = self._lookup(bound, self.random.choice(self.derived))
        return self.condition(bound), body


def _atom(name, args):
    return f"{name}({', '.join(args)})" if args else name


def stated(inputs, states):
    """Return the facts of a test that gives each input its state."""
    pairs = zip(inputs, states, strict=True)
    return " ".join(f"{_atom(each.name, row)}." for each, rows in pairs for row in rows)
