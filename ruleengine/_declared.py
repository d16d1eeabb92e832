"""What a program declares, as users of the public API see it."""

from dataclasses import dataclass
from typing import Any

from ._core.program import Index, Input, Program
from ._ground.question import Goals
from ._syntax.tree import Declaration
from ._values import to_python


@dataclass(frozen=True)
class DeclaredInput:
    """One of `kb.inputs`.

    Attributes:
        kind: `"neural"`, `"given"`, `"reasoned"`, `"learned"`, or `"facts"` that differ by sample.
        place: The file and line of its declaration.
        indices: For each index, the tuple of its members, or else `"int"` or `"any"`.
        classes: In the order of its logits. None if it is true or false, or a number.
        is_number: Whether each index has a number in place of a class.
        sources: The columns that it names after `from`.
        column_types: Of `facts`, each argument's declared type: its name, its members or None.
    """

    __module__ = "ruleengine"

    name: str
    kind: str
    place: str
    indices: tuple[tuple[Any, ...] | str, ...] = ()
    classes: tuple[Any, ...] | None = None
    is_number: bool = False
    sources: tuple[str, ...] = ()
    column_types: tuple[Any, ...] = ()

    @property
    def is_keyed(self) -> bool:
        """Whether it has an `any` index, so that it takes `Keyed` or a scorer."""
        return "any" in self.indices

    @property
    def axes(self) -> tuple[tuple[Any, ...] | None, ...]:
        """The members along each axis of a sample's indices, or None where the size is free."""
        if self.is_keyed:
            return (None,)
        return tuple(None if isinstance(index, str) else index for index in self.indices)

    @property
    def width(self) -> int:
        """The number of its classes, which is 2 for true or false."""
        return 2 if self.classes is None else len(self.classes)


@dataclass(frozen=True)
class DeclaredOutput:
    """One of `kb.outputs`.

    Attributes:
        answers: Every answer, if the output has types or is true or false. Otherwise None.
    """

    __module__ = "ruleengine"

    name: str
    arity: int
    answers: tuple[Any, ...] | None


def declared_inputs(program: Program) -> dict[str, DeclaredInput]:
    found = {name: _declared(each) for name, each in program.inputs.items()}
    statements = program.parsed.statements if program.facts else ()
    sources = {
        s.name.name: s.sources for s in statements if isinstance(s, Declaration) and s.sources
    }
    for name, predicate in program.facts.items():
        place = program.definitions[name][predicate.arity].place
        types = tuple(heading.type for heading in program.headings[name])
        found[name] = DeclaredInput(
            name, "facts", place, sources=sources.get(name, ()), column_types=types
        )
    return found


def _declared(own: Input) -> DeclaredInput:
    indices = tuple(
        "int" if index is None else "any" if index is Index.ANY else to_python(index)
        for index in own.indices
    )
    classes = to_python(own.classes)
    return DeclaredInput(
        own.name, own.kind, own.span.place, indices, classes, own.is_number, own.sources
    )


def declared_outputs(program: Program) -> dict[str, DeclaredOutput]:
    found = {}
    for output in program.outputs:
        (name, arity, _), answers = output.predicate, Goals(program, output).declared_answers
        spelt = None if answers is None else to_python(tuple(answers))
        found[name] = DeclaredOutput(name, arity, spelt)
    return found
