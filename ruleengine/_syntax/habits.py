"""Explains a syntax error, most often as a habit from another language."""

import re

from .._diagnostics import Diagnostic, diagnose, did_you_mean
from .._source import Span

KEYWORDS = [
    "type",
    "relations",
    "neural",
    "given",
    "reasoned",
    "learned",
    "facts",
    "function",
    "output",
    "import",
    "test",
    "never",
    "expect",
    "derived",
    "assert",
    "assume",
]
_RULE_ARROW = "a rule is written `head :- body.`, with the conclusion first"

# Each pattern must cover the character at which the parser stopped.
_HABITS = [
    (re.compile(pattern), advice)
    for pattern, advice in [
        (r"!==?|<>|/=|≠", "write `\\=` for different values, or `=\\=` for different numbers"),
        (r"<=>|↔|⇔", "write `<->` for both directions"),
        (r"<=|≤", "write `=<` for at most"),
        (r"=>", "write `>=` for at least; " + _RULE_ARROW),
        (r"≥", "write `>=` for at least"),
        (r"===", "write `=:=` to compare numbers, or `==` to compare values"),
        (r"-?->|→|⇒|←|⇐|:=|:\s+-|\bif\b", _RULE_ARROW),
        (r"&&?|∧|\b(and|AND)\b", "write `,` for and"),
        (r"\|\|?|∨|\b(or|OR)\b", "write `;` for or"),
        (r"\bnot\s+in\b", "write `\\+ X in t`"),
        (r"!(?=\s*[,.])", "there is no cut, since every proof counts; remove it"),
        (r"[!~¬]|\b(NOT|Not)\s+\w", "write `\\+` or `not` for negation"),
        (r"[‘’“”„`´]", "use straight quotes: `'` around a name, `\"` after `import` or `test`"),
        (r"[−–—]", "use the plain minus sign `-`"),
        (r"[×·]", "write `*` to multiply"),
        (r"÷", "write `/` to divide"),
        (r"\^", "write `**` for a power"),
        (r"/\*", "this comment never ends; close it with `*/`"),
        (r"#|^//", "a comment begins with `%`"),
        (r"^\?-?|\?-", "ask with `query(atom).`"),
        (r"\?", "`?` follows a column's type, as in `amount: number?`; ask with `query(atom).`"),
        (r"^:-", "a rule needs a head; to rule worlds out, write `never body.`"),
        (r'"[^"\n]*"', "write a name in single quotes"),
        (r"\.\.\.", "a range has two dots, as in `0..9`"),
    ]
]
_EXPECTED = {
    "NUMBER": "a value",
    "WORD": "a name",
    "STRING": "text in double quotes",
    "COMMA": "`,`",
    "CLOSE": "`)`",
    "CLOSE_LIST": "`]`",
    "CLOSE_SET": "`}`",
    "_STOP": "a full stop",
}


def known_habit(statement: Span, offset: int) -> Diagnostic | None:
    """Recognise what stopped the parser at `offset` characters into a statement."""
    source, text = statement.source, statement.text
    for pattern, advice in _HABITS:
        for found in pattern.finditer(text, max(0, offset - 8), offset + 200):
            if found.start() <= offset < found.end():
                span = Span(source, statement.start + found.start(), statement.start + found.end())
                return diagnose("syntax", span, f"{span.quote} is not valid here; {advice}")
    if re.match(r"derived\s", text) and text[offset : offset + 1] in ("/", ":"):
        span = Span(source, statement.start + offset, statement.start + offset + 1)
        message = "`derived` lists its types alone, as in `derived fee(order, any) -> number.`"
        return diagnose("syntax", span, message)
    first_word = re.fullmatch(r"(\w+)[ \t]+", text[:offset])
    if first_word:
        span = Span(source, statement.start, statement.start + first_word.end(1))
        if span.text == "import":
            return diagnose("syntax", span, 'put the name in double quotes: `import "kinship".`')
        if span.text == "test":
            return diagnose("syntax", span, 'a test is written `test "name" { ... }`')
        if advice := did_you_mean(span.text, KEYWORDS):
            return diagnose("syntax", span, f"{span.quote} does not begin a declaration{advice}")
    return None


def unexpected(statement: Span, offset: int, expected: set[str]) -> Diagnostic:
    """Say what stands at `offset` and what should."""
    found = re.compile(r"\w+|'[^'\n]*'|:-|\S|").match(statement.text, offset)
    assert found is not None
    span = Span(statement.source, statement.start + offset, statement.start + found.end())
    if span.text in ("'", '"'):
        return diagnose("syntax", span, "this quote is not closed on its line; add the other one")
    if "_IMPORT" in expected:
        expected = {"WORD"}
    elif "NUMBER" in expected:
        expected = expected - {"WORD"}
    wanted = " or ".join(words for name, words in _EXPECTED.items() if name in expected)
    wanted = wanted or ("`=`" if "COMPARE" in expected else "`/` and a number")
    if span.text.isprintable():
        what = span.quote if span.text else "the end of the statement"
    else:
        what = f"the invisible character U+{ord(span.text[0]):04X}"
    return diagnose("syntax", span, f"expected {wanted}, found {what}")
