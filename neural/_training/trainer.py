"""The training loop: curriculum, validation, early stopping and resuming."""

import copy
import math
import random
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ... import Error
from . import checkpoint, ranks
from .fingerprint import fingerprint
from .learners import learner_for, on_device
from .methods import Method
from .options import Options
from .records import records_of
from .task import Example, Task

_WARM_UP = 0.15
# `--literal` does not know its last epoch, so it keeps to this share of the peak learning rate.
_STEADY_SHARE = 1 / 3
_MAX_GRADIENT_NORM = 5.0
# The baseline that is told the symbols sees those of so many examples, so often in an epoch.
_TOLD_EXAMPLES, _TOLD_REPEATS = 50, 20
_MAY_CHANGE = ("epochs", "patience")  # when a run resumes


@dataclass
class Progress:
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, Any] = field(default_factory=dict)
    steps: int = 0
    seconds: float = 0.0


class Trainer:
    """One run of a task. The options must have been set on the task."""

    def __init__(self, task: Task, options: Options, data: Path | None) -> None:
        self.task, self.options, self.data = task, options, data
        self.settings, self.method = options.settings(task), Method.named(task.method)
        with fixed_seeds():
            self.train, self.validation, self.test = splits = task.split_examples(data)
            self.fingerprint = fingerprint(splits)
        if self.method.is_told_symbols:
            self.train = list(self.train[:_TOLD_EXAMPLES]) * _TOLD_REPEATS
        self.learns_through_rules = self.method.uses_rules and not self.method.is_told_symbols
        torch.manual_seed(options.seed)
        self.learner = learner_for(task, options.plr, self.train)
        task.prepare_network(self.learner.network, [self.train, self.validation, self.test])
        if options.device != "cpu":
            self.learner.to(options.device)
        self.learner.before_training(self.train)
        self._make_optimiser()
        self.progress = Progress()

    def _make_optimiser(self) -> None:
        self._rates = _by_learning_rate(self.learner, self.task)
        groups = [{"params": parameters} for parameters in self._rates.values()]
        self.optimiser = torch.optim.AdamW(groups, fused=True)

    def resume(self, saved: Mapping[str, Any], out: Path) -> None:
        """What a run did not record is None, and is not compared."""
        for name in (name for name in self.settings if name not in _MAY_CHANGE):
            require_same_setting(out, name, saved["settings"][name], self.settings[name])
        then = {**saved["task"], "examples or labels": saved["fingerprint"]}
        now = {**self.task.stored, "examples or labels": self.fingerprint}
        for name in then | now:
            if name not in then or then[name] not in (None, now.get(name)):
                advice = "resume with the same, or start a new run"
                raise Error(f"{out} was trained with other {name}; {advice}")
        self.progress = Progress(**saved["progress"])
        self.settings["epochs"] = self.options.epochs or saved["settings"]["epochs"]
        if self.settings["epochs"] < (done := len(self.progress.history)):
            raise Error(f"{out} has finished {done} epochs; give --epochs of that many or more")
        checkpoint.restore(self.learner, saved["weights"], out)
        self._make_optimiser()  # the weights decide whether the learner has a reasoning decoder
        self.optimiser.load_state_dict(saved["optimiser"])

    def epochs(self, draws_bars: bool = False) -> Iterator[dict[str, float]]:
        """Train, and yield each epoch's entry of the history. The best weights are then loaded."""
        progress, epochs = self.progress, self.settings["epochs"]
        model = ranks.parallel(self.learner)
        # A run that resumes may have had another warm-up.
        first_steps = progress.steps or sum(map(len, self.passes(1)))
        total_steps = first_steps + (epochs - (len(progress.history) or 1)) * len(self.passes(2)[0])
        for epoch in range(len(progress.history) + 1, epochs + 1):
            if epoch - 1 - progress.best_epoch >= self.options.patience:
                break
            started = time.perf_counter()
            with _without_subnormals():
                loss, left_out = self._train_epoch(model, epoch, total_steps, draws_bars)
            ranks.agree_on_buffers(self.learner)
            accuracy, chance = self._validate()
            # The probability of the answers is a steadier guide than accuracy on a small split.
            if all(chance > entry["validation_probability"] for entry in progress.history):
                progress.best_epoch = epoch
                progress.best_weights = copy.deepcopy(self.learner.state_dict())
            entry = {"epoch": epoch, "loss": loss, "left_out": left_out}
            entry |= {"validation_accuracy": accuracy, "validation_probability": chance}
            progress.history.append(entry)
            progress.seconds += time.perf_counter() - started
            yield entry
        self.learner.load_state_dict(progress.best_weights)

    def passes(self, epoch: int) -> list[list[Sequence[Example]]]:
        """Return the batches of each warm-up pass, and last those of the epoch itself.

        Shuffle by seed and epoch alone, so that a resumed run repeats an unbroken one.
        """
        generator = torch.Generator().manual_seed(self.options.seed * 100_003 + epoch)
        warms_up = epoch == 1 and self.learns_through_rules
        warm_ups = list(self.learner.warm_up_passes(self.train)) if warms_up else []
        if not all(len(each) == 2 and isinstance(each[1], Integral) for each in warm_ups):
            raise Error("expected `warm_up_passes` to return a list of (examples, batch size)")
        passes = []
        for examples, size in [*warm_ups, (self.train, self.task.batch_size)]:
            order = torch.randperm(len(examples), generator=generator).tolist()
            shuffled = [examples[place] for place in order]
            passes.append(list(self.task.batch_examples(shuffled, size)))
        return passes

    def _train_epoch(
        self, model: torch.nn.Module, epoch: int, total_steps: int, draws_bars: bool
    ) -> tuple[float, int]:
        torch.manual_seed((self.options.seed * 100_003 + epoch) * ranks.count() + ranks.rank())
        model.train()
        total, counted, seen = 0.0, 0, 0
        passes = self.passes(epoch)
        batches = [batch for each in passes for batch in each]
        warm_up_steps = len(batches) - len(passes[-1])
        label = f"epoch {epoch}/{self.settings['epochs']}"
        # With `disable=None`, a bar is drawn only on a terminal.
        bar = tqdm(batches, label, leave=False, disable=None if draws_bars else True)
        for batch in bar:
            self.learner.warming_up = self.progress.steps < warm_up_steps
            self.progress.steps += 1
            done = self.progress.steps / (total_steps + 1)
            share = _STEADY_SHARE if self.options.literal else _one_cycle(done)
            for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
                group["lr"] = rate * share
            self.optimiser.zero_grad()
            loss, count = ranks.backward(model, on_device(batch, self.learner))
            torch.nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
            self.optimiser.step()
            total, counted, seen = total + loss, counted + count, seen + len(batch)
            bar.set_postfix_str(f"loss {total / max(counted, 1):.3f}", refresh=False)
        return total / max(counted, 1), seen - counted

    def _validate(self) -> tuple[float, float]:
        """Return the accuracy, and the mean probability of the right answers."""
        own = records_of(self.learner, ranks.share(self.validation))
        sums = sum(each.is_right for each in own), sum(each.chance for each in own)
        right, chance = map(sum, zip(*ranks.gathered(sums), strict=True))
        return right / len(self.validation), chance / len(self.validation)

    def state(self) -> dict[str, Any]:
        """Return its part of a checkpoint."""
        return {
            "settings": self.settings,
            "limits": dict(self.options.limits),
            "task": dict(self.task.stored),
            "fingerprint": self.fingerprint,
            "progress": vars(self.progress),
            "weights": self.learner.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }


def require_same_setting(run: Path, name: str, was: object, now: object) -> None:
    if isinstance(was, Mapping) and isinstance(now, Mapping):
        for own in {**was, **now}:
            require_same_setting(run, own, was.get(own, "unset"), now.get(own, "unset"))
    elif was != now:
        raise Error(f"{run} was trained with {name} {was}, not {now}; resume with the same")


@contextmanager
def fixed_seeds() -> Iterator[None]:
    """Examples that a task draws at random are then the same in every run and process."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """The gradients of a sure network get so small that a CPU takes several times as long."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def _by_learning_rate(learner: torch.nn.Module, task: Task) -> dict[float, list[torch.Tensor]]:
    rates = task.learning_rates(learner)
    if rates and not (
        isinstance(rates, Mapping) and all(isinstance(part, torch.nn.Module) for part in rates)
    ):
        raise Error("expected `learning_rates` to return a dict from modules to rates")
    own = {parameter: rates[module] for module in rates for parameter in module.parameters()}
    groups: dict[float, list[torch.Tensor]] = {}
    for parameter in learner.parameters():
        groups.setdefault(own.get(parameter, task.learning_rate), []).append(parameter)
    return groups


def _one_cycle(done: float) -> float:
    """The share of the peak learning rate: a linear rise, then a cosine fall."""
    if done < _WARM_UP:
        return 0.1 + 0.9 * done / _WARM_UP
    return 0.5 + 0.5 * math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))
