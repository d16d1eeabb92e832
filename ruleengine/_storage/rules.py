"""Rules as plain data, with all that they import, in the language that they were written in."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._source import Check, Source
from .._syntax import tree
from .._syntax.imports import Parsed, parse_with_imports
from .._values import ESCAPES
from .languages import LANGUAGE, TrueAsOne, Upgrade, upgraded_text
from .own_terms import own_terms

Texts = Sequence[Mapping[str, Any]]
Functions = Mapping[str, Callable[..., object]]

# Rules that passed the checks of their release are not refused by later ones.
_WAIVED = {1: frozenset(Check), 2: frozenset([Check.DECLARED_TYPES])}


class _OldSource(Source):
    language: int


def to_texts(parsed: Parsed) -> list[dict[str, Any]]:
    return [
        {
            "name": source.name,
            "text": source.text,
            "language": _language_of(source),
            "imports": {target: found.name for target, found in imported.items()},
            "head_labels": dict(source.head_labels),
            "is_generated": source.is_generated,
        }
        for source, imported in parsed.imports.items()
    ]


def from_texts(texts: Texts) -> Parsed:
    """Parse what `to_texts` returned in any release, without touching a file."""
    return _upgraded(texts)[0]


def languages(texts: Texts) -> list[int]:
    return [each.get("language", 1) for each in texts]


def changes(texts: Texts) -> tuple[bool, bool]:
    """Return whether today's language surely reads these texts otherwise, and whether it may."""
    if min(languages(texts)) == LANGUAGE:
        return False, False
    parsed, upgrades = _upgraded(texts)
    is_respelt = [source.text for source in parsed.imports] != [each["text"] for each in texts]
    surely = is_respelt or any(each.builds_terms for each in upgrades)
    return surely, surely or any(each.may_differ for each in upgrades)


def functions_for(parsed: Parsed, functions: Functions) -> Functions:
    """Return the user's functions as these rules expect them."""
    if _language_of(parsed.main) > 1:
        return functions
    return {name: TrueAsOne(code) for name, code in functions.items()}


def as_given(code: Callable[..., object]) -> Callable[..., object]:
    return code.code if isinstance(code, TrueAsOne) else code


def _language_of(source: Source) -> int:
    return source.language if isinstance(source, _OldSource) else LANGUAGE


def _upgraded(texts: Texts) -> tuple[Parsed, list[Upgrade]]:
    sources = {each["name"]: _source(each) for each in texts}
    imports = {each["name"]: each["imports"] for each in texts}
    parsed = parse_with_imports(
        sources[texts[0]["name"]],
        lambda statement: sources[imports[statement.span.source.name][statement.target]],
    )
    # What was generated from a `.pl` file has always held only data.
    old = [each for each in parsed.imports if isinstance(each, _OldSource)]
    if not (old := [each for each in old if not each.is_generated]):
        return parsed, []
    own = own_terms(parsed.statements)
    upgrades: dict[Source, Upgrade] = {each: Upgrade(each.language, own) for each in old}
    parsed.statements = [
        upgrade.statement(each) if (upgrade := upgrades.get(each.span.source)) else each
        for each in parsed.statements
    ]

    def as_asked(query: tree.Clause) -> tree.Clause:
        return Upgrade(2, own | own_terms([query])).statement(query)

    if parsed.main in upgrades:
        parsed.as_asked = as_asked
    return parsed, list(upgrades.values())


def _source(stored: Mapping[str, Any]) -> Source:
    [language] = languages([stored])
    source: Source
    if language == LANGUAGE:
        source = Source(stored["name"], stored["text"])
    else:
        source = _OldSource(stored["name"], upgraded_text(stored["text"], language))
        source.language, source.waived = language, _WAIVED[language]
        source.caps_counts = False
    source.head_labels = _head_labels(stored)
    # Before there was a key for it, only generated rules had labels for their answers.
    source.is_generated = stored.get("is_generated", stored.get("answer_labels") is not None)
    return source


def _head_labels(stored: Mapping[str, Any]) -> dict[str, str]:
    """0.1 stored no labels. It named each learnable head of a `.pl` file `'LABEL '(_I)`."""
    if "head_labels" in stored:
        return dict(stored["head_labels"])
    plain = {escaped: character for character, escaped in ESCAPES.items()}
    heads = re.findall(r"::('((?:[^'\\]|\\.)*) (?:#\d+)?'\(_I\))", stored["text"])
    return {head: re.sub(r"\\.", lambda e: plain.get(e[0], e[0]), name) for head, name in heads}
