"""A batch's `given` numbers: as exact values, and in the comparisons that the rules make."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.operations import ORDERINGS, apply, compare
from .._core.program import Input, Program
from .._diagnostics import Error
from .._ground.missing import GIVEN
from .._ground.question import Question
from .._rewrite import comparisons as named
from .._rewrite.comparisons import MARK
from .._values import Missing, Row, Term, Value, WrongKindError, exact
from .batch import Rows, cropped

Outcomes = NDArray[np.int8]
HOLDS, FAILS, UNDEFINED = 1, 0, -1
_NUMBER = MARK + named.NUMBER
_LARGEST = 10**300
_ROUNDING = 2.0**-50  # more than one operation in double precision can be off by
_EQUALITIES = {named.EQUAL: "=:=", named.UNEQUAL: "=\\="}
_TESTS = {*ORDERINGS, *_EQUALITIES, named.DEFINED, named.MISSING, named.PRESENT}


def as_numbers(declared: Input, stated: Any) -> NDArray[Any]:
    """Return a copy in the precision that it has, which decides the decimal that it means."""
    try:
        array = np.array(stated)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
        is_listed = isinstance(stated, list | tuple) and array.dtype == np.float64
        if is_listed and (abs(array) >= 2**53).any():
            # Beside a float, a long whole number would lose its last digits.
            texts = np.array(stated, object).astype(str)
            array = np.where(np.isnan(array), "nan", texts).astype(np.longdouble)
    except (TypeError, ValueError):
        raise Error(f"`{declared.name}`: expected a tensor of numbers") from None
    if array.dtype.kind not in "fiu":
        raise Error(f"`{declared.name}`: expected a tensor of numbers, got {array.dtype}")
    return array


class _Bounded(NamedTuple):
    """Some samples' values in double precision, each at most `error` from the exact one."""

    value: Any
    error: Any
    is_missing: Any = False


class GivenNumbers:
    """`arrays` are `[batch, ...]`, by input. A number is known by its place in its own shape."""

    def __init__(self, program: Program, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.inputs, self.arrays = program.inputs, arrays

    def of(self, question: Question, rows: Rows) -> "GivenNumbers":
        """Return these samples' numbers without their padding, as `[samples, places]`."""
        shapes, own = dict(question.shapes), {}
        for name, array in self.arrays.items():
            own[name] = cropped(array, rows, shapes[name]).reshape(
                len(rows), math.prod(shapes[name])
            )
            if np.isinf(own[name]).any():
                raise Error(f"`{name}`: expected finite numbers, or NaN where missing, got inf")
        return GivenNumbers(question.goals.program, own)

    def exact(self, name: str, sample: int, place: int) -> Value:
        number = self.arrays[name][sample, place]
        if number != number:
            return Missing(f"{GIVEN}:{place}", name, self.inputs[name].is_optional)
        return exact(Fraction(str(number)))  # NumPy prints the shortest decimal

    def gaps(self, sample: int) -> bytes:
        """Tell which of a sample's numbers are missing."""
        return b"".join(np.isnan(array[sample]).tobytes() for array in self.arrays.values())

    def as_facts(self, question: Question, names: Iterable[str], sample: int) -> Question:
        for name in names:
            indices = enumerate(question.index_rows(name))
            rows = [(*index, self.exact(name, sample, place)) for place, index in indices]
            question = question.with_facts(name, rows)
        return question

    def spelt(self, value: Any, sample: int) -> Any:
        """Return what a term for numbers comes to in a sample, or None if its arithmetic fails."""
        if not (type(value) is Term and value.name.startswith(MARK)):
            return value
        if value.name.removeprefix(MARK) in _TESTS:
            return value
        if value.name == _NUMBER:
            return self.exact(value.arguments[0], sample, value.arguments[1])
        operands = [self.spelt(operand, sample) for operand in value.arguments]
        result = None if None in operands else apply(value.name.removeprefix(MARK), *operands)
        return None if type(result) is Missing else result

    def floats(self, value: Any, samples: Rows) -> NDArray[np.float64]:
        """Return what a term for numbers comes to in each sample, or NaN where it has no value."""
        if isinstance(value, int | Fraction):
            return np.full(len(samples), float(min(max(value, -_LARGEST), _LARGEST)))
        if type(value) is Term and value.name == _NUMBER:
            own: NDArray[Any] = self.arrays[value.arguments[0]][samples, value.arguments[1]]
            return own.astype(np.float64)
        with np.errstate(all="ignore"):
            rough = self._bounded(value, samples, {})
            found = np.array(np.broadcast_to(rough.value, len(samples)))
            is_sure = np.isfinite(found + rough.error) | rough.is_missing
        for row in np.flatnonzero(~is_sure).tolist():
            try:
                spelt = self.spelt(value, samples[row])
                found[row] = float(spelt) if isinstance(spelt, int | Fraction) else np.nan
            except (WrongKindError, OverflowError):
                found[row] = np.nan
        return np.where(rough.is_missing, np.nan, found)

    def outcomes(self, tests: Iterable[Row], samples: Rows) -> Outcomes:
        """Return `[samples, tests]`. Floats settle most, and exact arithmetic the close ones."""
        tests, known = list(tests), dict[Any, _Bounded]()
        found = np.empty((len(samples), len(tests)), np.int8)
        for column, (test,) in enumerate(tests):
            assert isinstance(test, Term)
            with np.errstate(all="ignore"):
                operands = [self._bounded(each, samples, known) for each in test.arguments]
                found[:, column], is_sure = _roughly(test, operands)
            for row in np.flatnonzero(~np.broadcast_to(is_sure, len(samples))).tolist():
                found[row, column] = self._exactly(test, samples[row])
        return found

    def _exactly(self, test: Term, sample: int) -> int:
        name = test.name.removeprefix(MARK)
        try:
            operands = [self.spelt(operand, sample) for operand in test.arguments]
            if None in operands:
                return UNDEFINED
            if name in ORDERINGS:
                is_strict = any(isinstance(operand, str) for operand in operands)
                verdict = compare(name, is_strict, *operands)
                return UNDEFINED if isinstance(verdict, Missing) else int(verdict)
        except (WrongKindError, OverflowError):
            return UNDEFINED
        if name in _EQUALITIES:
            return int((operands[0] == operands[1]) == (name == named.EQUAL))
        if name == named.DEFINED:
            return HOLDS
        return int(isinstance(operands[0], Missing) == (name == named.MISSING))

    def _bounded(self, value: Any, samples: Rows, known: dict[Any, _Bounded]) -> _Bounded:
        if isinstance(value, int | Fraction) and -_LARGEST < value < _LARGEST:
            return _Bounded(np.float64(value), abs(float(value)) * _ROUNDING + 1e-300)
        if not (type(value) is Term and value.name.startswith(MARK)):
            return _Bounded(np.float64(0), np.inf)
        if value not in known:
            if value.name == _NUMBER:
                own = self.arrays[value.arguments[0]][samples, value.arguments[1]]
                own = own if own.dtype.kind == "f" else own.astype(np.float64)
                error = np.spacing(np.abs(own)).astype(np.float64)
                known[value] = _Bounded(own.astype(np.float64), error, np.isnan(own))
            else:
                operands = [self._bounded(each, samples, known) for each in value.arguments]
                known[value] = _computed(value.name.removeprefix(MARK), operands)
        return known[value]


def with_terms(question: Question, names: Iterable[str]) -> Question:
    """State, in place of each of these inputs' numbers, a term that names it."""
    for name in names:
        indices = enumerate(question.index_rows(name))
        rows = [(*index, Term(_NUMBER, (name, place))) for place, index in indices]
        question = question.with_facts(name, rows)
    return question


def _computed(function: str, operands: list[_Bounded]) -> _Bounded:
    (a, a_error, a_missing), (b, b_error, b_missing) = operands[0], operands[-1]
    match function, len(operands):
        case "+" | "-", 2:
            value, error = a + b if function == "+" else a - b, a_error + b_error
        case "*", 2:
            value, error = a * b, abs(a) * b_error + abs(b) * a_error + a_error * b_error
        case "/", 2:
            value = a / b
            error = (a_error + abs(value) * b_error) / np.maximum(abs(b) - b_error, 0)
        case "min" | "max", 2:
            value = np.minimum(a, b) if function == "min" else np.maximum(a, b)
            error = np.maximum(a_error, b_error)
        case "abs", 1:
            value, error = abs(a), a_error
        case "+" | "-", 1:
            value, error = a if function == "+" else -a, a_error
        case _:  # a function with steps
            value, error = a, np.inf
    return _Bounded(value, 1.001 * error + abs(value) * _ROUNDING + 1e-300, a_missing | b_missing)


def _roughly(test: Term, operands: list[_Bounded]) -> tuple[Any, Any]:
    """Return each sample's outcome, and whether that is sure."""
    name, left, right = test.name.removeprefix(MARK), operands[0], operands[-1]
    is_missing = np.logical_or(left.is_missing, right.is_missing)
    is_number = np.isfinite(left.value + left.error)
    if name in (named.MISSING, named.PRESENT):
        is_plain = getattr(test.arguments[0], "name", None) == _NUMBER
        return is_missing == (name == named.MISSING), is_number | (is_missing & is_plain)
    if name == named.DEFINED:
        return np.where(is_missing, UNDEFINED, HOLDS), is_missing | is_number
    holds = ORDERINGS[_EQUALITIES.get(name, name)](left.value, right.value)
    is_clear = abs(left.value - right.value) > 1.001 * (left.error + right.error)
    if name in _EQUALITIES:
        return holds, is_clear
    return np.where(is_missing, UNDEFINED, holds), is_missing | is_clear
