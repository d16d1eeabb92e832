"""Reads the CSV files of one CLUTRR set."""

import ast
import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ruleengine import Error, RulesError, loads
from ruleengine.neural.networks import NameFinder, Text, read_marked

from ..files import fetched, files_in

URL = (
    "https://raw.githubusercontent.com/uclnlp/ctp/8cd7e639024f2aa28bdae4783e940cad784580ae"
    "/data/clutrr-emnlp/data_089907f8/"
)
SHA256 = {
    "1.2,1.3_train.csv": "07246f613f87db1eb410fcb5fcb5264b0fefc9a98410283a73520b681a0dc416",
    "1.2_test.csv": "9f4a950fc5122a64af75fb80e628feabfaa2ddb606019163f4f0a8ed739acadd",
    "1.3_test.csv": "9eef7ddbe865a83fcc9b53e2ec4248bed35bf43681007f9ade1072539d723918",
    "1.4_test.csv": "91b7162d45daa69efee31372280f86d2140863bbe464c39c85c1157e642ceca5",
    "1.5_test.csv": "54ce4fe99250bb26f2d2bc327f0e021d86fdb426a887374f0257a71541df9f93",
    "1.6_test.csv": "500100329e9c21b26865d558cb9481c4579f9f96a825f358e50e2ed1b4429393",
    "1.7_test.csv": "ddbe49064976fbca203f069b0faab519d5f290f57c8b39ebc4d81587ef02b2ca",
    "1.8_test.csv": "c8550c7f90fb18ff2788b48e65c3324c475246fb5de49826328af65383a216fe",
    "1.9_test.csv": "815b4a37ecd95670ddfa9a698300649b33d92bf0111c814263668b6df899fed4",
    "1.10_test.csv": "4df345af503330e22b4070a8bf4c27be2ee01281b8b340cecb901c25d95d5290",
}
_COLUMNS = ("story", "query", "target")
_CHAIN_COLUMNS = ("edge_types", "story_edges", "genders")


class Row(NamedTuple):
    story: str  # as it was written
    text: Text
    answer: str
    path: tuple[int, ...]  # empty where the file does not say
    hops: tuple[str, ...]  # the labels along it, for reports alone
    file: str
    line: int = 0


def load_clutrr(
    data: Path | None,
    relations: Sequence[str],
    needs_paths: bool = False,
    finder: NameFinder | None = None,
) -> tuple[list[Row], list[Row], NameFinder]:
    """Return the training and the test rows, and the finder as it is trained on the former.

    Every label must be one of `relations`.
    Unless it `needs_paths`, the columns about the chain serve only reports, so they may be wrong.
    """
    if data is None:
        paths = [fetched(URL + name, sha256) for name, sha256 in SHA256.items()]
        files = {path.name: path for path in paths}
    else:
        files = files_in(data)
    parts, finder = [], finder or NameFinder()
    for split in ("train", "test"):
        own = {name: path for name, path in files.items() if name.endswith(f"_{split}.csv")}
        if not own:
            raise Error(f"{data}: no *_{split}.csv; expected the folder of one CLUTRR set")
        tables = {name: _table(path) for name, path in own.items()}
        if split == "train":
            stories = (cells["story"] for table in tables.values() for cells in table.values())
            finder = finder.trained_on(stories)
        rows = []
        for name, table in tables.items():
            for line, cells in table.items():
                try:
                    row = _row(cells, name.rpartition("_")[0], relations, needs_paths, finder)
                except Error as error:
                    raise Error(f"{own[name]}:{line}: {error}") from None
                rows.append(row._replace(line=line))
        parts.append(rows)
    return parts[0], parts[1], finder


def _table(path: Path) -> dict[int, dict[str, str]]:
    try:
        return _cells(path, _COLUMNS + _CHAIN_COLUMNS)
    except Error:
        return _cells(path, _COLUMNS)


def _cells(path: Path, columns: Sequence[str]) -> dict[int, dict[str, str]]:
    """Return each row's cells by its line."""
    declaration = f"facts row(line, {', '.join(f'{column}: name' for column in columns)})."
    try:
        kb = loads(declaration, facts={"row": path})
    except RulesError as error:
        raise Error(error.diagnostics[0].message) from None
    rows = kb.rows(f"row(Line, {', '.join(map(str.upper, columns))})")
    return {
        line: {column: cell or "" for column, cell in zip(columns, cells, strict=True)}
        for line, *cells, _ in rows
    }


def _row(
    cells: Mapping[str, str],
    file: str,
    relations: Sequence[str],
    needs_path: bool,
    finder: NameFinder,
) -> Row:
    def relation(label: str) -> str:
        name = label.strip().lower().replace("-", "_")
        if name not in relations:
            [nearest] = difflib.get_close_matches(name, relations, 1, 0)
            raise Error(f"unknown relation `{label}`; did you mean `{nearest}`?")
        return name

    with _expecting(cells, "query", "('Ann', 'Bo')"):
        first, second = ast.literal_eval(cells["query"])
        asked = [first.strip(), second.strip()]
        text = read_marked(finder.marked(cells["story"], asked), asked, hide_names=True)
    row = Row(cells["story"], text, relation(cells["target"]), (), (), file)
    if not all(cells.get(name) for name in _CHAIN_COLUMNS):
        return row
    with suppress(*() if needs_path else (Error,)):
        with _expecting(cells, "edge_types", "['son', 'wife']"):
            row = row._replace(hops=tuple(map(relation, ast.literal_eval(cells["edge_types"]))))
        with _expecting(cells, "story_edges", "[(0, 1), (1, 2)]"):
            edges = ast.literal_eval(cells["story_edges"])[: len(row.hops)]
            nodes = [int(node) for node in (edges[0][0], *(end for _, end in edges))]
        with _expecting(cells, "genders", "Ann:female,Bo:male, numbered as in `story_edges`"):
            people = [entry.split(":")[0].strip() for entry in cells["genders"].split(",")]
            path = tuple(text.names.index(people[node]) for node in nodes)
        if (path[0], path[-1], len(path)) != (0, 1, len(row.hops) + 1):
            walk = ", ".join(text.names[person] for person in path)
            raise Error(
                f"`story_edges` and `genders` give the chain {walk}, which is not the query's"
            )
        row = row._replace(path=path)
    return row


@contextmanager
def _expecting(cells: Mapping[str, str], column: str, example: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, SyntaxError, TypeError, AttributeError, LookupError, RecursionError):
        raise Error(f"expected `{column}` such as {example}, got {cells[column][:60]!r}") from None
