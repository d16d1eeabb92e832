"""A proof as users see it: a tree that prints, and renders in a notebook."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field

from ._diagnostics import printable

_MAX_INDENT = 24


@dataclass(frozen=True, eq=False, repr=False)
class Proof:
    """A conclusion and what it rests on. It prints as a tree and renders in a notebook.

    From `why_not`, a line is a condition that fails, or a fact or a proof that gave it its values.

    Attributes:
        atom: The conclusion, such as `sum(12)`.
        probability: Of a leaf, its own. Of a conclusion, that of all the choices under it.
            None for a negation, and for a condition that fails.
        location: `file:line` of the rule, or None for an input.
        children: The premises.
    """

    __module__ = "ruleengine"

    atom: str
    probability: float | None
    location: str | None = None
    children: list["Proof"] = field(default_factory=list)
    _note: str = ""

    def _rows(self) -> Iterator[tuple[str, "Proof", str]]:
        """Yield each line's branches, proof and remarks. A repeated premise is shown once."""
        seen: set[int] = set()
        pending = [("", "", self)]
        while pending:
            branch, indent, proof = pending.pop()
            repeated = id(proof) in seen and bool(proof.children)
            seen.add(id(proof))
            chance = None if proof.probability is None else f"p={proof.probability:.4g}"
            remarks = [chance, proof.location, proof._note]
            yield branch, proof, "  ".join(filter(None, [*remarks, "(as above)" * repeated]))
            indent = indent[-3 * _MAX_INDENT :]
            for position, child in enumerate([] if repeated else reversed(proof.children)):
                stem, below = ("├─ ", "│  ") if position else ("└─ ", "   ")
                pending.append((indent + stem, indent + below, child))

    def __repr__(self) -> str:
        lines = (f"{branch}{proof.atom}  {remarks}" for branch, proof, remarks in self._rows())
        return printable("\n".join(line.rstrip() for line in lines))

    def _repr_html_(self) -> str:
        lines = (
            f"{branch}<b>{html.escape(proof.atom)}</b>  "
            f'<span style="opacity:.65">{html.escape(remarks)}</span>'
            for branch, proof, remarks in self._rows()
        )
        return '<pre style="line-height:1.25">' + "\n".join(lines) + "</pre>"
