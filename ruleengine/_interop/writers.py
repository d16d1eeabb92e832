"""Writes a ground program for other engines: as ProbLog, as weighted CNF, and as an SDD."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from fractions import Fraction
from itertools import accumulate, combinations, pairwise

from .._circuit.circuit import FIRST_LEAF, ONE, ZERO
from .._circuit.exact import compile_exact, sdd_text
from .._core.program import Role
from .._core.sizes import Sizes, shapes_at
from .._diagnostics import Error
from .._ground.grounder import ground
from .._ground.program import TRUE, GroundProgram
from .._ground.question import Question
from .._knowledge import KnowledgeBase
from .._limits import Limits
from .._values import Missing, Term, Value, sort_key


def exported(
    kb: KnowledgeBase, atoms: Sequence[str], sizes: Sizes, limits: Limits
) -> GroundProgram:
    """Ground the atoms, or else the file's queries and its output, whose answers count as asked."""
    goals = kb._goals(atoms, limits)
    program = goals.program
    for name in program.facts:
        raise Error(f"`{name}` differs by sample; for this, state its facts instead")
    shapes, goals = (
        shapes_at(program, sizes),
        replace(goals, output=None if atoms else program.output),
    )
    if not goals.predicates:
        raise Error(f"{program.parsed.main.name} has no `query` or `output`; add one")
    found = ground(Question(goals, tuple(shapes.items())), limits)
    tables = [found.tables.get(output.predicate, {}) for output in goals.outputs]
    atoms_found = (table[row] for table in tables for row in sorted(table, key=sort_key))
    answers = {found.label(atom): atom for atom in atoms_found}
    return replace(found, asked={**found.asked, **answers})


def _distributions(grounded: GroundProgram) -> list[list[Fraction]]:
    """Each variable's probabilities. An input's classes are equally likely."""
    inputs = [[Fraction(1, width)] * width for width in grounded.widths[: grounded.input_count]]
    return inputs + [
        [p / sum(choice.probabilities) for p in choice.probabilities] for choice in grounded.choices
    ]


def _term(value: Value) -> str:
    """Spell a value in ProbLog. A name that needs an escape there has it replaced by its code."""
    if isinstance(value, tuple):
        return f"[{','.join(map(_term, value))}]"
    if isinstance(value, Term):
        return f"{_term(value.name)}({','.join(map(_term, value.arguments))})"
    if isinstance(value, date):
        return f"'<date>'({_term(value.isoformat())})"
    if isinstance(value, Missing):
        return f"'<missing>'({_term(value.place)},{_term(value.column)})"
    if not isinstance(value, str):
        return str(value)
    if re.fullmatch("[a-z][A-Za-z0-9_]*", value) and value not in _OPERATORS:
        return value
    return "'" + re.sub(r"['\\\x00-\x1f<]", lambda found: f"<{ord(found[0]):x}>", value) + "'"


_OPERATORS = {"is", "not", "mod", "rem", "div", "rdiv", "xor", "as"}
# ProbLog lets no program define these.
_RESERVED = re.findall(
    r"\w+",
    """true fail false call findall all all_or_none length sort between succ plus var atom atomic
    number integer float ground compound nonvar is_list callable functor arg compare subsumes_term
    subsumes_chk write writenl writeln nl error once consult use_module module unknown clause query
    evidence t nn dbg_printdb debugprint print_state reset_state set_state check_state condition
    probabilityX simple rational primitive dbreference atom_number numbervars varnumbers
    sample_uniform1 subquery subquery_in_scope call_in_scope create_scope find_scope call_nc
    try_call cmd_args nocache seq possible forall trace notrace""",
)


def problog_text(grounded: GroundProgram) -> tuple[str, dict[str, str]]:
    """Return the program, and ProbLog's spelling of each atom asked about."""
    taken = {predicate.name for predicate in grounded.tables}
    hidden = min({"aux" + "_" * n for n in range(len(taken) + 1)} - taken)

    def name(atom: int) -> str:
        predicate, row = grounded.predicates[atom], grounded.rows[atom]
        if predicate.role is not Role.PLAIN:
            return f"{hidden}({atom})"
        if predicate.name in [*_RESERVED, *_OPERATORS] or not predicate.name[:1].isalpha():
            return f"{hidden}({','.join(map(_term, (predicate.name, len(row), *row)))})"
        return _term(predicate.name) + (f"({','.join(map(_term, row))})" if row else "")

    def spelt(literal: int) -> str:
        return name(literal) if literal >= 0 else f"\\+{name(~literal)}"

    lines, heads, chances = [], dict[int, list[str]](), _distributions(grounded)
    for atom, (variable, value) in grounded.leaves.items():
        heads.setdefault(variable, []).append(f"{float(chances[variable][value])!r}::{spelt(atom)}")
    lines += [f"{'; '.join(options)}." for options in heads.values()]
    for atom in (
        a for group in grounded.needed([*grounded.asked.values(), grounded.evidence]) for a in group
    ):
        bodies = [()] if atom in grounded.certain else grounded.bodies[atom]
        lines += [
            spelt(atom) + f" :- {', '.join(map(spelt, body))}" * bool(body) + "." for body in bodies
        ]
    if grounded.evidence not in grounded.certain:
        lines.append(f"evidence({spelt(grounded.evidence)}).")
    spellings = {}
    for label, literal in grounded.asked.items():
        spellings[label] = spelt(literal) if literal > 0 else _underivable(label, hidden)
        lines += [f"{spellings[label]} :- fail."] * (literal <= 0) + [f"query({spellings[label]})."]
    return "".join(f"{line}\n" for line in lines), spellings


def _underivable(label: str, hidden: str) -> str:
    is_plain = re.fullmatch(r"[a-z]\w*(\(-?[\w/]+(,-?[\w/]+)*\))?", label, re.ASCII)
    is_free = set(re.findall(r"\w+", label)).isdisjoint([*_RESERVED, *_OPERATORS])
    return label if is_plain and is_free else f"{hidden}({_term(label)})"


def _class_labels(grounded: GroundProgram) -> dict[tuple[int, int], str]:
    labels = {}
    for atom, (variable, value) in grounded.leaves.items():
        if variable < grounded.input_count:
            labels[variable, value] = grounded.label(atom)
        else:
            disjunction = grounded.choices[variable - grounded.input_count].disjunction
            labels[variable, value] = f"{disjunction.labels[value]} at line {disjunction.span.line}"
    return {key: ascii(label)[1:-1] for key, label in labels.items()}


def dimacs_text(grounded: GroundProgram, limits: Limits) -> str:
    """Define a variable for each slot of the circuit, so that cycles are already resolved."""
    circuit = compile_exact(grounded, [grounded.evidence, *grounded.asked.values()], limits)
    starts = circuit.column_starts.tolist()
    slot_base = starts[-1] + 1
    edge_base = slot_base + circuit.first_node + circuit.node_count
    clauses = [[-(slot_base + ZERO)], [slot_base + ONE], [slot_base + int(circuit.roots[0])]]

    def either(whole: int, parts: Sequence[int]) -> None:
        clauses.extend([[-whole, *parts], *([whole, -part] for part in parts)])

    for low, high in pairwise(starts):
        classes = range(low + 1, high + 1)
        clauses += [list(classes), *([-one, -other] for one, other in combinations(classes, 2))]
    for leaf, (low, high) in enumerate(pairwise(circuit.leaf_starts)):
        either(slot_base + FIRST_LEAF + leaf, (circuit.leaf_columns[low:high] + 1).tolist())
    for edge, pair in enumerate(zip(circuit.left.tolist(), circuit.right.tolist(), strict=True)):
        either(-(edge_base + edge), [-(slot_base + slot) for slot in pair])
    for node, (low, high) in enumerate(pairwise(circuit.edge_starts.tolist())):
        either(slot_base + circuit.first_node + node, range(edge_base + low, edge_base + high))
    lines = ["c t wmc", f"p cnf {edge_base + len(circuit.left) - 1} {len(clauses)}"]
    lines += [
        f"c query {slot_base + root} {ascii(atom)[1:-1]}"
        for atom, root in zip(grounded.asked, circuit.roots[1:], strict=True)
    ]
    lines += [
        f"c class {starts[v] + k + 1} {label}" for (v, k), label in _class_labels(grounded).items()
    ]
    for number, chance in enumerate((p for own in _distributions(grounded) for p in own), 1):
        lines += [f"c p weight {number} {float(chance)!r} 0", f"c p weight {-number} 1 0"]
    return "".join(
        f"{line}\n" for line in [*lines, *(" ".join(map(str, [*c, 0])) for c in clauses)]
    )


def sdd_files(grounded: GroundProgram, limits: Limits) -> tuple[str, str]:
    """Return the SDD of the one atom together with the evidence, and its vtree."""
    if len(grounded.asked) > 1:
        first = next(iter(grounded.asked))
        raise Error(f"an SDD file has one root; give one atom, such as '{first}'")
    joined, [root] = grounded.with_evidence([next(iter(grounded.asked.values()), TRUE)])
    order, vtree, sdd = sdd_text(joined, root, limits)
    labels, chances = _class_labels(grounded), _distributions(grounded)
    bits = accumulate((max(1, (grounded.widths[v] - 1).bit_length()) for v in order), initial=1)
    lines = [
        "c Each choice is a binary number, highest bit first. Spare codes mean its last class."
    ]
    for variable, (low, high) in zip(order, pairwise(bits), strict=True):
        lines.append(f"c choice over the variables {' '.join(map(str, range(low, high)))}")
        for value, chance in enumerate(chances[variable]):
            lines.append(
                f"c   code {value} weight {float(chance)!r} {labels.get((variable, value), 'none')}"
            )
    return "".join(f"{line}\n" for line in lines) + sdd, vtree
