"""Gives rules that an earlier release stored the meaning that they had there."""

import re
from collections.abc import Mapping
from typing import Any

from .._migrations import head_labels
from .._source import Source
from .builder import DATE
from .parser import COMMENT

_TOKEN = re.compile(rf"""{COMMENT}|'(?:[^'\\\n]|\\.)*'|"[^"\n]*"|(?P<date>{DATE})|\w+""")


def has_dates(source: Source) -> bool:
    return bool(re.search(DATE, source.text)) and _without_dates(source.text) != source.text


def _without_dates(text: str) -> str:
    """In language 1, `2024-03-15` was arithmetic, which now needs spaces."""
    return _TOKEN.sub(lambda token: token[0].replace("-", " - " if token["date"] else "-"), text)


def stored_source(stored: Mapping[str, Any]) -> Source:
    language = stored.get("language", 1)
    text = _without_dates(stored["text"]) if language == 1 else stored["text"]
    source = Source(stored["name"], text)
    source.language, source.head_labels = language, head_labels(stored)
    # Before there was a key for it, only generated rules had labels for their answers.
    source.is_generated = stored.get("is_generated", stored.get("answer_labels") is not None)
    return source
