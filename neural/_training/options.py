"""The options of a run: how they are checked, set on its task, stored and read again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ... import Error
from .methods import METHODS, Method
from .task import Task

_SET_ON_THE_TASK = ("inference", "draws", "literal")
_LITERAL_EPOCHS = 100  # GSM's limit; validation ends a run sooner


@dataclass(frozen=True)
class Options:
    """Those of `ruleengine train`. Where one is None, the task decides.

    Attributes:
        task: The task's name, or the path of a table's rules.
        own: The options that only some tasks have, such as `encoder`.
        limits: Those that were stated, by their names in `Limits`.
    """

    task: str = ""
    method: str | None = None
    plr: float = 0.0
    seed: int = 0
    epochs: int | None = None
    patience: int = 8
    inference: str | None = None
    draws: int | None = None
    literal: bool = False
    own: Mapping[str, Any] = field(default_factory=dict)
    limits: Mapping[str, float] = field(default_factory=dict)
    device: str = "cpu"

    @classmethod
    def of_run(
        cls, saved: Mapping[str, Any], device: str, limits: Mapping[str, float]
    ) -> "Options":
        """Return a checkpoint's options. `limits` replace those that it was trained with."""
        settings = dict(saved["settings"])
        own = dict(settings.pop("options"))
        settings |= {name: own.pop(name) for name in _SET_ON_THE_TASK if name in own}
        return cls(**settings, own=own, limits={**saved["limits"], **limits}, device=device)

    def settings(self, task: Task) -> dict[str, Any]:
        """Return all that decides a run of the task, apart from its data, as the run stores it."""
        return {
            "task": self.task,
            "options": {**self.own, **stated(self, _SET_ON_THE_TASK), **task.recorded_options},
            "method": task.method,
            "plr": self.plr,
            "seed": self.seed,
            "epochs": self.epochs or (_LITERAL_EPOCHS if self.literal else task.epochs),
            "patience": self.patience,
        }

    def set_on(self, task: Task) -> None:
        for name, value in stated(self, ("method", *_SET_ON_THE_TASK)).items():
            setattr(task, name, value)
        task.limits = replace(task.limits, **self.limits)  # type: ignore[arg-type]

    def refuse_unused(self, task: Task) -> None:
        """Call this after `set_on`."""
        method = Method.named(task.method)
        if not 0 <= self.plr < 1:
            raise Error(f"expected --plr from 0 up to, but not including, 1, got {self.plr}")
        for option, trait in [("plr", "takes_plr"), ("literal", "searches_back")]:
            able = [name for name, each in METHODS.items() if getattr(each, trait)]
            if method.name not in able:
                refuse(self, [option], f"applies to --method {' and '.join(able)}")
        if not method.uses_rules:
            reason = f"does not apply to --method {method.name}, which uses no rules"
            refuse(self, ["inference", "draws"], reason)
        if not task.takes_inference:
            refuse(self, ["inference", "draws"], f"does not apply to the task {self.task}")
        if task.inference not in ("sample", "auto"):
            refuse(self, ["draws"], "applies to --inference sample and auto")


def stated(options: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name))}


def refuse(options: object, names: Iterable[str], reason: str) -> None:
    """Refuse any of these options, since it would have no effect."""
    for name in stated(options, names):
        raise Error(f"--{name.replace('_', '-')} {reason}")
