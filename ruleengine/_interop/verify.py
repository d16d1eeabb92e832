"""Asks ProbLog the same question, and compares."""

import math
from collections.abc import Sequence

from .._diagnostics import Error
from .._knowledge import KnowledgeBase
from .._limits import Limits
from .._problog.reader import ProbLogFile
from .._queries.results import Result
from .._source import Source
from .writers import exported, problog_text

_AGREEMENT = 1e-6


def verify(
    kb: KnowledgeBase, atoms: Sequence[str], results: Sequence[Result], limits: Limits
) -> None:
    """ProbLog runs a `.pl` file itself, and our rules as they are exported."""
    file, spellings = kb._problog, dict[str, str]()
    if file is None:
        text, spellings = problog_text(exported(kb, atoms, {}, limits))
        file, atoms = ProbLogFile(Source(f"{kb._program.parsed.main.name} (exported)", text)), []
    reply = file.run("verify", atoms, limits)
    for result in results:
        ours = math.exp(result.log_probability)
        theirs = reply["probabilities"].get(spellings.get(result.atom, result.atom), 0.0)
        if abs(ours - theirs) > _AGREEMENT:
            values = f"it gives {theirs:.8g}, not {ours:.8g}"
            raise Error(f"ProbLog disagrees on {result.atom}: {values}")
