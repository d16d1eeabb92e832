"""Saves prepared questions together with their rules, and reads them back."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._circuit import storage
from .._diagnostics import Error
from .._ground.question import Goals, Question
from .._inference.protocol import Compiled, Inference
from .._syntax.imports import Parsed, from_texts, to_texts
from .._values import sort_key

_UNREADABLE = (
    *(ValueError, KeyError, TypeError, IndexError, AttributeError, ArithmeticError, EOFError),
    *(OSError, RuntimeError, zipfile.BadZipFile, zlib.error),
)


class Saved(NamedTuple):
    path: Path
    parsed: Parsed
    settings: dict[str, Any]  # output, inference, and what else the caller stored
    entries: list[storage.Entry]

    def compiled(self, goals: Goals) -> dict[Question, Compiled]:
        found, inputs = {}, goals.program.inputs
        with _reading(self.path):
            for circuit, logits, case in self.entries:
                facts = tuple((name, frozenset(_value(rows))) for name, rows in case["facts"])
                shapes, answers = _value(case["shapes"]), list(_value(case["answers"]))
                widths = [inputs[n].width for n, shape in shapes for _ in range(math.prod(shape))]
                if not (
                    np.diff(circuit.column_starts)[: len(widths)].tolist() == widths
                    and circuit.column_starts[-1] == sum(widths) + len(logits)
                    and len(circuit.column_starts) == 1 + len(widths) + len(case["draw_lotteries"])
                    and len(circuit.roots) == 1 + len(answers)
                ):
                    raise ValueError
                compiled = Compiled(answers, circuit, logits, case["draw_lotteries"])
                found[Question(goals, shapes, facts)] = compiled
        return found


def save(
    path: Path, rules: Parsed, settings: dict[str, Any], prepared: Iterable[Inference]
) -> None:
    entries = []
    for inference in prepared:
        answers, circuit, logits, disjunctions = inference.compiled
        _, shapes, facts = inference.question
        case = {"shapes": shapes, "facts": _plain(facts), "answers": _plain(answers)}
        entries.append((circuit, logits, case | {"draw_lotteries": disjunctions}))
    storage.write(path, {"sources": to_texts(rules), "settings": settings}, entries)


def read(path: Path, expected: Parsed | None = None) -> Saved:
    """With `expected`, refuse a file that was compiled from other rules."""
    if not path.is_file():
        raise Error(f"{path}: no such file")
    with _reading(path):
        contents, entries = storage.read(path)
        sources = contents["sources"]
        if expected and [each.text for each in expected.imports] != [s["text"] for s in sources]:
            cause = f"it was compiled from other rules than {expected.main.name} has now"
            raise Error(f"{path} is stale: {cause}; compile again")
        return Saved(path, expected or from_texts(sources), dict(contents["settings"]), entries)


def file_name(question: Question, inference: str) -> str:
    """Name a question's file in a cache folder. Folders of earlier releases use the same names."""
    goals = question.goals
    texts = [source.text for source in goals.program.parsed.imports]
    output = goals.output and (str(goals.output.predicate), goals.output.types)
    facts = [(name, sorted(rows, key=sort_key)) for name, rows in question.facts]
    identity = repr((storage.VERSION, texts, output, inference, question.shapes, facts))
    return f"{storage.digest(identity.encode())[:32]}.circuits"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE:
        raise Error(f"{path} is damaged, or is not a saved circuit; compile it again") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Fraction):
        return {"fraction": [value.numerator, value.denominator]}
    return list(map(_plain, value)) if isinstance(value, tuple | list | frozenset) else value


def _value(plain: Any) -> Any:
    if isinstance(plain, dict):
        return Fraction(*plain["fraction"])
    return tuple(map(_value, plain)) if isinstance(plain, list) else plain
