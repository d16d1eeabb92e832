"""Writes rows of a table again, with a trained run's answers beside them."""

import gzip
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

from ... import Error
from ..._files import replacing
from ..._tables.headings import header_key
from ..._tables.tables import Table
from ..._tables.writing import Verbatim, csv_text
from .._training.concepts import spelt
from .columns import Columns

_NOT_TEXT = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet")


def require_text_file(option: str, out: Path | None) -> None:
    if _ending(out) in _NOT_TEXT:
        raise Error(f"{option} {out}: the answers are written as text; name a .csv or .tsv file")


def is_same_file(out: Path | None, table: Path) -> bool:
    return out is not None and out.exists() and table.exists() and out.samefile(table)


def write_answers(table: Table, lines: Sequence[int], added: Columns, out: Path | None) -> None:
    """Write to standard output if there is no `out`. A column of no reasons is left out."""
    added = {name: cells for name, cells in added.items() if name != "reason" or any(cells)}
    written, separator = table.as_written(), _separator(table, out)
    names = _unused_names(list(added), set(map(header_key, table.header)))
    rows = [
        [*map(Verbatim, written[line]), *map(_cell, own)]
        for line, *own in zip(lines, *added.values(), strict=True)
    ]
    header = [*written[table.last_skipped], *names]
    text = csv_text([header, *rows], separator, table.decimal_mark)
    if out is None:
        print(text, end="")
        return
    data = text.encode()
    with replacing(out) as file:
        file.write(gzip.compress(data) if out.suffix.lower() == ".gz" else data)


def _cell(value: Any) -> object:
    """A number is left to the writer, which gives it the table's decimal mark."""
    if isinstance(value, dict):
        parts = {key: _cell(v) if isinstance(v, float) else spelt(v) for key, v in value.items()}
        return "; ".join(f"{', '.join(map(spelt, key))}: {part}" for key, part in parts.items())
    if isinstance(value, float):
        return Decimal(f"{value:.4f}")
    return value if value is None or isinstance(value, int | Fraction) else spelt(value)


def _ending(out: Path | None) -> str:
    return Path(out.name.lower().removesuffix(".gz")).suffix if out else ""


def _separator(table: Table, out: Path | None) -> str:
    """Keep the table's own, unless the name of the new file says otherwise."""
    own = table.separator if table.separator and len(table.header) > 1 else ","
    if _ending(out) == ".tsv":
        return "\t"
    return "," if _ending(out) == ".csv" and own == "\t" else own


def _unused_names(names: list[str], taken: set[str]) -> list[str]:
    """If the table has a column of one of the answer's two names, both get a number."""
    answer = [
        name for name in names if name in ("predicted", "probability", "score", "lower_bound")
    ]
    renamed = dict(zip(answer, _numbered(answer, taken), strict=True))
    return [renamed.get(name) or _numbered([name], taken)[0] for name in names]


def _numbered(names: list[str], taken: set[str]) -> list[str]:
    if taken.isdisjoint(map(header_key, names)):
        return names
    numbered = ([f"{name}_{number}" for name in names] for number in count(2))
    return next(each for each in numbered if taken.isdisjoint(map(header_key, each)))
