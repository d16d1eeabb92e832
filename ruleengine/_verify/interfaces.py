"""Compares what two versions of a program declare, apart from their rules."""

from collections.abc import Iterator

from .._core import program as core


def changed_meanings(old: core.Program, new: core.Program, has_atoms: bool) -> Iterator[str]:
    """Yield the changes that give a caller other answers, whatever the rules derive."""
    was, now = ({}, {}) if has_atoms else (_output_types(old), _output_types(new))
    retyped = [each for each in was if was[each] and now.get(each) not in (None, was[each])]
    if was and now and was.keys() != now.keys():
        new_names, old_names = ("` with `".join(map(str, own)) for own in (now, was))
        yield f"the output is `{new_names}`, and was `{old_names}`"
    elif retyped:
        yield f"the output {f'`{retyped[0]}` ' if len(now) > 1 else ''}has another type"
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
    was, now = _output_types(old), _output_types(new)
    if not has_atoms and any(was[each] != now[each] for each in was.keys() & now.keys()):
        yield "apart from the output's type"
    for predicate in () if has_atoms else old.derived:
        if predicate.arity not in new.definitions.get(predicate.name, ()):
            yield f"apart from `{predicate}`, which is gone"


def _output_types(program: core.Program) -> dict[core.Predicate, object]:
    return {output.predicate: output.types for output in program.outputs}


def _accepted(program: core.Program, table: str) -> set[object]:
    return {
        (each.header or each.position, each.type, each.is_key, each.references, each.is_whole)
        for each in program.headings[table]
    }


def _assumed(program: core.Program) -> set[str]:
    return {claim.text for claim in program.claims if claim.kind is core.ClaimKind.ASSUME}
