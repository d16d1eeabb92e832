"""Compares what two versions of a program declare, apart from their rules."""

from collections.abc import Iterator

from .._core import program as core


def changed_meanings(old: core.Program, new: core.Program, has_atoms: bool) -> Iterator[str]:
    """Yield the changes that give a caller other answers, whatever the rules derive."""
    was, now = (None, None) if has_atoms else (old.output, new.output)
    if was and now and was.predicate != now.predicate:
        yield f"the output is `{now.predicate}`, and was `{was.predicate}`"
    elif was and now and was.types and now.types and was.types != now.types:
        yield "the output has another type"
    for name in (name for name in old.headings if name in new.headings):
        kinds = {each.header or each.position: each.type for each in old.headings[name]}
        for heading in new.headings[name]:
            kind = kinds.get(heading.header or heading.position)
            if isinstance(kind, str) and isinstance(heading.type, str) and kind != heading.type:
                yield f"{heading.label} of `{name}` is a {heading.type}, and was a {kind}"
    for name in (name for name in old.inputs if name in new.inputs):
        before, after = old.inputs[name].classes or (), new.inputs[name].classes or ()
        if before != after and set(before) == set(after):
            yield f"the classes of `{name}` have another order"


def left_aside(old: core.Program, new: core.Program, has_atoms: bool) -> Iterator[str]:
    """Yield what a comparison does not cover, as words that follow "on every input"."""
    shared = [name for name in old.headings if name in new.headings]
    if any(_accepted(old, name) != _accepted(new, name) for name in shared):
        yield "that fits the tables of both"
    if _assumed(old) != _assumed(new):
        yield "that meets the assumptions of both"
    if not has_atoms and old.output and new.output and old.output.types != new.output.types:
        yield "apart from the output's type"
    for predicate in () if has_atoms else old.derived:
        if predicate.arity not in new.definitions.get(predicate.name, ()):
            yield f"apart from `{predicate}`, which is gone"


def _accepted(program: core.Program, table: str) -> set[object]:
    return {
        (each.header or each.position, each.type, each.is_key, each.references, each.is_whole)
        for each in program.headings[table]
    }


def _assumed(program: core.Program) -> set[str]:
    return {claim.text for claim in program.claims if claim.kind is core.ClaimKind.ASSUME}
