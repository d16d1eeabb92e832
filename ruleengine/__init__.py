"""A symbolic rule engine with exact, differentiable inference; `ruleengine.neural` adds PyTorch."""

from ._diagnostics import Diagnostic, Error, RulesError
from ._engine.knowledge import KnowledgeBase, load, loads
from ._engine.knowledge import from_state as _from_state
from ._limits import Limits
from ._lint.checker import check
from ._migrations import alias_pickled_names as _alias_pickled_names
from ._proof_tree import Proof
from ._values import Term

_alias_pickled_names(_from_state)

__all__ = [
    "Diagnostic",
    "Error",
    "KnowledgeBase",
    "Limits",
    "Proof",
    "RulesError",
    "Term",
    "check",
    "load",
    "loads",
]
