"""Everything of ruleengine that touches PyTorch."""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _find_spec("torch") is None:
    raise ModuleNotFoundError(
        "ruleengine.neural needs PyTorch; install the `neural` extra", name="torch"
    )

from .._calls.keyed import Keyed
from .._verify.shortcuts.readings import Assessment
from ._adapter import Adapter
from ._answers import Answers
from ._guide import Guide
from ._methods.back_search import BackSearch
from ._methods.decoder import Decoder
from ._methods.exact import Exact
from ._methods.gsm import GSM
from ._methods.ngs import NGS
from ._methods.ws_nesyl import WSNeSyL
from ._posterior import Posterior
from ._reasoner import Reasoner
from ._runs.evaluation import Evaluation
from ._runs.run import TrainedRun, load_run
from ._shortcut_check import ShortcutCheck
from ._training.contract import check_task
from ._training.learners import Learner, Reading
from ._training.methods import Method
from ._training.task import Example, Task

if _TYPE_CHECKING:
    from ._runs.classifier import RuleClassifier
else:

    def __getattr__(name: str) -> type:
        """scikit-learn takes a second to import, so that waits until the classifier is used."""
        if name != "RuleClassifier":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._runs.classifier import RuleClassifier

        return RuleClassifier


__all__ = [
    "GSM",
    "NGS",
    "Adapter",
    "Answers",
    "Assessment",
    "BackSearch",
    "Decoder",
    "Evaluation",
    "Exact",
    "Example",
    "Guide",
    "Keyed",
    "Learner",
    "Method",
    "Posterior",
    "Reading",
    "Reasoner",
    "RuleClassifier",
    "ShortcutCheck",
    "Task",
    "TrainedRun",
    "WSNeSyL",
    "check_task",
    "load_run",
]
