"""One example's label, or its prediction, where the rules have several outputs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any


class ByOutput(Mapping[str, Any]):
    """The answers that are known, by their outputs' names. It can be counted, as any label can."""

    def __init__(self, answers: Mapping[str, Any]) -> None:
        self._answers = {name: answer for name, answer in answers.items() if answer is not None}

    def __getitem__(self, name: str) -> Any:
        return self._answers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._answers)

    def __len__(self) -> int:
        return len(self._answers)

    def __hash__(self) -> int:
        return hash(frozenset(self._answers.items()))

    def __repr__(self) -> str:
        return repr(self._answers)


def rows_of(columns: Mapping[str, Iterable[Any]]) -> list[ByOutput | None]:
    """Turn each output's answers into each example's. One that has none at all gets None."""
    rows = zip(*columns.values(), strict=True)
    return [ByOutput(dict(zip(columns, row, strict=True))) or None for row in rows]


def part_of(label: Mapping[str, Any] | None, name: str) -> Any:
    return None if label is None else label.get(name)
