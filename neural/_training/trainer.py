"""The training loop: curriculum, validation, early stopping, checkpoints and metrics."""

import copy
import json
import math
import random
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ... import Error
from ..._plugin.files import write_text
from . import checkpoint, ranks
from .choice import learner_for
from .devices import moved
from .direct import DirectLearner
from .evaluation import Scores, evaluate
from .fingerprint import fingerprint
from .learners import Learner
from .symbols import LABELLED_EXAMPLES
from .task import Example, Task

_WARM_UP = 0.15
_MAX_GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class Settings:
    """All that decides a run, apart from its data."""

    task: str
    options: dict[str, Any]
    method: str
    plr: float
    seed: int
    epochs: int
    patience: int


@dataclass
class Progress:
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best_weights: dict[str, Any] = field(default_factory=dict)
    steps: int = 0
    seconds: float = 0.0


class Run:
    """`kept` is what else the checkpoint holds."""

    def __init__(
        self,
        task: Task,
        settings: Settings,
        data: Path | None,
        out: Path,
        device: str,
        kept: Mapping[str, Any],
    ) -> None:
        self.task, self.settings, self.data, self.out = task, settings, data, out
        self.device, self.kept = device, kept
        with _fixed_seeds():
            self.train, self.validation, self.test = splits = task.split_examples(data)
            self.fingerprint = fingerprint(splits)
        if settings.method == "pretrained":
            self.train = list(self.train[:LABELLED_EXAMPLES]) * 20
        self._uses_rules = settings.method not in ("pretrained", "end-to-end")
        torch.manual_seed(settings.seed)
        self.learner: Learner | DirectLearner = (
            DirectLearner(task, self.train)
            if settings.method == "end-to-end"
            else learner_for(task, settings.method, settings.plr)
        )
        task.prepare_network(self.learner.network, [self.train, self.validation, self.test])
        if device != "cpu":
            self.learner.to(device)
        if isinstance(self.learner, Learner):
            self.learner.before_training(self.train)
        self._make_optimiser()
        self.progress = Progress()

    def _make_optimiser(self) -> None:
        self._rates = _by_learning_rate(self.learner, self.task)
        groups = [{"params": parameters} for parameters in self._rates.values()]
        self.optimiser = torch.optim.AdamW(groups, fused=True)

    def resume(self, saved: Mapping[str, Any]) -> None:
        for name, value in asdict(self.settings).items():
            require_same_setting(self.out, name, saved["settings"].get(name), value)
        advice = "resume with the same, or start a new run"
        if saved["task"] != dict(self.task.stored):
            raise Error(f"{self.out} was trained with other files or inputs; {advice}")
        if saved["fingerprint"] not in (None, self.fingerprint):
            raise Error(f"{self.out} was trained with other examples or labels; {advice}")
        checkpoint.restore(self.learner, saved["weights"], self.out)
        self._make_optimiser()  # the weights decide whether the learner has a reasoning decoder
        self.optimiser.load_state_dict(saved["optimiser"])
        self.progress = Progress(**saved["progress"])

    def fit(self) -> None:
        settings, progress = self.settings, self.progress
        model = ranks.parallel(self.learner)
        total_steps = len(self._batches(1)) + (settings.epochs - 1) * len(self._batches(2))
        for epoch in range(len(progress.history) + 1, settings.epochs + 1):
            if epoch - 1 - progress.best_epoch >= settings.patience:
                say(f"stopping early: no better on validation for {settings.patience} epochs")
                break
            started = time.perf_counter()
            loss, left_out = self._train_epoch(model, epoch, total_steps)
            ranks.agree_on_buffers(self.learner)
            scores = self.scores(self.validation)
            entry = {"validation_accuracy": scores.accuracy}
            entry["validation_probability"] = scores.mean_chance
            progress.history.append({"epoch": epoch, "loss": loss, "left_out": left_out, **entry})
            # The probability of the answers is a steadier guide than accuracy on a small split.
            if all(scores.mean_chance > e["validation_probability"] for e in progress.history[:-1]):
                progress.best_epoch = epoch
                progress.best_weights = copy.deepcopy(self.learner.state_dict())
            progress.seconds += time.perf_counter() - started
            report = f"epoch {epoch}: loss {loss:.4f}, validation accuracy {scores.accuracy:.1%}"
            if left_out:
                report += f"; {left_out:,} examples left out, with no world found for their label"
            say(report)
            self._save()
        self.learner.load_state_dict(progress.best_weights)

    def _batches(self, epoch: int) -> list[Sequence[Example]]:
        """Shuffle by seed and epoch alone, so that a resumed run repeats an unbroken one."""
        generator = torch.Generator().manual_seed(self.settings.seed * 100_003 + epoch)
        passes = []
        if epoch == 1 and isinstance(self.learner, Learner) and self._uses_rules:
            passes = self.learner.warm_up_passes(self.train)
        batches: list[Sequence[Example]] = []
        for examples, size in [*passes, (self.train, self.task.batch_size)]:
            order = torch.randperm(len(examples), generator=generator).tolist()
            batches += self.task.batch_examples([examples[place] for place in order], size)
        return batches

    def _train_epoch(
        self, model: torch.nn.Module, epoch: int, total_steps: int
    ) -> tuple[float, int]:
        torch.manual_seed((self.settings.seed * 100_003 + epoch) * ranks.count() + ranks.rank())
        model.train()
        total, counted, seen = 0.0, 0, 0
        batches = self._batches(epoch)
        warm_up_steps = len(batches) - math.ceil(len(self.train) / self.task.batch_size)
        label = f"epoch {epoch}/{self.settings.epochs}"
        pause = 0.2 if sys.stderr.isatty() else 10
        bar = tqdm(batches, label, leave=False, mininterval=pause, disable=ranks.rank() > 0)
        for batch in bar:
            if isinstance(self.learner, Learner):
                self.learner.warming_up = self.progress.steps < warm_up_steps
            self.progress.steps += 1
            for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
                group["lr"] = rate * _one_cycle(self.progress.steps / (total_steps + 1))
            self.optimiser.zero_grad()
            loss, count = ranks.backward(model, self.on_device(batch))
            torch.nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
            self.optimiser.step()
            total, counted, seen = total + loss, counted + count, seen + len(batch)
            bar.set_postfix_str(f"loss {total / max(counted, 1):.3f}", refresh=False)
        return total / max(counted, 1), seen - counted

    def on_device(self, batch: Sequence[Example]) -> Sequence[Example]:
        if self.device == "cpu":
            return batch
        return [replace(example, x=moved(example.x, self.device)) for example in batch]

    def scores(self, examples: Sequence[Example]) -> Scores:
        return evaluate(self.learner, examples, self.task.batch_size, self.on_device)

    def _save(self) -> None:
        if ranks.rank() == 0:
            contents = {**self.kept, "fingerprint": self.fingerprint}
            contents["settings"] = asdict(self.settings)
            contents["progress"] = vars(self.progress)
            contents["task"] = dict(self.task.stored)
            contents["weights"] = self.learner.state_dict()
            contents["optimiser"] = self.optimiser.state_dict()
            checkpoint.save(self.out, contents)

    def metrics(self, command: str, scores: Scores) -> dict[str, Any]:
        """`scores` are those of the test examples."""
        progress = self.progress
        longest, sizes = max(example.size for example in self.train), sorted(scores.seen)
        others = {
            name: self.scores(examples).accuracy
            for name, examples in self.task.other_tests(self.data).items()
        }
        return {
            "version": 1,
            "command": command,
            **asdict(self.settings),
            "test_accuracy": scores.accuracy,
            "majority_accuracy": scores.majority[1],
            "macro_f1": scores.macro_f1,
            "symbol_accuracy": scores.symbol_accuracy,
            "same_length_accuracy": scores.accuracy_over([s for s in sizes if s <= longest]),
            "longer_accuracy": scores.accuracy_over([s for s in sizes if s > longest]),
            "accuracy_by_size": {size: scores.accuracy_over([size]) for size in sizes},
            "accuracy_by_part": scores.accuracy_by_part,
            "symbol_accuracy_by_size": scores.symbol_accuracy_by_size,
            "test_examples": scores.seen.total(),
            "counts": dict(self.task.counts),
            "other_tests": others,
            "train_seconds": progress.seconds,
            "threads": torch.get_num_threads(),
            "best_epoch": progress.best_epoch,
            "history": progress.history,
        }

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        write_text(self.out / "metrics.json", json.dumps(metrics, indent=2) + "\n")

    def write_learned_rules(self) -> None:
        if isinstance(self.learner, Learner) and (learnt := self.learner.learned_rules()):
            write_text(self.out / "learned.rules", learnt)


def require_same_setting(run: Path, name: str, was: object, now: object) -> None:
    if was != now:
        raise Error(f"{run} was trained with {name} {was}, not {now}; resume with the same")


@contextmanager
def _fixed_seeds() -> Iterator[None]:
    """Examples that a task draws at random are then the same in every run and process."""
    of_python, of_numpy = random.getstate(), np.random.get_state()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    try:
        yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


def _by_learning_rate(learner: torch.nn.Module, task: Task) -> dict[float, list[torch.Tensor]]:
    rates = task.learning_rates(learner)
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


def say(text: str) -> None:
    if ranks.rank() == 0:
        print(text, flush=True)
