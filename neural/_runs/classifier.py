"""Training on a table, as a scikit-learn classifier."""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from ... import Error, KnowledgeBase, Limits, load
from ..._tables.headings import header_key
from .._samples.options import TableOptions
from .._samples.task import TableTask
from .._training import checkpoint
from .._training.concepts import first_few, spelt
from .._training.methods import Method
from .._training.options import Options
from .._training.trainer import Trainer, fixed_seeds
from ..networks._finder import NameFinder
from . import frames, results
from .answering import Answered, answered, log_chances
from .folder import run_folder
from .restoring import restored_table_learner
from .run import TrainedRun, require_maker
from .scores import Scores
from .tables import kept_of, table_trainer, write_conflicts
from .training import epoch_text

_LEAST_ROWS = 3  # to train, validate and test on
_LEAST_OF_AN_OPTION = {"seed": 0, "epochs": 1, "patience": 1, "draws": 1, "window": 0}
_NOT_PICKLED = ("run_", "_learner", "_training")


class RuleClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that trains as `ruleengine train` does on a table.

    The parameters that are not listed here are the options of `train` with the same names. Messages
    number the rows as the lines of a CSV file, so the first is line 2.

    Args:
        rules: A path or a `KnowledgeBase`.
        label: What a saved run calls the column of answers; by default the name of `y`.
        names: Further names to find in stories, or a file with one on each line.
        network: A function or class that makes a module, given its number of logits.
        facts: As for `load`, when `rules` is a path, and so is `functions`.
        limits: Where grounding and compiling stop.
        verbose: Print a line for each epoch.

    Attributes:
        classes_: The labels in `y`, sorted.
        run_: The `TrainedRun`, which also gives concepts, reasons and proofs.
        metrics_: What a run's `metrics.json` holds.
    """

    __module__ = "ruleengine.neural"

    def __init__(
        self,
        rules: str | os.PathLike[str] | KnowledgeBase,
        *,
        method: str | None = None,
        plr: float = 0.0,
        seed: int = 0,
        epochs: int | None = None,
        patience: int = 8,
        inference: str | None = None,
        draws: int | None = None,
        literal: bool = False,
        label: str | None = None,
        skip_conflicts: bool = False,
        window: int = 0,
        names: Sequence[str] | os.PathLike[str] | None = None,
        encoder: str | os.PathLike[str] | None = None,
        network: Callable[..., nn.Module] | None = None,
        facts: Mapping[str, Any] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        limits: Limits | None = None,
        device: str | torch.device = "cpu",
        verbose: bool = False,
    ) -> None:
        self.rules, self.facts, self.functions, self.limits = rules, facts, functions, limits
        self.method, self.plr, self.literal = method, plr, literal
        self.seed, self.epochs, self.patience = seed, epochs, patience
        self.inference, self.draws = inference, draws
        self.label, self.skip_conflicts, self.window = label, skip_conflicts, window
        self.names = names
        self.encoder, self.network, self.device, self.verbose = encoder, network, device, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on a data frame. The columns of an array are called `x0`, `x1` and so on.

        A missing label leaves its row unlabelled. Without `y`, `label` names the labels in `X`.
        """
        kb, frame = self._knowledge_base(), frames.frame_of(X)
        if len(kb.outputs) > 1:
            raise Error(f"a RuleClassifier learns one output, and {kb.name} has several")
        if y is None and frame is not None and self.label in frame.columns:
            y = frame[self.label].to_list()
        if y is None:
            raise ValueError("RuleClassifier requires y to be passed, but the target y is None")
        label = self.label or frames.label_name(kb, y)
        options, own = self._options(kb), self._table_options(label)
        labels, classes = frames.labels_in(y)
        table = self._table(X, kb, label, is_fitting=True)
        check_consistent_length(next(iter(table.values())), labels)
        table = {
            name: each for name, each in table.items() if header_key(name) != header_key(label)
        }
        with self._own_random_state(), torch.enable_grad():
            trainer = table_trainer(kb, table | {label: labels}, options, own)
            assert isinstance(trainer.task, TableTask)
            answers = _answers_of(classes.tolist(), labels, trainer.task.labels)
            for entry in trainer.epochs(draws_bars=self.verbose):
                if self.verbose:
                    print(epoch_text(entry), flush=True)
            scores, self.metrics_ = results.tested(trainer, f"RuleClassifier({options.task!r})")
        functions = kb.__getstate__().get("functions", {})
        self._checkpoint = checkpoint.packed(kept_of(trainer.task, functions) | trainer.state())
        self._code, self._answers, self.classes_ = (self.network, functions), answers, classes
        self._restore()
        self._training: tuple[Trainer, Scores] | None = trainer, scores
        return self

    def predict(self, X: Any) -> Any:
        """Return each row's answer, spelt as in `y`. One that `y` never had is spelt as in rules.

        A row that cannot be read, or has no answer, raises an `Error`.
        """
        rows = self._answered(X, needs_answers=True)
        places = {answer: place for place, answer in enumerate(self._answers)}
        if all(row.predicted in places for row in rows):
            return self.classes_[[places[row.predicted] for row in rows]]
        spellings = dict(zip(self._answers, self.classes_.tolist(), strict=True))
        has_texts = isinstance(self.classes_[0], str)
        answers = [row.predicted for row in rows]
        own = [spellings.get(each, spelt(each) if has_texts else each) for each in answers]
        is_uniform = len(set(map(type, own))) == 1 and isinstance(own[0], int | float)
        return np.array(own) if is_uniform else np.fromiter(own, object)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the probability that the classes have together.

        A row that can have none of them gets zeros.
        """
        examples = [row.record.example for row in self._answered(X) if row.record]
        with self._own_random_state():
            logs = log_chances(self._learner, examples, self._answers)
        return logs.double().softmax(1).nan_to_num().numpy()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a run, which `load_run` and the commands open. A run is never overwritten.

        A pickle holds no training rows, so a classifier that came from one writes no report.
        """
        check_is_fitted(self)
        if (Path(folder) / checkpoint.NAME).exists():
            raise Error(f"{folder} already holds a run; choose another folder")
        with run_folder(Path(folder), "", resume=False) as (out, _), self._own_random_state():
            checkpoint.write(out, self._checkpoint)
            results.write_figures(self._learner, out, self.metrics_)
            if self._training:
                trainer, scores = self._training
                results.write_report(trainer, out, scores, self.metrics_)
                if isinstance(trainer.task, TableTask) and trainer.task.conflicts:
                    write_conflicts(trainer.task, out)

    def _knowledge_base(self) -> KnowledgeBase:
        if not isinstance(self.rules, KnowledgeBase):
            return load(self.rules, facts=self.facts, functions=self.functions)
        if self.facts or self.functions:
            raise Error("`facts` and `functions` apply to a path; a KnowledgeBase has its own")
        return self.rules

    def _options(self, kb: KnowledgeBase) -> Options:
        """A search passes NumPy's scalars, and a checkpoint holds only Python's."""
        if self.method and not Method.named(self.method).uses_rules:
            raise Error(f"the baseline `{self.method}` uses no rules, and answers no new table")
        wholes = {name: self._whole(name) for name in ("seed", "epochs", "patience", "draws")}
        return Options(
            kb.name if isinstance(self.rules, KnowledgeBase) else os.fspath(self.rules),
            method=self.method and str(self.method),
            plr=float(self.plr),
            inference=self.inference and str(self.inference),
            literal=bool(self.literal),
            limits={} if self.limits is None else asdict(self.limits),
            device=str(self.device),
            **wholes,
        )

    def _table_options(self, label: str) -> TableOptions:
        require_maker(self.network)
        return TableOptions(
            encoder=str(self.encoder) if self.encoder else None,
            network=self.network and _name_of(self.network),
            label=str(label),
            window=self._whole("window"),
            skip_conflicts=bool(self.skip_conflicts),
            names=NameFinder.of(self.names).listed,
            make_network=self.network,
        )

    def _whole(self, name: str) -> Any:
        if (value := getattr(self, name)) is None and name in ("epochs", "draws"):
            return None
        return int(check_scalar(value, name, Integral, min_val=_LEAST_OF_AN_OPTION[name]))

    def _table(self, X: Any, kb: KnowledgeBase, label: str, is_fitting: bool) -> dict[str, Any]:
        """Return the columns by name, once those of features are known to be as in `fit`."""
        if (frame := frames.frame_of(X)) is None:
            array = frames.array_of(X, _LEAST_ROWS if is_fitting else 1)
            validate_data(self, array, skip_check_array=True, reset=is_fitting)
            names = list(getattr(self, "feature_names_in_", [])) or frames.names_of(array, kb)
            return frames.numbered(dict(zip(names, array.T, strict=True)))
        features = frame.drop([n for n in frame.columns if frames.is_for_training(kb, n, label)])
        validate_data(self, features.to_native(), skip_check_array=True, reset=is_fitting)
        return frames.numbered({each.name: each for each in frame.iter_columns()})

    def _answered(self, X: Any, needs_answers: bool = False) -> list[Answered]:
        check_is_fitted(self)
        task = self._learner.task
        assert isinstance(task, TableTask) and task.reader.label
        columns = self._table(X, task.rules, task.reader.label, is_fitting=False)
        with self._own_random_state():
            table, rows = answered(self._learner, columns)
        bad = [row for row in rows if not row.record or (needs_answers and row.predicted is None)]
        if bad:
            head = f"{len(bad):,} of the rows have no answer (`run_.predict` answers the others):\n"
            raise Error(head + first_few([table.error(row.line, row.reason) for row in bad], "\n"))
        return rows

    @contextmanager
    def _own_random_state(self) -> Iterator[None]:
        """Seeding torch seeds the devices too."""
        kind = torch.device(self.device).type
        kind = "cuda" if kind == "cpu" else kind
        is_unused = kind == "cuda" and not (torch.cuda.is_initialized() or self.device != "cpu")
        devices = [] if is_unused else range(torch.get_device_module(kind).device_count())
        with torch.random.fork_rng(devices, device_type=kind), fixed_seeds():
            yield

    def _restore(self) -> None:
        """It answers from its checkpoint, and so just as the saved run and a pickle do."""
        name = Path("the pickled RuleClassifier")
        saved = checkpoint.unpacked(io.BytesIO(self._checkpoint), name)
        options = Options.of_run(saved, str(self.device), {})
        with self._own_random_state():
            self._learner = restored_table_learner(name, saved, options, *self._code)
        self.run_ = TrainedRun(self._learner)
        self._training = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _NOT_PICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.__sklearn_is_fitted__():
            self._restore()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_checkpoint")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _name_of(network: Callable[..., Any]) -> str:
    """Return what `--network` would be."""
    named = network if hasattr(network, "__qualname__") else type(network)
    return f"{named.__module__}:{named.__qualname__}"


def _answers_of(classes: list[Any], labels: Sequence[Any], read: Mapping[int, Any]) -> list[Any]:
    """Return the answer that each class was read as. `read` has them by line."""
    answers = {labels[line - frames.FIRST_LINE]: answer for line, answer in read.items()}
    spellings: dict[Any, Any] = {}
    for each in classes:
        if answers.get(each) is None:
            raise Error(f"the label {each!r} in y is read as a missing one; use None for those")
        if (other := spellings.setdefault(answers[each], each)) != each:
            raise Error(f"the labels {other!r} and {each!r} in y are one answer; spell them alike")
    return list(spellings)
