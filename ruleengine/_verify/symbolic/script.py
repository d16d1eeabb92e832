"""Writes formulas in SMT-LIB, and reads the values of their unknowns back.

Z3 reads text many times faster than its Python interface builds the same formulas. Nothing from a
rule file is written but numbers, and names as the codes of their characters.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .formulas import Formula, Sort, Truth, Unknown, parts_of

# Z3 would copy a longer conjunction or disjunction into each formula that uses it.
_MOST_INLINED = 32
_READS_TEXT = ("str.contains", "str.prefixof")
# What the solver finds hard, and the functions about which a relaxed script says less.
_HARD = {"*": "product", "/": "quotient", "to_int": "floor", "div": "whole", "mod": "rest"}
_FUNCTIONS = """(declare-fun lower (Name) Name) (declare-fun concat (Name Name) Name)
(declare-fun product (Real Real) Real) (declare-fun quotient (Real Real) Real)
(declare-fun whole (Real Real) Real) (declare-fun rest (Real Real) Real)
(declare-fun floor (Real) Real)"""


class Script:
    """A name is a string if some formula reads its text, and else a number in the same order."""

    def __init__(self, roots: Sequence[Truth]) -> None:
        self.roots, self.parts = roots, parts_of(roots)
        self.unknowns = [part for part in self.parts if isinstance(part, Unknown)]
        self.symbols = {part: f"f{number}" for number, part in enumerate(self.parts)}
        operators = {part.operator for part in self.parts}
        self.has_hard_parts = not operators.isdisjoint([*_HARD, "ranked"])
        self.has_strings = not operators.isdisjoint(_READS_TEXT)
        self._has_order = "str.<=" in operators
        names = {arg for part in self.parts for arg in part.args if isinstance(arg, str)}
        self._names = sorted(names | {name.lower() for name in names if "lower" in operators})
        self._spacing = len(self.parts) + 1  # room for every unknown between two names

    def text(self, is_relaxed: bool = False) -> str:
        """The first assertion holds what is known anyway, and then each root has one.

        Whatever is impossible in the relaxed script is impossible in the exact one.
        """
        lines = [f"(define-sort Name () {'String' if self.has_strings else 'Int'})", _FUNCTIONS]
        known = ["true"]
        for part in self.parts:
            symbol, args = self.symbols[part], " ".join(map(self._written, part.args))
            if isinstance(part, Unknown):
                lines.append(f"(declare-const {symbol} {part.sort})")
                known += self._range(part)
                continue
            sort = Sort.REAL if is_relaxed and part.sort is Sort.WHOLE else part.sort
            computed = f"({self._operator(part, is_relaxed)} {args})"
            if sort is Sort.REAL and is_relaxed:
                computed = f"(+ 0.0 {computed})"
            if is_relaxed and part.operator == "ranked":
                computed = "true"
            if len(part.args) > _MOST_INLINED and sort is Sort.BOOLEAN:
                lines.append(f"(declare-const {symbol} {sort})")
                known.append(f"(= {symbol} {computed})")
            else:
                lines.append(f"(define-fun {symbol} () {sort} {computed})")
            if is_relaxed and part.operator in ("to_int", "div"):
                exact = args if part.operator == "to_int" else f"(/ {args})"
                known.append(f"(<= {symbol} {exact}) (< {exact} (+ {symbol} 1))")
            if is_relaxed and part.operator == "mod":
                known += self._range(part)
            if part.operator == "lower":
                known += self._lower_cases(symbol, args)
        lines.append(f"(assert (and {' '.join(known)}))")
        lines += [f"(assert {self._written(root)})" for root in self.roots]
        return "\n".join(lines)

    def _operator(self, part: Formula, is_relaxed: bool) -> str:
        if is_relaxed and part.operator in _HARD:
            return _HARD[part.operator]
        if part.operator == "str.<=" and not self.has_strings:
            return "<="
        return {"scaled": "*", "ranked": "<"}.get(part.operator, part.operator)

    def _range(self, number: Formula) -> list[str]:
        symbol, ends = self.symbols[number], [("<=", number.low), (">=", number.high)]
        return [
            f"({test} {self._written(end)} {symbol})"
            for test, end in ends
            if not isinstance(end, float)
        ]

    def _lower_cases(self, result: str, argument: str) -> list[str]:
        """Of `lower`, the solver is told only what it does to the names at hand."""
        return [
            f"(=> (= {argument} {self._written(name)}) (= {result} {self._written(name.lower())}))"
            for name in self._names
        ]

    def _written(self, arg: Any) -> str:
        if isinstance(arg, Formula):
            return self.symbols[arg]
        if isinstance(arg, bool):
            return "true" if arg else "false"
        if isinstance(arg, str):
            if not self.has_strings:
                return str(bisect_left(self._names, arg) * self._spacing)
            return '"' + "".join(f"\\u{{{ord(character):x}}}" for character in arg) + '"'
        size = abs(arg.numerator)
        text = str(size) if arg.denominator == 1 else f"(/ {size}.0 {arg.denominator}.0)"
        return f"(- {text})" if arg < 0 else text

    def spelt(self, codes: dict[Unknown, int]) -> dict[Unknown, str]:
        """Return names that compare with each other, and with the known ones, as the codes do."""
        names = {place * self._spacing: name for place, name in enumerate(self._names)}
        taken, counts = set(self._names), Counter[str]()
        new = sorted(codes, key=codes.__getitem__) if self._has_order else list(codes)
        for unknown in new:
            while (code := codes[unknown]) not in names:
                stem = self._stem(code) if self._has_order else unknown.hint
                counts[stem] += 1
                digits = len(str(len(codes))) if self._has_order else 1
                if (name := f"{stem}{counts[stem]:0{digits}}") not in taken:
                    names[code] = name
                    taken.add(name)
        return {unknown: names[code] for unknown, code in codes.items()}

    def _stem(self, code: int) -> str:
        """Return the start of the names that lie between the two known ones around a code."""
        after = min(max(code // self._spacing + 1, 0), len(self._names))
        before = self._names[after - 1] if after else ""
        stems = (before + ending for ending in ("a", "A", "", " "))
        fitting = (s for s in stems if after == len(self._names) or s + "9" < self._names[after])
        return next(fitting, before)
