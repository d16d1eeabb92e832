"""Reads the columns that a `facts` declaration names, and the table that fills it."""

from collections.abc import Callable, Collection
from pathlib import Path

from .._diagnostics import did_you_mean, mistake
from .._syntax import tree
from .._tables.columns import TYPES, ColumnType, Heading
from .._tables.files import TableError
from .._tables.reading import facts_from
from .._tables.store import Facts
from .._tables.tables import header_key
from .._values import Row

_OTHER_SPELLINGS = dict.fromkeys(("int", "integer", "float", "real", "decimal"), "number")
_OTHER_SPELLINGS |= dict.fromkeys(("str", "string", "text", "symbol"), "name")
_OTHER_SPELLINGS |= {"bool": "boolean", "datetime": "date", "timestamp": "date"}


def headings_of(
    declaration: tree.Declaration, own_types: Collection[str], members: Callable[[tree.Term], Row]
) -> tuple[Heading, ...]:
    """`members` resolves a type of the program's own, which hides a built-in one of its name."""
    if declaration.arity is not None:
        return tuple(Heading(position=position) for position in range(declaration.arity))
    headings = []
    for position, axis in enumerate(declaration.axes):
        name, written, is_optional = tree.column_parts(axis)
        assert isinstance(name, tree.Compound | tree.Variable)
        column_type, listed = (None, ()) if written is None else _type(written, own_types, members)
        header = "" if name.span.text == "_" else name.name
        headings.append(Heading(header, column_type, is_optional, position, listed))
    named = {bool(each.header) for each in headings if header_key(each.header) != "line"}
    if len(named) > 1 and declaration.span.source.has_typed_values:
        message = "name every column by its header or, if the file has none, write `_` for each"
        raise mistake("syntax", declaration.span, message)
    return tuple(headings)


def _type(
    written: tree.Term, own_types: Collection[str], members: Callable[[tree.Term], Row]
) -> tuple[ColumnType, Row]:
    """Return the type, and the values that it lists."""
    first, *others = tree.operands(written, "|")
    if others and first.span.text == "name" and "name" not in own_types:
        return "name", tuple(value for part in others for value in members(part))
    if not isinstance(written, tree.Compound) or written.name in own_types:
        own = members(written)
        return own, tuple(value for value in own if isinstance(value, str))
    if written.name not in TYPES:
        otherwise = f"use {', '.join(TYPES)} or a type of your own"
        guess = _OTHER_SPELLINGS.get(written.name)
        advice = did_you_mean(written.name, [*TYPES, *own_types], otherwise)
        advice = f"; did you mean `{guess}`?" if guess else advice
        raise mistake("wrong-type", written.span, f"unknown type `{written.name}`{advice}")
    return written.name, ()


def table_of(declaration: tree.Declaration, headings: tuple[Heading, ...], source: object) -> Facts:
    """A supplied source takes the place of the file after `from`."""
    if source is None:
        file = declaration.span.source
        folder = Path(file.name).parent
        if file.path and folder.resolve() != file.path.parent:
            folder = file.path.parent
        source = folder / str(declaration.table).replace("\\", "/")
    if not headings:
        raise mistake("wrong-arity", declaration.span, "a table has one column or more")
    try:
        return facts_from(source, declaration.name.name, headings)
    except TableError as error:
        raise mistake(error.code, declaration.span, str(error)) from None
