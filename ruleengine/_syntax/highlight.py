"""The Pygments lexer, which Pygments finds as `rules` through an entry point."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from pygments.lexer import RegexLexer
from pygments.token import (
    Comment,
    Keyword,
    Literal,
    Name,
    Number,
    Operator,
    Punctuation,
    String,
    Text,
)

from .._values import is_variable
from .builder import DATE
from .habits import KEYWORDS
from .parser import COMMENT

_DECLARING = "|".join([*KEYWORDS, "from"])
_TYPES = "name|number|whole|date|boolean"


def _word(lexer: RegexLexer, found: re.Match[str]) -> Iterator[tuple[int, Any, str]]:
    called = found.string.startswith("(", found.end())
    kind = Name.Variable if is_variable(found[0]) else Name.Function if called else Name.Constant
    yield found.start(), kind, found[0]


class RulesLexer(RegexLexer):
    name = "Rules"
    aliases = ("rules", "ruleengine")
    filenames = ("*.rules",)
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", Text.Whitespace),
            (COMMENT, Comment),
            (r"'(?:[^'\\\n]|\\.)*'|\"[^\"\n]*\"", String),
            (rf"\b({_DECLARING})(?=\s+[\w'\"\\])", Keyword),
            (r"\b(from|never|expect|assert|assume)(?=\s+[(\[-])", Keyword),
            (r"\b(key|no)(?=\s+(?!is\b|in\b|mod\b)[\w'])", Keyword),
            (r"\b(any|whole)(?=\s*[,)])", Keyword.Type),
            (rf"(?<=-> )({_TYPES}|min|max)(?=\s*[?.|]|\s+from\b)", Keyword.Type),
            (r"\b(is|in|mod|not)\b", Operator.Word),
            (r"\b(true|false)\b", Keyword.Constant),
            (rf"(?<=: )({_TYPES})(?=\s*[?,)])", Keyword.Type),
            (DATE, Literal.Date),
            (r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?", Number),
            (r"[^\W\d][\w\u0300-\u167f\u1681-\u1dff\u3099\u309a]*", _word),
            (r"\.\.|[-+*/\\<>=:|?]", Operator),
            (r"[(){}\[\],;.]", Punctuation),
        ]
    }
