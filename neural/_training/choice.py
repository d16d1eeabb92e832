"""The values of `--method`, and the learner that serves one for a task."""

from ... import Error
from .learners import Learner
from .task import Task

METHODS = ("exact", "proofs", "ws-nesyl", "gsm", "ngs", "deepproblog", "end-to-end", "pretrained")


def learner_for(task: Task, method: str, plr: float) -> Learner:
    own = task.make_learner(method, plr)
    if method == "proofs" and getattr(own, "method", None) != method:
        cause = "`--method proofs` needs a network that finds the links in a story"
        raise Error(f"{cause}; to sum over the proofs of these rules, use --inference proofs")
    if not isinstance(own, Learner | None):
        raise Error(f"expected a Learner from `make_learner`, got {type(own).__name__}")
    return own or Learner(task, method, plr)
