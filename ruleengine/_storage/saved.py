"""Saves prepared questions together with their rules, and reads them back."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._analysis.dependencies import dependencies
from .._analysis.memo import once_per_program
from .._core.program import (
    Aggregate,
    Program,
    Supplied,
    calls_in,
    expressions_in,
    literals_in,
)
from .._diagnostics import Error
from .._ground.question import WHOLE, Goals, Question
from .._inference.protocol import Compiled, Inference, WithCircuit, fingerprint
from .._syntax.imports import Parsed
from .._tables.store import Facts
from .._values import from_json, sort_key, to_json
from . import circuit_file, rules
from .facts import restored_facts
from .languages import upgraded_text

_UNREADABLE = (
    *(ValueError, KeyError, TypeError, IndexError, AttributeError, ArithmeticError, EOFError),
    *(OSError, RuntimeError, zipfile.BadZipFile, zlib.error),
)


class Saved(NamedTuple):
    path: Path
    parsed: Parsed
    settings: dict[str, Any]  # output, inference, and what else the caller stored
    entries: list[circuit_file.StoredCircuit]
    facts: dict[str, Facts]

    def with_functions(self, functions: rules.Functions) -> tuple[Parsed, None, Supplied]:
        """Return what the file's `KnowledgeBase` is made of."""
        return self.parsed, None, Supplied(self.facts, rules.functions_for(self.parsed, functions))

    def compiled(self, goals: Goals, kind: type[Inference]) -> dict[Question, Compiled]:
        found = {}
        with _reading(self.path):
            for starts, circuit, logits, case in self.entries:
                facts = tuple((name, frozenset(from_json(rows))) for name, rows in case["facts"])
                shapes, answers = from_json(case["shapes"]), list(from_json(case["answers"]))
                keys, exactly = from_json(case.get("keys", [])), case.get("exactly")
                wanted = None if exactly is None else frozenset(from_json(exactly))
                own = goals.views[case["view"]] if case.get("view") else goals
                own = goals.combined if case.get("combines") else own
                question = Question(own, shapes, facts, keys=keys, exactly=wanted)
                widths = question.input_widths
                if not issubclass(kind, WithCircuit) and not (circuit and circuit.smooth):
                    circuit = None  # before version 3, an empty circuit stood in for none
                if not (
                    np.diff(starts)[: len(widths)].tolist() == widths
                    and starts[-1] == sum(widths) + len(logits)
                    and len(starts) == 1 + len(widths) + len(case["draw_lotteries"])
                    and (
                        len(circuit.roots) == 1 + len(answers)
                        if circuit
                        else not issubclass(kind, WithCircuit)
                    )
                ):
                    raise ValueError
                choices, mark = case["draw_lotteries"], case.get("fingerprint")
                # Each release so far grounded at the next level. 0.1 stored none, and 0.2 `true`.
                on_demand = int(case.get("on_demand", WHOLE))
                compiled = Compiled(answers, starts, circuit, logits, choices, on_demand, mark)
                found[question] = compiled
        return found


def is_current(inference: Inference) -> bool:
    """Tell whether the Python functions, as they are now, still give a restored circuit.

    That takes grounding, but no compiling. Without their code there is only the circuit.
    """
    functions = inference.question.goals.program.functions.values()
    if not any(function.code for function in functions):
        return True
    mark = inference.compiled.fingerprint
    return mark is not None and mark == fingerprint(inference.ground)


def save(
    path: Path,
    program: Program,
    settings: dict[str, Any],
    prepared: Iterable[Inference],
    with_facts: bool = True,
) -> None:
    entries = []
    for inference in (each for each in prepared if each.is_grounded):
        answers, starts, circuit, logits, disjunctions, on_demand, mark = inference.compiled
        question = inference.question
        case: dict[str, Any] = {"shapes": question.shapes, "facts": to_json(question.facts)}
        case |= {"keys": to_json(question.keys), "exactly": to_json(question.exactly)}
        case |= {"answers": to_json(answers), **_among_outputs(question.goals)}
        case |= {"draw_lotteries": disjunctions, "on_demand": on_demand, "fingerprint": mark}
        entries.append(circuit_file.StoredCircuit(starts, circuit, logits, case))
    contents = {"sources": rules.to_texts(program.parsed), "settings": settings}
    circuit_file.write(
        path,
        contents | {"facts": {n: f.to_json() for n, f in program.tables.items() if with_facts}},
        entries,
    )


def _among_outputs(goals: Goals) -> dict[str, Any]:
    """Say what is asked of several outputs, unless it is each one's answers."""
    if goals.among and goals.output:
        return {"view": goals.output.predicate.name}
    return {"combines": True} if goals.combines else {}


def read(path: Path, expected: Program | None = None) -> Saved:
    """With `expected`, refuse a file that was compiled from other rules or facts."""
    if not path.is_file():
        raise Error(f"{path}: no such file")
    with _reading(path):
        contents, entries = circuit_file.read(path)
        sources = contents["sources"]
        facts = restored_facts(contents)
        if not expected:
            return Saved(
                path, rules.from_texts(sources), dict(contents["settings"]), entries, facts
            )
        differs, may_differ = _compared(sources, rules.to_texts(expected.parsed))
        if differs or (facts and _digests(facts) != _digests(expected.tables)):
            name = expected.parsed.main.name
            cause = f"it was compiled from other rules or facts than {name} has now"
            raise Error(f"{path} is stale: {cause}; compile again")
        entries = [] if may_differ else entries
        return Saved(path, expected.parsed, dict(contents["settings"]), entries, facts)


def _compared(stored: rules.Texts, expected: rules.Texts) -> tuple[bool, bool]:
    """Return whether the rules surely differ, and whether they may."""
    if [each["text"] for each in stored] != [each["text"] for each in expected]:
        return True, True
    if rules.languages(stored) == rules.languages(expected):
        return False, False
    return max(rules.changes(stored), rules.changes(expected))


def _digests(tables: dict[str, Facts]) -> dict[str, str]:
    return {name: facts.digest for name, facts in tables.items()}


def file_name(question: Question, inference: str) -> str:
    """Name a question's file in a cache folder, as earlier releases did if theirs is as good."""
    goals = question.goals
    texts = [source.text for source in goals.program.parsed.imports]
    output = goals.output and (str(goals.output.predicate), goals.output.types)
    facts = [(name, sorted(rows, key=sort_key)) for name, rows in question.facts]
    identity = repr((1, texts, output, inference, question.shapes, facts))
    if question.keys or question.exactly is not None:
        wanted = None if question.exactly is None else sorted(question.exactly, key=sort_key)
        identity += repr((question.keys, wanted))
    if len(goals.outputs) > 1:
        outputs = [(str(each.predicate), each.types) for each in goals.outputs]
        identity += repr((outputs, goals.combines))
    identity += "".join(_changes_since_0_1(question, inference))
    identity += "".join(_digests(goals.program.tables).values())
    return f"{circuit_file.digest(identity.encode())[:32]}.circuits"


def _changes_since_0_1(question: Question, inference: str) -> Iterator[str]:
    """Name each reason why an earlier release may have compiled another circuit."""
    program = question.goals.program
    graph, used = dependencies(program), _functions_used(program)
    if any(upgraded_text(source.text, 1) != source.text for source in program.parsed.imports):
        yield "language 2"
    if inference == "fuzzy" and any(rule.has_alternatives for rule in program.rules):
        yield "factored"
    if inference == "fuzzy" and any(map(graph.is_recursive, graph.groups)):
        yield "cycles"
    if inference in ("best", "top-k") and used & {"count", "sum"}:
        yield "capped"
    # A zero divisor in the data and a sample's equal facts are now errors, and gaps never join.
    has_gaps = any(facts.has_gaps for facts in program.tables.values())
    if has_gaps or ((question.facts or program.tables) and used & {"/", "//", "mod", "sum", "avg"}):
        yield "checked data"


@once_per_program
def _functions_used(program: Program) -> set[str]:
    """Return the names of the functions and the aggregates in the rules."""
    shown = (arg for rule in program.rules for arg in (*rule.head.args, *expressions_in(rule.body)))
    literals = (literal for rule in program.rules for literal in literals_in(rule.body))
    aggregates = {each.function for each in literals if isinstance(each, Aggregate)}
    return aggregates | {call.function for call in calls_in(shown)}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE:
        raise Error(f"{path} is damaged, or is not a saved circuit; compile it again") from None
