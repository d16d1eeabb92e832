"""Resolves the types that a table's columns and a `derived` predicate's arguments are given."""

from collections.abc import Mapping
from dataclasses import replace

from .._core.program import ArgumentType, Derived, Predicate
from .._diagnostics import RulesError, did_you_mean, mistake
from .._source import Check
from .._syntax import tree
from .._tables.headings import TYPES, Heading, header_key
from .._values import FALSE_VALUE, TRUE_VALUE, Value
from .names import NameResolver

_OTHER_SPELLINGS = dict.fromkeys(("int", "integer"), "whole")
_OTHER_SPELLINGS |= dict.fromkeys(("float", "real", "decimal"), "number")
_OTHER_SPELLINGS |= dict.fromkeys(("str", "string", "text", "symbol"), "name")
_OTHER_SPELLINGS |= {"bool": "boolean", "datetime": "date", "timestamp": "date"}
_OF_COLUMNS = (*TYPES, "whole")
_OF_ARGUMENTS = (*_OF_COLUMNS, "any")


class WrittenTypes:
    """A program's own type hides a built-in one of its name. `tables` has each `facts`."""

    def __init__(self, names: NameResolver, tables: Mapping[str, tree.Declaration]) -> None:
        self.names, self.tables = names, tables

    def headings(self, table: str) -> tuple[Heading, ...]:
        declaration = self.tables[table]
        if declaration.arity is not None:
            return tuple(Heading(position=position) for position in range(declaration.arity))
        headings = tuple(self._heading(table, n, ()) for n in range(len(declaration.axes)))
        named = {bool(each.header) for each in headings if header_key(each.header) != "line"}
        if len(named) > 1 and declaration.span.source.is_held_to(Check.KINDS):
            advice = "or, if the file has none, write `_` for each"
            raise mistake("syntax", declaration.span, f"name every column by its header {advice}")
        return headings

    def _heading(self, table: str, position: int, referrers: tuple[str, ...]) -> Heading:
        """`referrers` are the tables that have asked for the type of this one's key."""
        column = self.tables[table].axes[position]
        name, written, is_optional, is_key = tree.column_parts(column)
        assert isinstance(name, tree.Compound | tree.Variable)
        if is_key and is_optional:
            raise mistake("wrong-type", column.span, "a key cannot be missing; remove the `?`")
        header = "" if name.span.text == "_" else name.name
        heading = Heading(header, None, is_optional, position, is_key=is_key)
        if written is None:
            return heading
        first, *others = tree.operands(written, "|")
        if others and self._word(first) == "name":
            listed = tuple(value for part in others for value in self.names.domain(part))
            return replace(heading, type="name", listed=listed)
        if others or (word := self._word(written)) is None:
            own = self.names.domain(written)
            return replace(heading, type=own, listed=tuple(v for v in own if isinstance(v, str)))
        if self._is_table(word):
            if word in referrers:
                message = f"the key of `{word}` has itself as its type; give it another"
                raise mistake("wrong-type", written.span, message)
            key = self._heading(word, self._key_of(word, written), (*referrers, word))
            return replace(
                heading, type=key.type, listed=key.listed, is_whole=key.is_whole, references=word
            )
        if word not in _OF_COLUMNS:
            raise self._unknown(word, written, _OF_COLUMNS)
        return replace(
            heading, type="number" if word == "whole" else word, is_whole=word == "whole"
        )

    def derived(self, declaration: tree.Declaration) -> Derived:
        types, value = list(map(self._argument, declaration.axes)), declaration.domain
        best = value and self._word(value)
        if best in ("min", "max") and not self._is_table(best):
            types.append(ArgumentType(best, kinds=("any",)))
        else:
            best = None
            types += [self._argument(value)] if value else []
        return Derived(
            Predicate(declaration.name.name, len(types)),
            tuple(types),
            declaration.span,
            has_value=value is not None,
            best=best,
            is_optional=declaration.is_optional,
        )

    def _argument(self, written: tree.Term) -> ArgumentType:
        members: list[Value] = []
        tables, kinds = [], []
        for part in tree.operands(written, "|"):
            word = self._word(part)
            if word is None:
                members += self.names.domain(part)
            elif self._is_table(word):
                self._key_of(word, part)
                tables.append(word)
            elif word == "boolean":
                members += [FALSE_VALUE, TRUE_VALUE]
            elif word in _OF_ARGUMENTS or word == "int":  # as an input's index is written
                kinds.append("whole" if word == "int" else word)
            else:
                raise self._unknown(word, part, _OF_ARGUMENTS)
        text = " ".join(written.span.text.split())
        return ArgumentType(text, tuple(dict.fromkeys(members)), tuple(tables), tuple(kinds))

    def _word(self, written: tree.Term) -> str | None:
        """Return the name of a type that is not declared with `type`."""
        if not isinstance(written, tree.Compound) or written.name in self.names.program.types:
            return None
        return written.name

    def _keys(self, table: str) -> list[int]:
        columns = map(tree.column_parts, self.tables[table].axes)
        return [position for position, column in enumerate(columns) if column.is_key]

    def _is_table(self, word: str) -> bool:
        if word not in self.tables or word in TYPES:
            return False
        return word not in (*_OF_ARGUMENTS, "int", "min", "max") or len(self._keys(word)) == 1

    def _key_of(self, table: str, written: tree.Term) -> int:
        keys = self._keys(table)
        if len(keys) != 1:
            cause = f"has {len(keys)}" if keys else "has none; write `key` before a column"
            message = f"a table is a type if it has one key, but `{table}` {cause}"
            raise mistake("wrong-type", written.span, message, [(self.tables[table].span, "here")])
        return keys[0]

    def _unknown(self, word: str, written: tree.Term, built_in: tuple[str, ...]) -> RulesError:
        if self.names.is_doubtful(word):
            return RulesError([])
        known = [*built_in, *self.names.program.types, *self.tables]
        otherwise = f"use {', '.join(built_in)}, a table with a key or a type of your own"
        advice = did_you_mean(word, known, otherwise)
        if word in _OTHER_SPELLINGS:
            advice = f"; did you mean `{_OTHER_SPELLINGS[word]}`?"
        return mistake("wrong-type", written.span, f"unknown type `{word}`{advice}")
