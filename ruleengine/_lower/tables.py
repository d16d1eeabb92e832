"""Reads the table that fills a `facts` declaration."""

from pathlib import Path

from .._diagnostics import mistake
from .._syntax import tree
from .._tables.columns import Heading
from .._tables.files import TableError
from .._tables.reading import facts_from
from .._tables.store import Facts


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
