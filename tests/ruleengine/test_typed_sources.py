"""Frames, Parquet files, workbooks, cursors and tensors keep their types, names and digits."""

import dataclasses
import io
import sqlite3
import tracemalloc
import uuid
import zipfile
from collections import namedtuple
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruleengine import Error, RulesError, loads
from ruleengine._values import to_python

TENTH = Fraction(1, 10)


def rows(source, columns="(k, v)"):
    kb = loads(f"facts t{columns}.", facts={"t": source})
    return list(map(to_python, kb._program.tables["t"].rows))


def sheet(*cells, merged=(), far=None, other=None):
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(row)
    for each in merged:
        book.active.merge_cells(each)
    if far:
        book.active[far] = "x"
    if other:
        notes = book.create_sheet("notes")
        notes["A1"], notes[other] = "Read me", "x"
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_a_workbook_keeps_long_whole_numbers_and_drops_the_noise_of_a_formula(write):
    cells = [("a", 4111111111111111), ("b", 4111111111111112), ("c", 0.1 + 0.2), ("d", 77)]
    old = zipfile.ZipFile(io.BytesIO(sheet(*cells)))
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b">77<", b">9007199254740993<"))
    found = rows(write(saved.getvalue(), "t.xlsx"), "/2")
    assert found == [*cells[:2], ("c", 3 * TENTH), ("d", 9007199254740993)]


@pytest.mark.parametrize(
    ("cells", "merged", "expected"),
    [
        ([("north", 10), (None, 20)], ["A3:A4"], [("north", 10), ("north", 20)]),
        ([("a", "b"), ("same", None, 1)], ["A4:B4"], [("a", "b"), ("same", "same")]),
        ([("tall", 1), (), ("b", 2)], ["A3:A4", "B3:B4"], [("tall", 1), ("b", 2)]),
        ([("wide", 1), ("b", 2)], ["B2:D2", "B3:D3"], [("wide", 1), ("b", 2)]),
    ],
)
def test_a_merged_cell_stands_in_each_of_its_rows(write, cells, merged, expected):
    path = write(sheet(["Sales"], ["k", "v"], *cells, merged=["A1:B1", *merged]), "t.xlsx")
    assert [row[1:] for row in rows(path, "(line, k, v)")] == expected


def test_so_it_does_in_an_open_document(write):
    def cell(text, spans=""):
        return f'<table:table-cell office:value-type="string" {spans}><text:p>{text}</text:p></table:table-cell>'  # noqa: E501

    north = cell("north", 'table:number-rows-spanned="2"')
    lines = [cell("k") + cell("v"), north + cell(10), "<table:covered-table-cell/>" + cell(20)]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert rows(write(saved.getvalue(), "t.ods")) == [("north", 10), ("north", 20)]


@pytest.mark.parametrize("stray", [{"far": "XFD3000"}, {"other": "XFD1048576"}])
def test_a_cell_far_from_the_table_is_no_part_of_it(write, stray):
    assert rows(write(sheet(["k", "v"], ["a", 1], **stray), "t.xlsx")) == [("a", 1)]
    assert rows(write(sheet(["a", 1], ["b", 2], **stray), "t.xlsx"), "/2") == [("a", 1), ("b", 2)]


def test_nor_is_a_note_beside_it(write):
    assert rows(write(sheet(["k", "v"], ["a", 1], far="F9"), "t.xlsx")) == [("a", 1)]


SUMS = pd.DataFrame({"k": ["a", "a", "b"], "v": [1, 2, 4]}).groupby("k").sum()
MONTHS = pd.period_range("2024-01", periods=1, freq="M")


@pytest.mark.parametrize(
    ("frame", "columns", "expected"),
    [
        (SUMS, "/2", [("a", 3), ("b", 4)]),
        (SUMS, "/1", [(3,), (4,)]),
        (SUMS, "(v, k)", [(3, "a"), (4, "b")]),
        (pd.DataFrame({"k": MONTHS, "v": [1]}), "(k, v)", [("2024-01", 1)]),
        (pd.DataFrame({"v": [1]}, MONTHS.rename("k")), "(k, v)", [("2024-01", 1)]),
        (pd.DataFrame({"v": [7, 8]}, pd.RangeIndex(5, 9, 2, name="k")), "/2", [(5, 7), (7, 8)]),
        (pd.DataFrame({"k": [1, 2], "v": [3, 4]}).iloc[[1, 0]], "/2", [(2, 4), (1, 3)]),
        (pd.DataFrame({"v": pd.array([2**62 + 1, None])}), "(v)", [(2**62 + 1,)]),
        (pd.DataFrame({"v": pd.Categorical([2**62 + 1, None])}), "(v)", [(2**62 + 1,)]),
        (pd.DataFrame({"v": [["a"], []]}), "(v)", [(("a",),), ((),)]),
        (pd.DataFrame({"v": [1e-05, 1.125]}), "(v)", [(TENTH**5,), (Fraction(9, 8),)]),
    ],
)
def test_a_parquet_file_gives_what_its_frame_gives(write, frame, columns, expected):
    assert rows(frame, columns) == expected
    assert rows(write(frame.to_parquet(), "t.parquet"), columns) == expected


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_a_parquet_column_that_swells_is_read_only_if_it_is_declared(tmp_path, use_dictionary):
    long = pa.DictionaryArray.from_arrays([0] * 300, ["x" * 1_000_000])
    table = pa.table({"long": long, "k": ["1,5"] * 300, "v": range(300)})
    options = {"compression": "zstd", "use_dictionary": use_dictionary, "store_schema": False}
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=20, **options)
    tracemalloc.start()
    try:
        assert len(rows(path)) == 300
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()
    with pytest.raises(RulesError, match=r"too-large.*unpacks"):
        rows(path, "(long, v)")


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_in_every_encoding_and_in_several_groups(tmp_path, encoding):
    table = pa.table({"k": ["a", None, "b"], "v": [["x"], ["y", "x"], None]})
    options = {"use_dictionary": False, "column_encoding": encoding, "row_group_size": 2}
    pq.write_table(table, path := tmp_path / "t.parquet", **options)
    assert rows(path) == [("a", ("x",)), (None, ("y", "x")), ("b", None)]


def cursor(query, factory=None):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = factory
    return connection.execute(query)


@dataclasses.dataclass
class Payment:
    v: int
    id: int


NAMED = {
    "tuple": lambda: [namedtuple("R", "v id")(500, 1)],
    "wider tuple": lambda: pd.DataFrame({"V": [500], "ID": [1]}).itertuples(),
    "dataclass": lambda: [Payment(500, 1)],
    "dict": lambda: [{"v": 500, "id": 1}],
    "cursor": lambda: cursor("select 500 as v, 1 as id"),
    "fetched": lambda: cursor("select 500 as v, 1 as id", sqlite3.Row).fetchall(),
    "array": lambda: np.array([(500, 1)], [("v", int), ("id", int)]),
    "other names": lambda: cursor("select 1 as id, sum(500)"),
    "polars": lambda: pl.DataFrame({"v": [500], "id": [1]}),
    "lazy": lambda: pl.LazyFrame({"v": [500], "id": [1]}),
    "batch": lambda: pa.record_batch({"v": [500], "id": [1]}),
}


@pytest.mark.parametrize("source", NAMED)
def test_rows_that_have_names_bind_by_them(source):
    assert rows(NAMED[source](), "(id, v)") == [(1, 500)]
    kb = loads("facts t(id, v).", facts={"t": [(2, 7)]}).with_facts(add={"t": NAMED[source]()})
    assert list(kb.query("t(_, _)")) == ["t(1,500)", "t(2,7)"]
    assert list(kb.with_facts(remove={"t": NAMED[source]()}).query("t(_, _)")) == ["t(2,7)"]


def test_names_that_contradict_the_positions_are_refused():
    with pytest.raises(RulesError, match="no column `id`"):
        rows(cursor("select 500 as v, 1 as customer"), "(id, v)")


NARROW = {
    "float16": lambda torch: np.array([0.1], np.float16),
    "scalars": lambda torch: [np.float16(0.1), np.float32(0.1)],
    "pandas": lambda torch: pd.DataFrame({"v": np.array([0.1], np.float16)}),
    "category": lambda torch: pd.DataFrame({"v": pd.Categorical(np.array([0.1], np.float32))}),
    "nullable": lambda torch: pd.DataFrame({"v": pd.array([0.1, None], "Float32")}),
    "arrow": lambda torch: pa.table({"v": np.array([0.1], np.float16)}),
    "dictionary": lambda torch: pa.table({"v": pa.array([0.1], pa.float32()).dictionary_encode()}),
    "polars": lambda torch: pl.DataFrame({"v": [0.1, None]}, {"v": pl.Float32}),
    "decimal": lambda torch: pl.DataFrame({"v": [Decimal("0.10")]}),
    "tensor": lambda torch: torch.tensor([[0.1]]),
    "half tensor": lambda torch: torch.tensor([0.1], dtype=torch.float16),
    "brain tensor": lambda torch: torch.tensor([[0.1]], dtype=torch.bfloat16),
    "tensor cells": lambda torch: [(torch.tensor(0.1),)],
    "tensor column": lambda torch: {"v": torch.tensor([0.1])},
}


@pytest.mark.parametrize("source", NARROW)
def test_a_narrow_float_is_its_shortest_decimal(source):
    torch = pytest.importorskip("torch") if "tensor" in source else None
    for declared in "(v)", "(v: number)":
        assert rows(NARROW[source](torch), declared) == [(TENTH,)]


def test_a_library_s_own_kinds_of_cell():
    assert rows(pa.table({"v": [key := uuid.UUID(int=1)]}), "(v)") == [(str(key),)]
    masked = np.ma.array([1, 2], mask=[False, True])
    assert rows({"k": ["a", "b"], "v": masked}) == [("a", 1), ("b", None)]


def test_a_narrow_float_in_a_list():
    for source in (
        [(np.array([0.1], np.float32),)],
        pa.table({"v": pa.array([[0.1]], pa.list_(pa.float32()))}),
        pl.DataFrame({"v": [[0.1]]}, {"v": pl.List(pl.Float32)}),
        pl.DataFrame({"v": [[0.1]]}, {"v": pl.Array(pl.Float32, 1)}),
    ):
        assert rows(source, "(v)") == [((TENTH,),)]


def test_times_are_exact_or_refused(write):
    def nanoseconds(*counts, kind="timestamp[ns]"):
        return pa.table({"v": pa.array(counts, kind)})

    assert rows(nanoseconds(0, 1000), "(v)") == [
        (date(1970, 1, 1),),
        (datetime(1970, 1, 1, 0, 0, 0, 1),),
    ]
    assert rows(nanoseconds(300, kind="duration[ns]"), "(v)") == [(Fraction(300, 86400 * 10**9),)]
    fine = nanoseconds(0, 300)
    text = write(fine.to_pandas().to_csv(index=False), "t.csv")
    for source in fine, fine.to_pandas(), pl.from_arrow(fine), text:
        with pytest.raises(RulesError, match=r"bad-table.*:3: .*finer than a microsecond"):
            rows(source, "(v)")
        assert len(rows(source, "(v: name)")) == 2
    with pytest.raises(RulesError, match=r"bad-table.*:2: .*finer than a microsecond"):
        rows(fine["v"].to_numpy(), "(v)")
    for source in (
        last := nanoseconds(2**31 - 1, kind="date32"),
        pl.from_arrow(last),
        [np.datetime64(2**31 - 1, "D")],
    ):
        with pytest.raises(RulesError, match=r"bad-table.*years 1 to 9999"):
            rows(source, "(v)")


def test_a_database_file_says_how_to_read_it(tmp_path):
    sqlite3.connect(path := tmp_path / "t.db").execute("create table t(k, v)")
    with pytest.raises(Error, match=r"SQLite database.*pass a cursor"):
        rows(path)


@pytest.mark.parametrize(
    ("item", "value"),
    [
        (Enum("Status", {"OPEN": "open"}, type=str).OPEN, "open"),
        (Enum("Status", {"OPEN": "open"}).OPEN, "open"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (time(9, 30), "09:30:00"),
        (timedelta(hours=36), Fraction(3, 2)),
        (np.timedelta64(36, "h").astype("m8[ns]"), Fraction(3, 2)),
        (np.timedelta64(0, "h"), 0),
    ],
)
def test_an_object_is_one_value_in_a_tuple_a_dict_and_a_query(item, value):
    assert rows([("a", item)]) == rows([{"k": "a", "v": item}]) == [("a", value)]
    assert loads("facts t/1.", facts={"t": [(value,)]}).holds("t(V)", V=item)


def test_a_series_brings_its_named_index():
    sums = pd.DataFrame({"k": ["a", "a", "b"], "v": [1, 2, 4]}).groupby("k").v.sum()
    assert rows(sums) == rows(sums, "/2") == [("a", 3), ("b", 4)]
    assert rows(sums, "/1") == [(3,), (4,)]


def test_the_lines_of_an_open_file_are_no_rows():
    with pytest.raises(Error, match=r"as a path, .* got StringIO"):
        rows(io.StringIO("k\na\n"), "(k)")


def test_a_note_is_told_by_the_empty_row_above_it(write):
    table = [["k", "v"], ["a", 1], ["b", 2]]
    with pytest.raises(Error, match=r"t.xlsx:5: `Prepared by Ann` seems to be a note"):
        rows(write(sheet(*table, [], ["Prepared by Ann"], ["Confidential"]), "t.xlsx"))
    assert rows(write(sheet(*table, ["Ann Lee"]), "t.xlsx"))[-1] == ("Ann Lee", None)
    grouped = sheet(*table, [], ["c", 3], [], ["Ann Lee"])
    assert rows(write(grouped, "t.xlsx"))[-1] == ("Ann Lee", None)


def test_messages_say_how_to_give_a_table_and_its_dates():
    rules = "facts t(day). late :- t(D), D > 2024-01-01."
    with pytest.raises(Error, match="give its rows with `from`, `facts=` or `--facts`"):
        loads(rules).holds("late")
    with pytest.raises(Error, match="was given as text; declare it as `day: date`"):
        loads(rules, facts={"t": [("2024-01-05",)]})


@pytest.mark.parametrize("more", [[{"k": "12", "v": "2"}], {"k": ["12"], "v": [2]}, [("12", 2)]])
def test_a_code_that_joins_a_column_of_names_stays_a_name(more):
    kb = loads("facts t(k, v).", facts={"t": [("007", 1)]}).with_facts(add={"t": more})
    assert kb.rows("t(K, V)") == [("007", 1, 1), ("12", 2, 1)]
    assert kb.with_facts(remove={"t": more}).rows("t(K, V)") == [("007", 1, 1)]
