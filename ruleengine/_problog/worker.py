"""The child process that runs ProbLog: a JSON job on standard input, a JSON reply on its output.

ProbLog may never finish, prints, and imports what a program names, so it runs apart from us.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import problog
from problog.clausedb import ClauseDB
from problog.engine import DefaultEngine
from problog.errors import ProbLogError
from problog.formula import LogicFormula
from problog.logic import AnnotatedDisjunction, Clause, Constant, Or, Term, Var, term2list, unquote
from problog.program import PrologString

from .._values import Value

_SAFE_LIBRARIES = {
    Path(problog.__file__).resolve().parent / "library" / f"{name}.py"
    for name in ("lists", "string")
}
_ANSWER = "ruleengine_answer"
_MEMORY_BYTES = 4 << 30


class RefusedError(Exception):
    def __init__(self, message: str, location: Any = None, code: str = "syntax") -> None:
        self.message, self.location, self.code = message, location, code


class Reader:
    """Patches ProbLog's database to tag networks and learnable weights as it reads them."""

    def __init__(self, allow_python: bool) -> None:
        self.networks: dict[str, dict[str, Any]] = {}
        self.learnable: list[list[list[str]]] = []  # by clause and head: its weight and its text
        add_statement, use_module = ClauseDB.add_statement, ClauseDB.use_module

        def add(database: Any, statement: Any, *rest: Any, **options: Any) -> Any:
            try:
                return add_statement(database, self._rewritten(statement), *rest, **options)
            except RefusedError as error:
                raise RefusedError(
                    error.message, database.lineno(error.location), error.code
                ) from None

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
        name, inputs = unquote(head.functor), term2list(network.args[1], deep=False)
        own = {str(term) for term in [*inputs, *network.args[2:3]]}
        if name in self.networks or {str(variable) for variable in head.variables()} != own:
            message = (
                f"`{name}` needs one `nn` clause, whose variables are its inputs and its class"
            )
            raise RefusedError(message, head.location)
        classes = term2list(network.args[3], deep=False) if network.arity == 4 else None
        self.networks[name] = {
            "axes": len(inputs),
            "classes": classes and list(map(_value, classes)),
        }
        tagged = []
        for value in classes or [None]:
            binding = {
                str(v): value if network.arity == 4 and v == network.args[2] else Var(str(v))
                for v in head.variables()
            }
            atom = head.with_probability().apply(binding)
            tag = Term("nn", Term(name), *inputs, *([] if value is None else [value]))
            tagged.append(atom.with_probability(tag))
        return tagged


def _text(term: Any) -> str:
    parts = str(term).split("'")
    return "'".join(
        part if place % 2 else part.replace(" ", "") for place, part in enumerate(parts)
    )


def _value(term: Any) -> Value:
    text = _text(term)
    return int(text) if text.removeprefix("-").isdecimal() else unquote(text)


def _weight(term: Any) -> str:
    try:
        weight = float(term)
    except (ProbLogError, ValueError, TypeError):
        weight = -1.0
    if not 0 <= weight <= 1:
        message = f"a probability is a number from 0 to 1, not `{term}`"
        raise RefusedError(message, getattr(term, "location", None), "bad-probability")
    return repr(weight)


def _node(node: Any, database: Any) -> dict[str, Any]:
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
        return described | {"kind": tag.functor, "tag": list(map(_value, tag.args))}
    try:
        return described | {"weight": _weight(tag)}
    except RefusedError as error:
        raise RefusedError(error.message, database.lineno(error.location), error.code) from None


def _run(job: dict[str, Any]) -> dict[str, Any]:
    reader, engine = Reader(job["allow_python"]), DefaultEngine(label_all=True)
    database = engine.prepare(PrologString(job["text"], source_root=job["folder"]))
    reply: dict[str, Any] = {"networks": reader.networks, "learnable": reader.learnable}
    if job["goal"] == "read":
        return reply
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
    return reply | {
        "nodes": [_node(node, database) for _, node, _ in formula],
        "arity": queries[0].arity if queries else 0,
        "queries": [
            {"atom": _text(atom), "args": list(map(_value, atom.args)), "node": node}
            for atom, node in formula.queries()
            if atom.is_ground()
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
        problem = str(error.base_message), error.location, type(error).__name__
    except (MemoryError, RecursionError):
        problem = "ProbLog ran out of memory while grounding", None, "too-large"
    except Exception as error:  # ProbLog fails in many ways on programs that it does not expect
        problem = f"ProbLog cannot run this program: {error!r}", None, "syntax"
    return dict(zip(("error", "location", "code"), problem, strict=True))


if __name__ == "__main__":
    if os.name == "posix":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, most))
    replies, sys.stdout = sys.stdout, sys.stderr
    json.dump(_reply(json.load(sys.stdin)), replies, default=str)
