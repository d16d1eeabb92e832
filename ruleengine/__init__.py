"""A symbolic rule engine with exact, differentiable inference; `ruleengine.neural` adds PyTorch."""

from pathlib import Path as _Path

from ._declared import DeclaredInput, DeclaredOutput
from ._diagnostics import Diagnostic, Error, RulesError
from ._knowledge import KnowledgeBase, load, loads
from ._knowledge import from_state as _from_state
from ._limits import Limits
from ._lint.checker import check, coverage
from ._proof_tree import Proof
from ._queries.rows import _unpickled_row
from ._storage.pickles import alias_pickled_names as _alias_pickled_names
from ._values import Term
from ._verify.differences import Change, Difference, diff
from ._verify.shortcuts.api import shortcuts
from ._verify.shortcuts.results import Shortcut, Shortcuts

# In a clone's root this folder hides the installed package, and its other parts stand beside it.
_clone = _Path(__file__).parents[1]
if (_clone / "grammars" / "rules.lark").is_file():
    __path__.append(str(_clone))

_alias_pickled_names(_from_state, _unpickled_row)

__all__ = [
    "Change",
    "DeclaredInput",
    "DeclaredOutput",
    "Diagnostic",
    "Difference",
    "Error",
    "KnowledgeBase",
    "Limits",
    "Proof",
    "RulesError",
    "Shortcut",
    "Shortcuts",
    "Term",
    "check",
    "coverage",
    "diff",
    "load",
    "loads",
    "shortcuts",
]
