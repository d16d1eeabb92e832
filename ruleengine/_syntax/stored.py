"""Gives rules that an earlier release stored the meaning that they had there."""

import re
from collections.abc import Mapping
from typing import Any

from .._migrations import head_labels
from .._source import Source
from .builder import DATE
from .parser import COMMENT

_TOKEN = re.compile(rf"""{COMMENT}|'(?:[^'\\\n]|\\.)*'|"[^"\n]*"|(?P<date>{DATE})|\w+""")


def stored_source(stored: Mapping[str, Any]) -> Source:
    """In language 1, `2024-03-15` was arithmetic, and so it gets spaces."""
    language, text = stored.get("language", 1), stored["text"]
    if language == 1:
        text = _TOKEN.sub(lambda t: t[0].replace("-", " - ") if t["date"] else t[0], text)
    source = Source(stored["name"], text)
    source.language, source.head_labels = language, head_labels(stored)
    source.answer_labels = stored.get("answer_labels")
    return source
