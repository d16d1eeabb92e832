"""Draws a program: its predicates' dependencies in DOT, and its composition tables in HTML."""

from html import escape

from .._core.program import KEY, Predicate, Program, Role, atoms_of, by_head
from .._diagnostics import Error
from .._lower.relations import Compositions, tables

_WRITTEN = (Role.PLAIN, Role.STATED)
_STYLE = """
body { font: 14px system-ui, sans-serif; margin: 2em; color: #1c1c1c; background: #fff }
table { border-collapse: collapse }
th, td { border: 1px solid #c8c8c8; padding: .3em .6em; text-align: center }
th { background: #eef1f5 }
.gap { background: #f4f4f4; color: #707070 }
.conflict { background: #ffd9d6; color: #8a1208; font-weight: 600 }
"""


def dependency_graph(program: Program) -> str:
    """An arrow leads from each premise to its conclusion, dashed under negation or aggregation.

    A dotted one leads from a table to another whose keys it refers to.
    """
    claims = [claim for claim in program.claims if claim.derived is None]
    defined = by_head([*program.rules, *(rule for claim in claims for rule in claim.rules)])
    names = {item.broken: "evidence" for item in program.evidence}
    edges: dict[tuple[str, str, bool], None] = {}
    nodes = dict.fromkeys(names.values(), "shape=octagon")
    for claim in claims:
        names[claim.violated] = claim.text
        nodes[claim.text] = "shape=note"
    for head in defined:
        if head.role not in _WRITTEN and head not in names:
            continue
        pending = [(rule, False) for rule in defined[head] if not rule.silent]
        for rule, under_negation in pending:
            nodes.setdefault(user := names.get(head, str(head)), "")
            for atom, nested in atoms_of(rule.body):
                nested |= under_negation
                if atom.predicate.role is Role.BODY:
                    pending += [(inner, nested) for inner in defined[atom.predicate]]
                elif atom.predicate.role is Role.PLAIN:
                    nodes.setdefault(str(atom.predicate), "")
                    edges[str(atom.predicate), user, nested] = None
                elif atom.predicate.role is Role.BUILT_IN and atom.predicate.name == KEY:
                    listed = program.inputs[str(atom.args[0])]
                    edges[f"{listed.name}/{listed.arity}", user, nested] = None
    for name in program.relations:
        if (whole := str(Predicate(name, 3))) in nodes:
            nodes[whole] = "shape=folder"
    inputs = [Predicate(name, declared.arity) for name, declared in program.inputs.items()]
    for predicate in [*inputs, *program.facts.values()]:
        nodes[str(predicate)] = 'shape=box, style=filled, fillcolor="#dbe9fb"'
    for predicate in (p for p in program.stored if p.name in program.tables):
        nodes[str(predicate)] = "shape=cylinder"
    for predicate, derived in program.derived.items():
        signature = " ".join(derived.span.text.split())
        nodes[str(predicate)] = f"style=bold, tooltip={_quoted(signature)}"
    for output in program.outputs:
        nodes[str(output.predicate)] = 'peripheries=2, style=filled, fillcolor="#dff3dc"'
    lines = ["digraph rules {", "  rankdir=LR;", '  node [fontname="Helvetica"];']
    lines += [
        f"  {_quoted(node)}{f' [{style}]' if style else ''};" for node, style in nodes.items()
    ]
    for used, user, nested in edges:
        style = ' [style=dashed, color="#b3261e"]' if nested else ""
        lines.append(f"  {_quoted(used)} -> {_quoted(user)}{style};")
    for name in program.relations:
        for member in (f"{member}/2" for member in program.types[name]):
            if f"{name}/3" in nodes and member in nodes:
                style = '[style=dotted, color="#909090", dir=none]'
                lines.append(f"  {_quoted(member)} -> {_quoted(f'{name}/3')} {style};")
    labels = {name: _quoted(f"{name}/{len(own)}") for name, own in program.headings.items()}
    for name, headings in program.headings.items():
        for heading in (each for each in headings if each.references):
            style = f'[style=dotted, color="#909090", label={_quoted(heading.header)}]'
            lines.append(f"  {labels[name]} -> {labels[heading.references]} {style};")
    return "\n".join([*lines, "}", ""])


def _quoted(text: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    plain = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + plain.replace("\n", "\\n") + '"'


def composition_page(program: Program) -> str:
    found, name = tables(program), program.parsed.main.name
    if not found:
        example = "c(X, Z) :- a(X, Y), b(Y, Z)."
        raise Error(f"{name} has no `relations` type with rules such as `{example}`")
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n'
        f'<meta charset="utf-8">\n<title>{escape(name)}</title>\n'
        f"<style>{_STYLE}</style>\n<h1>{escape(name)}</h1>\n{''.join(map(_table, found))}</html>\n"
    )


def _table(table: Compositions) -> str:
    gaps = len(table.members) ** 2 - len(table.cells)
    conflicts = sum(bool(table.conflicts(*pair)) for pair in table.cells)
    header = "".join(f'<th scope="col">{escape(member)}</th>' for member in table.members)
    rows = "".join(
        f'<tr><th scope="row">{escape(first)}</th>'
        f"{''.join(_cell(table, first, second) for second in table.members)}</tr>\n"
        for first in table.members
    )
    return (
        f"<h2>{escape(table.name)}</h2>\n"
        f"<p>A cell holds what follows from row(X, Y) and column(Y, Z). "
        f'<span class="gap">Gaps (-): {gaps}.</span> '
        f'<span class="conflict">Conflicts (!): {conflicts}.</span></p>\n'
        f"<table>\n<tr><th></th>{header}</tr>\n{rows}</table>\n"
    )


def _cell(table: Compositions, first: str, second: str) -> str:
    if (first, second) not in table.cells:
        return '<td class="gap" title="no rule">-</td>'
    places = escape(", ".join(span.place for span in table.cells[first, second]))
    results = "<br>".join(map(escape, table.results(first, second)))
    if table.conflicts(first, second):
        return f'<td class="conflict" title="{places}">! {results}</td>'
    return f'<td title="{places}">{results}</td>'
