"""The quick path through the parser: long runs of facts about plain names, numbers and dates."""

import re
import unicodedata
from fractions import Fraction

from .._source import Source, Span
from .._values import Value, boolean, exact
from . import tree
from .builder import date_in

# A shorter run is parsed as usual, and gets every check that other statements get.
LEAST_RUN = 200
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ARGUMENT = rf"[a-z]\w*+|{_DATE}|" r"-?[0-9]{1,99}+(?:\.[0-9]{1,99}+)?|'[^'\\\n]*+'"
_FACT = re.compile(
    rf"(?!(?:not|query|evidence)\()([a-z]\w*+)\(( ?(?:{_ARGUMENT})(?:, *(?:{_ARGUMENT}))*+ ?)\)"
    r"(\.)(?!\.)(?:\s+|%[^\n]*)*+"
)
_ARGUMENTS = re.compile(_ARGUMENT)


class _Values(dict[str, Value]):
    def __missing__(self, text: str) -> Value:
        if text[0] == "'" or text[0].isalpha():
            self[text] = unicodedata.normalize("NFC", text.strip("'"))
        elif "-" in text[1:]:
            self[text] = date_in(text)
        else:
            self[text] = exact(Fraction(text)) if "." in text else int(text)
        return self[text]


def run_of_facts(source: Source, start: int) -> tuple[tree.FactRun | None, int]:
    """Return the run that begins here, if it is long, and in any case where it ends."""
    text, found, end = source.text, [], start
    # The parser normalises a predicate's name, so one that is not normal yet is left to it.
    while (fact := _FACT.match(text, end)) and unicodedata.is_normalized("NFC", fact[1]):
        found.append(fact)
        end = fact.end()
    if len(found) < LEAST_RUN:
        return None, end
    booleans = {} if source.is_generated else {"true": boolean(True), "false": boolean(False)}
    value, arguments = _Values(booleans).__getitem__, _ARGUMENTS.findall
    try:
        items = [
            (f[1], tuple(map(value, arguments(f[2]))), Span(source, f.start(), f.end(3)))
            for f in found
        ]
    except ValueError:
        return None, end  # the parser reports the date that does not exist
    return tree.FactRun(Span(source, start, found[-1].end(3)), items), end


def as_clause(name: str, row: tuple[Value, ...], span: Span) -> tree.Clause:
    """Return one fact of a run as the parser would have."""
    opening = span.start + len(name)
    places = [
        Span(span.source, *each.span())
        for each in _ARGUMENTS.finditer(span.source.text, opening, span.end)
    ]
    args = tuple(
        tree.Compound(at, value, (), at) if isinstance(value, str) else tree.Numeral(at, value)  # type: ignore[arg-type]
        for value, at in zip(row, places, strict=True)
    )
    head = tree.Compound(span._replace(end=span.end - 1), name, args, span._replace(end=opening))
    return tree.Clause(span, head, None)
