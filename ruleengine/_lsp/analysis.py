"""What the editor asks about one file, answered in spans and text."""

import re
from collections.abc import Mapping
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from .._diagnostics import Error
from .._lower.checker import check_program
from .._lower.expressions import AGGREGATES, FUNCTION_NAMES
from .._source import Source, Span
from .._syntax import tree
from .._syntax.habits import KEYWORDS
from .._syntax.imports import Parsed, file_finder, parse_with_imports
from .._tables.headings import TYPES
from .._values import is_variable, show, show_some
from .symbols import Mention, Symbol, mentions

_MAX_SHOWN = 5
_KEYWORDS = (
    *KEYWORDS,
    *AGGREGATES,
    *FUNCTION_NAMES,
    *TYPES,
    *("query", "evidence", "not", "is", "in", "mod", "between", "size", "composes", "int"),
    *("from", "length", "append", "missing", "contains", "starts_with", "true", "false", "line"),
    *("key", "whole", "any", "no"),
)


def parsed_with(source: Source, unsaved: Mapping[Path, str]) -> Parsed:
    return parse_with_imports(source, file_finder(source, unsaved))


class Analysis:
    def __init__(self, source: Source, unsaved: Mapping[Path, str]) -> None:
        self.source = source
        self.program = check_program(parsed_with(source, unsaved))[0]

    @cached_property
    def mentions(self) -> list[Mention]:
        return mentions(self.program)

    def at(self, offset: int) -> Mention | None:
        own = (mention for mention in self.mentions if mention.span.source is self.source)
        return next((m for m in own if m.span.start <= offset <= m.span.end), None)

    def of(self, symbol: Symbol) -> list[Mention]:
        return [mention for mention in self.mentions if mention.symbol == symbol]

    def definitions(self, offset: int) -> list[Span]:
        for statement in self.program.parsed.statements:
            span = statement.span
            if (
                isinstance(statement, tree.Import)
                and span.source is self.source
                and span.start <= offset < span.end
            ):
                target = self.program.parsed.imports[self.source].get(statement.target)
                return [Span(target, 0, 0)] if target else []
        mention = self.at(offset)
        return [m.span for m in self.of(mention.symbol) if m.defines] if mention else []

    def description(self, symbol: Symbol) -> str:
        """Return the first statements that define a symbol, with their comments, as rule text."""
        places = [mention.span for mention in self.of(symbol) if mention.defines]
        defining = [
            statement.span
            for statement in self.program.parsed.statements
            for span in [statement.span]
            if not isinstance(statement, tree.TestBlock | tree.FactRun)
            and any(
                p.source is span.source and span.start <= p.start < span.end for p in places[:50]
            )
        ]
        stored = self.program.stored.items()
        own = (f.rows.values() for p, f in stored if p[:2] == symbol[1:])
        defining += [at for each in own for at in islice(each, 50) if isinstance(at, Span)]
        parts = [
            f"% {span.place}\n{_comments_above(span)}{span.text}" for span in defining[:_MAX_SHOWN]
        ]
        if symbol.kind == "type" and symbol.name in self.program.types:
            parts.append(f"% members: {show_some(self.program.types[symbol.name], 20)}")
        return "\n".join(parts + ["% ..."] * (len(defining) > _MAX_SHOWN))

    def completions(self, offset: int) -> dict[str, tuple[str, str]]:
        """Return the words that can stand here, each with its kind and a detail."""
        program = self.program
        words = {
            show(m): ("constant", name)
            for name, members in program.types.items()
            for m in members[:200]
            if isinstance(m, str)
        }
        words |= {show(name): ("type", "type") for name in program.types}
        words |= {show(name): ("predicate", "function") for name in program.functions}
        for name, arities in program.definitions.items():
            words[show(name)] = "predicate", ", ".join(f"{name}/{arity}" for arity in arities)
        for statement in program.parsed.statements:
            span = statement.span
            if span.source is self.source and span.start <= offset <= span.end:
                written = filter(is_variable, re.findall(r"[^\W\d]\w*", span.text))
                words |= dict.fromkeys(written, ("variable", "variable"))
        return dict.fromkeys(_KEYWORDS, ("keyword", "built in")) | words

    def check_new_name(self, symbol: Symbol, name: str) -> None:
        if (
            not name.isidentifier()
            or name == "_"
            or is_variable(name) != (symbol.kind == "variable")
        ):
            case = "upper" if symbol.kind == "variable" else "lower"
            raise Error(f"a {symbol.kind}'s name is one word that begins in {case} case")
        if name != symbol.name and self.of(symbol._replace(name=name)):
            raise Error(f"`{name}` is already in use")
        if self.program.parsed.errors:
            raise Error(f"mend the syntax of {self.program.parsed.errors[0].file} first")


def _comments_above(span: Span) -> str:
    lines = span.source.lines[: span.line - 1]
    comments = takewhile(lambda line: line.lstrip().startswith("%"), reversed(lines))
    return "".join(f"{line.strip()}\n" for line in reversed(list(comments)))
