"""Reads `.pl` files: ProbLog grounds them, and its ground program is written as our rules."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from .._children import start_child
from .._diagnostics import ERROR_CODES, Diagnostic, Error, Overrun, RulesError, mistake
from .._limits import Limits
from .._source import Source, Span
from .._syntax.imports import open_source
from .._values import from_json, show, show_atom

_CODES = {
    "UnknownClause": "undefined-predicate",
    "NegativeCycle": "negative-cycle",
    "ConsultError": "missing-import",
    "NonGroundProbabilisticClause": "unbound-variable",
    "InstantiationError": "unbound-variable",
    "CallModeError": "wrong-type",
    "ArithmeticError": "wrong-type",
    "InconsistentEvidenceError": "impossible-evidence",
}


def is_problog(name: str | os.PathLike[str]) -> bool:
    return isinstance(name, str | os.PathLike) and Path(name).suffix.lower() == ".pl"


class ProbLogFile(NamedTuple):
    """ProbLog grounds the file anew for each question."""

    source: Source
    allow_python: bool = False

    def declarations(self) -> Source:
        networks = self.run("read", [], Limits())["networks"]
        lines = [
            _declaration(name, ["int"] * n["axes"], n["classes"]) for name, n in networks.items()
        ]
        source = Source(self.source.name, "\n".join(lines), self.source.path)
        source.is_generated = True
        return source

    def undefined_calls(self) -> list[Diagnostic]:
        """ProbLog itself notices these only when a query reaches them."""
        found = self.run("read", [], Limits())["undefined"]
        return [problem for each in found for problem in _located(self.source, each).diagnostics]

    def with_queries(self, atoms: Sequence[str], limits: Limits) -> Source:
        """Return rules whose queries are named by the text of these atoms, or of the file's."""
        reply = self.run("queries", atoms, limits)
        writer = _RuleText(reply, [query["atom"] for query in reply["queries"]])
        for query in reply["queries"]:
            writer.define(query["atom"], query["node"])
            writer.lines.append(f"query({show_atom(query['atom'], ())}).")
        return writer.source(self.source.name)

    def with_output(self, output: str | None, limits: Limits) -> Source:
        if not isinstance(output, str):
            example = 'output="addition(0, 1, Z)"'
            raise Error(f"{self.source.name}: expected the query as the output, such as {example}")
        reply = self.run("output", [output], limits)
        writer = _RuleText(reply, [])
        name, arity = writer.unique("answer"), reply["arity"]
        writer.lines += [f"output {name}/{arity}.", f"{show_atom(name, [0] * arity)} :- fail."]
        for query in reply["queries"]:
            if query["args"] is None:
                cause = f"`{output}` has an answer with a variable, {query['text']}"
                raise Error(f"{self.source.name}: {cause}; bind it, or write `_` in the output")
            head = show_atom(name, from_json(query["args"]))
            writer.lines.append(f"{head} :- {writer.literal(query['node'])}.")
        return writer.source(self.source.name)

    def run(self, goal: str, queries: Sequence[str], limits: Limits) -> dict[str, Any]:
        source, start = self.source, Span(self.source, 0, 0)
        if find_spec("problog") is None:
            raise Error(f"{source.name}: this needs ProbLog; install the `problog` extra")
        job = {
            "text": source.text + "\n",
            "folder": str(source.path.parent) if source.path else ".",
        }
        asked = {"goal": goal, "queries": queries, "allow_python": self.allow_python}
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        seconds = min(limits.seconds, 10**6)
        cause = f"ProbLog passed the limit of {limits.seconds:g} seconds"
        overrun = Overrun(start, "grounding", "seconds", cause, "bound the recursion")
        # With a timer of processor time, the child ends itself.
        out_of_time = -signal.SIGPROF if hasattr(signal, "setitimer") else None
        with start_child(
            [sys.executable, "-P", "-m", f"{__package__}.worker"], env=environment
        ) as child:
            try:
                sent = json.dumps(job | asked | {"seconds": seconds}).encode()
                text, _ = child.communicate(sent, None if out_of_time else seconds)
                reply: dict[str, Any] = json.loads(text)
            except subprocess.TimeoutExpired:
                raise overrun.error() from None
            except ValueError:
                if child.returncode == out_of_time:
                    raise overrun.error() from None
                message = "ProbLog stopped while grounding, most likely out of memory"
                raise mistake("too-large", start, message) from None
            finally:
                child.kill()
        if "error" in reply:
            raise _located(source, reply)
        return reply


def _located(source: Source, reply: dict[str, Any]) -> RulesError:
    location, offset = reply["location"], 0
    if isinstance(location, list) and len(location) == 3:
        file, line, column = location
        source = open_source(file) if file and os.path.isfile(file) else source
        offset = source.line_starts[min(line, len(source.lines)) - 1] + max(column - 1, 0)
    code = reply["code"] if reply["code"] in ERROR_CODES else _CODES.get(reply["code"], "syntax")
    offset = min(offset, len(source.text))
    return mistake(code, Span(source, offset, min(offset + 1, len(source.text))), reply["error"])


def _declaration(name: str, axes: list[str], classes: list[Any] | None) -> str:
    indices = f"({', '.join(axes)})" if axes else ""
    return f"neural {show(name)}{indices}" + (
        f" -> {{{', '.join(map(show, from_json(classes)))}}}." if classes else "."
    )


class _RuleText:
    """Each node of ProbLog's ground program becomes a predicate without arguments."""

    def __init__(self, reply: dict[str, Any], asked: list[str]) -> None:
        self.lines: list[str] = []
        self.taken = {"true", "fail", *reply["networks"], *asked}
        self.atoms: dict[int, str] = {}
        self.head_labels: dict[str, str] = {}
        nodes = dict(enumerate(reply["nodes"], 1))
        own = {query["node"]: query["atom"] for query in reply["queries"] if query["atom"] in asked}
        self._networks(
            reply["networks"], {n: node for n, node in nodes.items() if node["kind"] == "nn"}
        )
        self._learnable(
            reply["learnable"], {n: node for n, node in nodes.items() if node["kind"] == "t"}
        )
        groups: dict[object, list[str]] = {}
        for number, node in nodes.items():
            if number not in self.atoms:
                name = node["name"]
                is_hidden = not name or name.startswith(("choice(", "body_", "\\+", "ruleengine_"))
                self.atoms[number] = show(
                    own.get(number) or self.unique("#" if is_hidden else name)
                )
            if node["kind"] == "atom":
                groups.setdefault(node["group"] or number, []).append(
                    f"{node['weight']}::{self.atoms[number]}"
                )
        self.lines += [f"{'; '.join(heads)}." for heads in groups.values()]
        for number, node in nodes.items():
            if node["kind"] in ("conj", "disj"):
                joint = ", " if node["kind"] == "conj" else " ; "
                body = joint.join(map(self.literal, node["children"])) or "fail"
                self.lines.append(f"{self.atoms[number]} :- {body}.")
        for atom, node, value in reply["evidence"]:
            self.define(name := self.unique(f"observed {atom}"), node)
            self.lines.append(f"evidence({show(name)}, {str(value > 0).lower()}).")

    def source(self, name: str) -> Source:
        source = Source(f"{name} (ground)", "\n".join(self.lines))
        source.head_labels, source.is_generated = self.head_labels, True
        return source

    def unique(self, name: str) -> str:
        free = name if name not in self.taken and name != "#" else f"{name}#{len(self.taken)}"
        self.taken.add(free)
        return free

    def literal(self, node: int | None) -> str:
        if not node:
            return "fail" if node is None else "true"
        return self.atoms[node] if node > 0 else f"\\+ {self.atoms[-node]}"

    def define(self, name: str, node: int | None) -> None:
        if self.literal(node) != show(name):
            self.lines.append(f"{show(name)} :- {self.literal(node)}.")

    def _networks(self, networks: dict[str, Any], nodes: dict[int, Any]) -> None:
        indices: dict[str, list[list[int]]] = {}
        for number, node in nodes.items():
            name, *args = from_json(node["tag"])
            index = args[: networks[name]["axes"]]
            if not all(isinstance(place, int) and place >= 0 for place in index):
                cause = f"the network of `{name}` is called on {', '.join(map(show, index))}"
                example = 'as in output="addition(0, 1, Z)"'
                raise Error(f"{cause}; expected positions in its logits, from 0 up, {example}")
            indices.setdefault(name, []).append(index)
            self.atoms[number] = show_atom(name, args)
        for name, used in indices.items():
            axes = [f"0..{max(axis)}" for axis in zip(*used, strict=True)]
            self.lines.append(_declaration(name, axes, networks[name]["classes"]))
        for name, unused in networks.items():
            if name not in indices:
                self.lines.append(_declaration(name, ["int"] * unused["axes"], unused["classes"]))

    def _learnable(self, clauses: list[Any], nodes: dict[int, Any]) -> None:
        """Write each clause once, so that its instances share their weights."""
        instances: dict[int, dict[str, int]] = {}
        for node in nodes.values():
            own = instances.setdefault(node["tag"][0], {})
            own.setdefault(node["group"], len(own))
        names = {
            c: [show(self.unique(f"t({text})")) for _, text in clauses[c]]
            for c in sorted(instances)
        }
        for clause, heads in names.items():
            spelt = []
            for (weight, text), head in zip(clauses[clause], heads, strict=True):
                spelt.append(f"{weight}::{head}(_I)")
                self.head_labels[f"{head}(_I)"] = text
            self.lines.append(f"{'; '.join(spelt)} :- _I in 0..{len(instances[clause]) - 1}.")
        for number, node in nodes.items():
            clause, head = node["tag"]
            self.atoms[number] = f"{names[clause][head]}({instances[clause][node['group']]})"
