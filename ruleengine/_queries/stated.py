"""Makes the question that a `test` block asks, from the inputs and rows that it states."""

from .._core.program import Atom, Program, Query, Role, Test
from .._diagnostics import mistake
from .._ground.question import Goals, Question
from .._values import Row


def _size(test: Test, name: str, axis: int, rows: set[Row]) -> int:
    least = 1 + max((int(str(row[axis])) for row in rows), default=-1)
    if (size := test.sizes.get((name, axis), least)) < least:
        message = f"this test gives `{name}` the size {size}, but states its index {least - 1}"
        raise mistake("wrong-type", test.span, message)
    return size


def question_of(program: Program, test: Test) -> Question:
    perceived = {name: i for name, i in program.inputs.items() if i.kind != "reasoned"}
    rows: dict[str, set[Row]] = {name: set() for name in perceived}
    stated: dict[tuple[str, Row], Atom] = {}
    keys: dict[str, dict[Row, None]] = {n: {} for n, i in perceived.items() if i.key_types}
    for atom in test.input_facts:
        row: Row = atom.args  # type: ignore[assignment]
        if atom.predicate.role is Role.BUILT_IN:
            keys.setdefault(str(row[0]), {})[row[1:]] = None
            continue
        rows.setdefault(atom.predicate.name, set()).add(row)
        if not (declared := perceived.get(atom.predicate.name)):
            continue
        index = row[: len(declared.indices)]
        if (first := stated.setdefault((declared.name, index), atom)) != atom:
            what = "number" if declared.is_number else "class"
            message = f"an index has one {what}, but {first.span.quote} already gives it another"
            raise mistake("wrong-type", atom.span, message, [(first.span, "stated here")])
        if declared.key_types:
            keys[declared.name][index] = None
    shapes = {
        name: tuple(
            _size(test, name, axis, rows[name]) if members is None else len(members)
            for axis, members in enumerate(declared.axes)
        )
        for name, declared in perceived.items()
        if not declared.key_types
    }
    queries = tuple(Query(each.holds, each.holds, pattern=False) for each in test.expectations)
    goals = Goals(
        program.with_tables(test.tables), None, queries, tuple(test.rules), tuple(test.evidence)
    )
    facts = tuple((name, frozenset(own)) for name, own in rows.items())
    listed = tuple((name, tuple(own)) for name, own in keys.items())
    return Question(goals, tuple(shapes.items()), facts, keys=listed)
