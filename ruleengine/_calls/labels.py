"""Matches labels to the answers of an inference."""

import math
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from fractions import Fraction
from itertools import chain, islice
from typing import Any

import numpy as np

from .._diagnostics import Error, did_you_mean
from .._ground.question import Goals
from .._inference.protocol import UNDERIVABLE, Inference
from .._values import Boolean, Row, Term, from_python, is_missing, to_python
from .batch import UNKNOWN
from .sharing import renamed, stand_ins_in

TOLERANCE = 1e-6
Kind = tuple[type, ...]  # of a value, after that of the list or term that it is in
_SEQUENCES = (list, tuple, range)
_PLAIN = {int, str, Fraction, type(None)}
_PLAIN_OR_BOOL = {*_PLAIN, bool}


class Near(float):
    """A float from a single-precision array, which may be off by more than TOLERANCE."""


def read_labels(goals: Goals, y: Any, size: int, answers: Sequence[Any] = ()) -> Sequence[Any]:
    """Return `y` as a list of values, one for each sample. Some `answers` tell what to expect."""
    if goals.is_joint or (type(y) is not list and isinstance(y, Mapping)):
        return _read_by_output(goals, y, size, answers)
    if hasattr(y, "tolist") and hasattr(y, "shape"):
        y = _from_array(goals, answers, y)
    if not isinstance(y, _SEQUENCES):
        raise Error(f"expected `y` as a list or a tensor with {size} labels, got {y!r}")
    if len(y) != size:
        raise Error(f"expected {size} labels in `y`, one for each sample, got {len(y)}")
    if goals.output is None and any(label is not None for label in y):
        name = goals.program.parsed.main.name
        raise Error(f"expected no labels, since {name} has no `output`; use `log_evidence`")
    kinds = set(map(type, y))
    if kinds <= (_PLAIN_OR_BOOL if goals.is_yes_or_no else _PLAIN) and (
        str not in kinds or all(label.isascii() for label in y if type(label) is str)
    ):
        return y
    found = list(map(_plain, y))
    return list(map(_yes_or_no, found)) if goals.is_yes_or_no else found


def _read_by_output(goals: Goals, y: Any, size: int, answers: Sequence[Any]) -> Sequence[Any]:
    """The label of several outputs is a tuple, with None for each that is unknown."""
    views = goals.views
    if isinstance(y, list | tuple) and all(isinstance(row, Mapping | None) for row in y):
        names = dict.fromkeys([*views, *chain.from_iterable(filter(None, y))])
        y = {name: [row.get(name) if row else None for row in y] for name in names}
    if not isinstance(y, Mapping):
        example = ", ".join(f'"{name}": [...]' for name in views)
        raise Error(
            f"expected `y` as a dict such as {{{example}}}, since there are several outputs; "
            f'for one alone, use `answers["{next(iter(views))}"]`'
        )
    for name in y:
        goals_of(goals, name)
    columns = []
    for place, (name, own) in enumerate(views.items()):
        if (stated := y.get(name)) is None:
            stated = [None] * size
        some = answers
        if goals.is_joint and hasattr(stated, "shape"):
            some = list(islice((key[place] for key in answers if key[place] is not None), 1))
        try:
            columns.append(read_labels(own, stated, size, some))
        except Error as error:
            raise Error(f"`{name}`: {error}") from None
    if not goals.is_joint:
        return columns[0] if columns else [None] * size
    return joined_labels(columns)


def joined_labels(columns: Sequence[Sequence[Any]]) -> list[Any]:
    """Make one label of each row. It is None if nothing is known."""
    rows, unknown = list(zip(*columns, strict=True)), (None,) * len(columns)
    return [None if row == unknown else row for row in rows] if unknown in rows else rows


def count_labels(y: Any) -> int | None:
    """Return the number of samples that some labels are for, if they tell."""
    columns = y.values() if isinstance(y, Mapping) else [y]
    return next((len(own) for own in columns if hasattr(own, "__len__")), None)


def goals_of(goals: Goals, name: object) -> Goals:
    """Return the goals that ask about one of the outputs."""
    if not isinstance(name, str) or name not in goals.views:
        expected = f"expected {', '.join(goals.views) or 'none'}"
        raise Error(f"`{name}` is not an output{did_you_mean(str(name), goals.views, expected)}")
    return goals.views[name]


def _yes_or_no(label: Any) -> Any:
    return frozenset(map(to_python, label)) if type(label) is frozenset else to_python(label)


def name_types(goals: Goals) -> list[Row | None]:
    """For each argument of the output: its members if a tensor holds indices, else None."""
    if goals.output is None or goals.output.types is None:
        return [None] * (goals.output.predicate.arity if goals.output else 0)
    return [
        t if any(not isinstance(member, int | Fraction) for member in t) else None
        for t in goals.output.types
    ]


def _from_array(goals: Goals, answers: Sequence[Any], y: Any) -> Any:
    if getattr(y.dtype, "kind", None) == "M":
        return list(y)  # `tolist` would turn some dates into numbers
    if hasattr(y, "isna") and y.ndim == 1 and (gaps := y.isna()).any():  # pandas has no None
        known = iter(_from_array(goals, answers, y[~gaps]))
        return [None if is_gap else next(known) for is_gap in gaps]
    types, labels = name_types(goals), y.tolist()
    if len(types) > 1 and len(y.shape) == 2 and y.shape[1] == len(types):
        columns = [_from_column(y[:, i], members) for i, members in enumerate(types)]
        return [None if None in row else row for row in zip(*columns, strict=True)]
    if len(types) == 1 and len(y.shape) > 1 and answers and isinstance(answers[0], tuple):
        return labels
    if len(y.shape) != 1 or len(types) > 1:
        wanted = f"[batch, {len(types)}]" if len(types) > 1 else "[batch]"
        raise Error(f"expected `y` of shape {wanted}, got {list(y.shape)}")
    if labels and isinstance(labels[0], str | bool | date):
        return labels
    if goals.output and goals.output.types is None and answers and isinstance(answers[0], str):
        raise Error(
            "expected `y` as a list of names; a tensor of indices needs a typed output, "
            f"such as `output {goals.output.predicate.name}(kind).`"
        )
    return _from_column(y, types[0] if types else None)


def _from_column(y: Any, members: Row | None) -> list[Any]:
    labels: list[Any] = y.tolist()
    if members is None:
        is_rough = labels and type(labels[0]) is float and y.dtype.itemsize < 8
        return list(map(Near, labels)) if is_rough else labels
    for index in labels:
        if type(index) is not int or not (0 <= index < len(members) or index == UNKNOWN):
            raise Error(f"expected `y` to hold indices from 0 to {len(members) - 1}, got {index}")
    return [None if index == UNKNOWN else members[index] for index in labels]


def _plain(label: Any) -> Any:
    if isinstance(label, date) or getattr(getattr(label, "dtype", None), "kind", None) == "M":
        return None if is_missing(label) else from_python(label)
    if hasattr(label, "tolist"):
        label = label.tolist()
    if isinstance(label, bool | str):
        return from_python(label)
    if isinstance(label, list | tuple):
        return tuple(map(_plain, label))
    if isinstance(label, set | frozenset):
        if None in label:
            raise Error("expected answers in a set in `y`, got None; an empty set means no answer")
        return frozenset(map(_plain, label))
    if isinstance(label, Term):
        return Term(label.name, _plain(label.arguments))
    if isinstance(label, float) and math.isnan(label):
        raise Error("expected an answer in `y`, got NaN; use None for an unlabelled sample")
    if label is None or isinstance(label, int | float | Fraction):
        return label
    expected = "an int, Fraction, float, str, tuple, Term, bool, date, set or None"
    raise Error(f"expected {expected} in `y`, got {label!r}")


def numeric_answers(inference: Inference) -> list[tuple[float, int]]:
    """Return the numeric answers in rising order, each with its root."""
    return sorted(
        (float(answer), number)
        for answer, number in inference.root_numbers.items()
        if isinstance(answer, int | Fraction) and -1e300 < answer < 1e300
    )


def nearest(inference: Inference, label: Any) -> int:
    """Return the root of a label that equals no answer: one within rounding, or UNDERIVABLE."""
    declared = inference.question.goals.declared_answers
    if label == UNKNOWN and inference.question.goals.is_yes_or_no:
        return 0
    if (plain := to_python(label)) != label and plain in inference.root_numbers:
        return inference.root_numbers[plain]  # True and False also stand for 1 and 0
    if type(label) is str and declared:
        advice = did_you_mean(label, [answer for answer in declared if isinstance(answer, str)])
        warnings.warn(f"the label `{label}` is not in the output's type{advice}", stacklevel=5)
    if isinstance(label, float):
        answers = inference.derived(numeric_answers)
        place = bisect_left(answers, (label, 0))
        around = answers[max(0, place - 1) : place + 1]
        value, number = min(around, key=lambda a: abs(a[0] - label), default=(math.inf, 0))
        return number if _matches(label, value) else UNDERIVABLE
    if _has_float(label):
        for answer, number in inference.root_numbers.items():
            if _matches(label, answer):
                return number
    return UNDERIVABLE


def _has_float(label: Any) -> bool:
    parts = label.arguments if isinstance(label, Term) else label
    return any(map(_has_float, parts)) if isinstance(parts, tuple) else isinstance(label, float)


def _matches(label: Any, answer: Any) -> bool:
    if isinstance(label, Term) and isinstance(answer, Term):
        label, answer = (label.name, *label.arguments), (answer.name, *answer.arguments)
    if isinstance(label, tuple) and isinstance(answer, tuple) and len(label) == len(answer):
        return all(map(_matches, label, answer))
    if not isinstance(label, float) or not isinstance(answer, int | float | Fraction):
        return bool(label == answer)
    slack = abs(label) * 2**-23 if isinstance(label, Near) else 0.0
    is_finite = math.isfinite(label) and -1e300 < answer < 1e300
    if not is_finite:
        return False
    return abs(label - answer) <= max(TOLERANCE, slack) or _is_widened(label, answer)


def _is_widened(label: float, answer: float | Fraction) -> bool:
    """Tell whether the label is the answer as a single-precision float, as `tolist` leaves it."""
    if label.is_integer():
        return False
    single = np.float32(label)
    return float(single) == label and float(str(single)) == float(answer)


def check_kinds(prepared: Sequence[Inference], labels: Iterable[Any]) -> None:
    """Refuse a label that is not just underivable, but of a kind that no answer has."""
    labels = [label for label in labels if type(label) is not frozenset]
    if prepared[0].question.goals.is_yes_or_no:
        if wrong := [label for label in labels if label not in (False, True, None, UNKNOWN)]:
            expected = "expected labels of the same kind as the answers: True, False, 1, 0 or None"
            raise Error(f"{expected}, got {wrong[0]!r} in `y`")
        return
    prepared = [each for each in prepared if each.question.exactly is None]
    known = set[Kind]().union(*(inference.derived(_answer_kinds) for inference in prepared))
    if not known:
        return
    # Other facts or other draws may give answers of other kinds.
    are_all_known = all(
        each.is_grounded and not (each.question.facts or each.question.keys) for each in prepared
    )
    example = next(each.answers[-1] for each in prepared if each.answers)
    example = renamed(example, dict.fromkeys(stand_ins_in([example]), "name"))
    expected = f"expected labels of the same kind as the answers, such as {to_python(example)!r}"
    for label in labels:
        if label is None or _kinds(label) <= known:
            continue
        if _lists_answers(label, known):
            advice = "for several answers, pass a set"
            raise Error(f"{expected}, got {to_python(label)!r} in `y`; {advice}")
        if are_all_known or _is_spelt_otherwise(label, prepared):
            raise Error(f"{expected}, got {to_python(label)!r} in `y`")


def _lists_answers(label: Any, known: set[Kind]) -> bool:
    if type(label) is not tuple or (tuple,) in known or not label:
        return False
    return all(_kinds(part) <= known for part in label)


def _answer_kinds(inference: Inference) -> set[Kind]:
    kinds = set[Kind]().union(*map(_kinds, inference.answers))
    if any(type(answer) is Boolean for answer in inference.answers):
        kinds.add((str,))  # they are names as well
    return kinds


def _kinds(value: Any, within: Kind = ()) -> set[Kind]:
    if isinstance(value, Term | tuple):
        parts = value.arguments if isinstance(value, Term) else value
        own = (*within, Term if isinstance(value, Term) else tuple)
        # How deeply a value is nested says little, since that often follows the input's length.
        return {own}.union(*(_kinds(part, own[:1]) for part in parts))
    if isinstance(value, Boolean | int | float | Fraction):
        return {(*within, int)}
    return {(*within, date if isinstance(value, date) else str)}


def _is_spelt_otherwise(label: Any, prepared: Sequence[Inference]) -> bool:
    return any(str(label) == str(answer) for each in prepared for answer in each.answers)
