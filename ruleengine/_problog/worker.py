"""The child process that runs ProbLog: a JSON job on standard input, a JSON reply on its output.

ProbLog may never finish, prints, and imports what a program names, so it runs apart from us.
"""

import contextlib
import json
import math
import re
import signal
import sys
import traceback
from collections import Counter
from fractions import Fraction
from pathlib import Path
from typing import Any

import problog
from problog.clausedb import ClauseDB
from problog.engine import DefaultEngine
from problog.errors import ProbLogError
from problog.formula import LogicFormula
from problog.logic import AnnotatedDisjunction, Clause, Constant, Or, Term, Var, term2list, unquote
from problog.program import PrologString

from .._values import Term as Compound
from .._values import Value, exact, to_json

_SAFE_LIBRARIES = {
    Path(problog.__file__).resolve().parent / "library" / f"{name}.py"
    for name in ("lists", "string")
}
_ANSWER = "ruleengine_answer"
_KEPT_OR_SPACE = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?<=\w) (?=\w))| """)
_MEMORY_BYTES = 4 << 30


class RefusedError(Exception):
    def __init__(self, message: str, location: Any = None, code: str = "syntax") -> None:
        self.message, self.location, self.code = message, location, code


class Reader:
    """Patches ProbLog's database to tag networks and learnable weights as it reads them."""

    def __init__(self, allow_python: bool) -> None:
        self.clauses: list[dict[str, Any]] = []  # the `nn` clauses
        self.learnable: list[list[list[str]]] = []  # by clause and head: its weight and its text
        add_statement, use_module = ClauseDB.add_statement, ClauseDB.use_module

        def add(database: Any, statement: Any, *rest: Any, **options: Any) -> Any:
            try:
                return add_statement(database, self._rewritten(statement), *rest, **options)
            except RefusedError as error:
                raise RefusedError(
                    error.message, database.lineno(error.location), error.code
                ) from None
            except ProbLogError:
                raise
            except Exception as error:
                place = database.lineno(_first_location(statement))
                raise RefusedError(_failure(error), place) from None

        def use(
            database: Any, name: Any, predicates: Any, location: Any = None, **options: Any
        ) -> Any:
            path = database.resolve_filename(name)
            if path and path.endswith(".py") and Path(path).resolve() not in _SAFE_LIBRARIES:
                message = (
                    f"`{name}` is Python code; if you trust it, "
                    f"use allow_python=True or --allow-python"
                )
                raise ProbLogError(message, database.lineno(location))
            return use_module(database, name, predicates, location, **options)

        def load(database: Any, path: str) -> Any:
            if Path(path).resolve() not in _SAFE_LIBRARIES:
                raise ProbLogError(f"{path} is Python code, which is not allowed")
            return load_module(database, path)

        ClauseDB.add_statement, load_module = add, ClauseDB.load_external_module
        if not allow_python:
            ClauseDB.use_module, ClauseDB.load_external_module = use, load

    def read(self, text: str, folder: str) -> tuple[Any, Any]:
        """Return an engine and its database. As DeepProbLog does, give networks `lists`."""
        for ending in ("", ":- use_module(library(lists)).\n"):
            self.clauses, self.learnable, engine = [], [], DefaultEngine(label_all=True)
            database = engine.prepare(PrologString(text + ending, source_root=folder))
            if not self.clauses:
                break
        return engine, database

    def input_names(self) -> list[str]:
        """An input is named after its predicate or, if that has several clauses, its network."""
        counts = Counter(clause["predicate"] for clause in self.clauses)
        return [c["network" if counts[c["predicate"]] > 1 else "predicate"] for c in self.clauses]

    def networks(self, database: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, clause in zip(self.input_names(), self.clauses, strict=True):
            shape = {"axes": clause["axes"], "classes": clause["classes"]}
            if found.setdefault(name, shape) != shape:
                message = (
                    f"`{name}` is given other inputs or classes here than in an earlier clause"
                )
                raise RefusedError(message, database.lineno(clause["location"]))
        return found

    def _rewritten(self, statement: Any) -> Any:
        body = getattr(statement, "body", None) or Term("true")
        if isinstance(statement, AnnotatedDisjunction):
            heads = statement.heads
        else:
            head = statement.head if isinstance(statement, Clause) else statement
            heads = head.to_list() if isinstance(head, Or) else [head]
        kinds = [getattr(head.probability, "functor", None) for head in heads]
        if "?" in kinds or any(head.signature == "utility/2" for head in heads):
            raise RefusedError(
                "decisions (`?::` and `utility`) are not supported", heads[0].location
            )
        if "nn" in kinds:
            return AnnotatedDisjunction(self._classes(heads), body)
        if "t" not in kinds:
            return statement
        described = []
        for head, kind in zip(heads, kinds, strict=True):
            first = head.probability.args[0] if kind == "t" else head.probability
            if kind == "t" and head.probability.arity > 1:
                raise RefusedError(
                    "`t/2`, a weight for each instance, is not supported", head.location
                )
            is_open = kind == "t" and (first is None or not first.is_ground())
            weight = "_" if is_open else _weight(first)
            described.append(
                [f"t({weight})" if kind == "t" else weight, _text(head.with_probability())]
            )
        self.learnable.append(described)
        tags = [
            Term("t", Constant(len(self.learnable) - 1), Constant(n)) for n in range(len(heads))
        ]
        return AnnotatedDisjunction(
            [h.with_probability(t) for h, t in zip(heads, tags, strict=True)], body
        )

    def _classes(self, heads: list[Any]) -> list[Any]:
        """Spell a neural predicate as a disjunction over its classes."""
        head, network = heads[0], heads[0].probability
        if len(heads) > 1 or network.arity not in (2, 4):
            message = (
                "only `nn(net, [X]) :: p(X)` and `nn(net, [X], Y, [a, b]) :: p(X, Y)` are supported"
            )
            raise RefusedError(f"{message}, not networks that return tensors", head.location)
        inputs = _members(network.args[1], "inputs", head)
        own = {str(term) for term in [*inputs, *network.args[2:3]] if term.is_var()}
        if {str(variable) for variable in head.variables()} != own:
            message = f"the variables of `{head.functor}` must be its network's inputs and class"
            raise RefusedError(message, head.location)
        classes = _members(network.args[3], "classes", head) if network.arity == 4 else None
        self.clauses.append(
            {
                "predicate": unquote(head.functor),
                "network": unquote(str(network.args[0])),
                "axes": len(inputs),
                "classes": classes and to_json(list(map(_value, classes))),
                "location": head.location,
            }
        )
        tagged = []
        for value in classes or [None]:
            binding = {
                str(v): value if network.arity == 4 and v == network.args[2] else Var(str(v))
                for v in head.variables()
            }
            atom = head.with_probability().apply(binding)
            tag = Term(
                "nn", Constant(len(self.clauses) - 1), *inputs, *([] if value is None else [value])
            )
            tagged.append(atom.with_probability(tag))
        return tagged


def _members(term: Any, what: str, head: Any) -> list[Any]:
    with contextlib.suppress(ValueError):
        return list(term2list(term, deep=False))
    raise RefusedError(f"expected the network's {what} as a list, such as [{term}]", head.location)


def _text(term: Any) -> str:
    """Spell a term as ProbLog does, less the spaces that mean nothing."""
    return _KEPT_OR_SPACE.sub(lambda found: found[1] or "", str(term))


def _value(term: Any) -> Value:
    """A string keeps its double quotes, so that it differs from the atom."""
    name = term.functor
    if isinstance(name, float) and math.isfinite(name):
        # ProbLog rounds to 15 decimals, so 1/3 reached in two ways may differ in the last.
        near = (written := Fraction(repr(name))).limit_denominator(10**5)
        return exact(near if near and abs(near - written) < 1e-13 * max(1, abs(name)) else written)
    if isinstance(name, int | float):
        return name if isinstance(name, int) else str(name)
    with contextlib.suppress(ValueError):
        return tuple(map(_value, term2list(term, deep=False)))
    args = tuple(map(_value, term.args))
    return Compound(unquote(str(name)), args) if args else unquote(str(name))


def _first_location(statement: Any) -> Any:
    parts = [statement, getattr(statement, "head", None), *getattr(statement, "heads", ())]
    return next(filter(None, (getattr(part, "location", None) for part in parts)), None)


def _failure(error: BaseException) -> str:
    return f"ProbLog cannot run this: {str(error) or type(error).__name__}"


def _running_at(error: BaseException) -> Any:
    """Find, among the frames of ProbLog's engine, the innermost goal that has a place."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        names = frame.f_locals | frame.f_locals.get("kwdargs", {})
        location = names.get("location") or getattr(names.get("node"), "location", None)
        if location and hasattr(names.get("database"), "lineno"):
            with contextlib.suppress(IndexError, TypeError):  # a library has no lines
                return names["database"].lineno(location)
    return None


def _undefined(database: Any) -> list[dict[str, Any]]:
    found = []
    for node in database.iter_nodes():
        if type(node).__name__ != "call":
            continue
        if node.functor == "unknown":
            return []  # the program says itself what to do about them
        is_own = isinstance(node.location, tuple) and node.location[0] == 0
        if is_own and node.defnode >= 0 and not database.get_node(node.defnode):
            place = database.lineno(node.location)
            message = f"`{node.functor}/{len(node.args)}` is not defined; give it a fact or a rule"
            found.append({"error": message, "location": place, "code": "undefined-predicate"})
    return found


def _weight(term: Any) -> str:
    try:
        weight = float(term)
    except (ProbLogError, ValueError, TypeError):
        weight = -1.0
    if not 0 <= weight <= 1:
        message = f"a probability is a number from 0 to 1, not `{term}`"
        raise RefusedError(message, getattr(term, "location", None), "bad-probability")
    return repr(weight)


def _node(node: Any, database: Any, inputs: list[str]) -> dict[str, Any]:
    kind = type(node).__name__
    described: dict[str, Any] = {"kind": kind, "name": node.name and _text(node.name)}
    if kind != "atom":
        return described | {"children": list(node.children)}
    tag = node.probability
    described["group"] = None if node.group is None else repr(node.group)
    if tag is True:
        return described | {"kind": "none"}
    if getattr(tag, "functor", None) in ("nn", "t"):
        described["group"] = described["group"] or repr(node.identifier)
        first, *rest = map(_value, tag.args)
        first = inputs[tag.args[0].functor] if tag.functor == "nn" else first
        return described | {"kind": tag.functor, "tag": to_json([first, *rest])}
    try:
        return described | {"weight": _weight(tag)}
    except RefusedError as error:
        raise RefusedError(error.message, database.lineno(error.location), error.code) from None


def _answer(atom: Any) -> dict[str, Any]:
    if not atom.is_ground():
        return {"args": None, "text": _text(atom).removeprefix(_ANSWER)}
    return {"args": to_json(list(map(_value, atom.args)))}


def _run(job: dict[str, Any]) -> dict[str, Any]:
    reader = Reader(job["allow_python"])
    engine, database = reader.read(job["text"], job["folder"])
    reply: dict[str, Any] = {"networks": reader.networks(database), "learnable": reader.learnable}
    if job["goal"] == "read":
        return reply | {"undefined": _undefined(database)}
    try:
        queries = [
            Term.from_string(text.strip().removesuffix(".")) for text in job["queries"]
        ] or None
    except (ProbLogError, ValueError) as error:
        raise RefusedError(f"cannot read the query: {error}") from None
    if job["goal"] == "output" and queries:
        answer = Term(_ANSWER, *(Var(str(v)) for v in queries[0].variables() if str(v) != "_"))
        database = database.extend()
        database += Clause(answer, queries[0])
        queries = [answer]
    formula = LogicFormula(avoid_name_clash=True)
    engine.ground_all(database, formula, queries=queries)
    if job["goal"] == "verify":
        results = problog.get_evaluatable("sdd").create_from(formula).evaluate()
        return {"probabilities": {_text(atom): chance for atom, chance in results.items()}}
    inputs = reader.input_names()
    return reply | {
        "nodes": [_node(node, database, inputs) for _, node, _ in formula],
        "arity": queries[0].arity if queries else 0,
        "queries": [
            {"atom": _text(atom), "node": node} | (_answer(atom) if job["goal"] == "output" else {})
            for atom, node in formula.queries()
            if atom.is_ground() or node is not None
        ],
        "evidence": [
            [_text(atom), node, value] for atom, node, value in formula.evidence_all() if value
        ],
    }


def _reply(job: dict[str, Any]) -> dict[str, Any]:
    try:
        return _run(job)
    except RefusedError as error:
        problem = error.message, error.location, error.code
    except ProbLogError as error:
        problem = (
            str(error.base_message),
            error.location or _running_at(error),
            type(error).__name__,
        )
    except (MemoryError, RecursionError):
        problem = "ProbLog ran out of memory while grounding", None, "too-large"
    except Exception as error:  # ProbLog fails in many ways on programs that it does not expect
        problem = _failure(error), _running_at(error), "syntax"
    return dict(zip(("error", "location", "code"), problem, strict=True))


def _limit_memory() -> None:
    """Windows has no `resource`, macOS refuses this limit, and a lower one stays as it is."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_DATA)
        if now == resource.RLIM_INFINITY or now > _MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, most))


if __name__ == "__main__":
    _limit_memory()
    replies, sys.stdout, sent = sys.stdout, sys.stderr, json.load(sys.stdin)
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, max(sent["seconds"], 0.001))
    json.dump(_reply(sent), replies, default=str)
