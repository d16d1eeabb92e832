"""The one cache: questions about some goals, each prepared for inference, within some bytes."""

import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._core.program import Program
from .._diagnostics import Error
from .._ground.grounder import collector_paused
from .._ground.question import Goals, Question
from .._inference.padding import Padding, length_of
from .._inference.protocol import Inference, Settings, WithCircuit
from .._inference.table import inference_named, prepare
from .._lower.checker import check_output
from .._storage import saved
from .footprint import footprint
from .forks import renew_in_children

# A full cache shrinks to this share of its limit, so that the plans are seldom cleared.
_AFTER_SHRINKING = 0.875


class InferenceCache:
    """With a `folder`, each circuit is also kept in a file there, for any process to use."""

    def __init__(
        self, goals: Goals, inference: str, settings: Settings, folder: Path | None = None
    ) -> None:
        self.goals, self.program = goals, goals.program
        # A file could not tell that a Python function has changed since.
        self.settings, self.folder = settings, None if self.program.functions else folder
        self.name, self.kind = inference, inference_named(inference, goals)
        self.prepared: OrderedDict[Question, Inference] = OrderedDict()
        self._bytes = self._uses_since_measuring = 0
        # The plans of a Reasoner's calls. They hold inferences, so they go when any of those does.
        self.plans: dict[object, Any] = {}
        self._paddings: dict[tuple[str, ...], Padding] = {}  # by the inputs that have a tensor
        self.lock, self._has_warned, self._has_failed_to_save = threading.RLock(), False, False
        renew_in_children(self)

    @classmethod
    def for_output(
        cls,
        program: Program,
        output: str | None,
        inference: str,
        settings: Settings,
        folder: Path | None,
    ) -> "InferenceCache":
        """Ask about the predicate that a caller names, or else about the program's output."""
        return cls(Goals(program, check_output(program, output)), inference, settings, folder)

    def __getitem__(self, question: Question) -> Inference:
        with self.lock:
            if (inference := self.prepared.get(question)) is None:
                inference = self.prepared[question] = self._lean(question)
                self._bytes += footprint(inference)
            else:
                self.prepared.move_to_end(question)
            self._keep_within_limit()
            if inference.warning and not self._has_warned:
                self._has_warned = True
                warnings.warn(inference.warning, stacklevel=2)
            return inference

    def _lean(self, question: Question) -> Inference:
        """A ground program is many times the size of its circuit, and most calls never read it.

        Questions with facts or keys come in thousands, so theirs is made again when needed.
        """
        with collector_paused():
            inference = self._prepare(question)
            if (question.facts or question.keys) and isinstance(inference, WithCircuit):
                inference.kept_ground = None
        return inference

    def _keep_within_limit(self) -> None:
        """An inference may grow once it is in use, so all are measured again now and then."""
        limit = self.settings.limits.cache_bytes
        self._uses_since_measuring += 1
        if self._bytes <= limit and 2 * self._uses_since_measuring < len(self.prepared):
            return
        self._bytes, self._uses_since_measuring = sum(map(footprint, self.prepared.values())), 0
        if self._bytes > limit:
            while self._bytes > _AFTER_SHRINKING * limit and len(self.prepared) > 1:
                self._bytes -= footprint(self.prepared.popitem(last=False)[1])
                self.plans.clear()

    def expect(self, questions: Iterable[Question]) -> None:
        """Tell of all the questions of a batch, before asking for any."""
        with self.lock:
            for question in questions:
                if question not in self.prepared and (padding := self._padding_for(question)):
                    padding[0].lengths.add(padding[1])

    def _padding_for(self, question: Question) -> tuple[Padding, int] | None:
        if not self.kind.shares_lengths or (length := length_of(question)) is None:
            return None
        if (names := tuple(name for name, _ in question.shapes)) not in self._paddings:
            self._paddings[names] = Padding(self.settings)
        return self._paddings[names], length

    def restore(self, file: saved.Saved) -> dict[Question, Inference]:
        found = file.compiled(self.goals, self.kind).items()
        return {q: self.kind.of(q, self.settings, compiled=compiled) for q, compiled in found}

    def _prepare(self, question: Question) -> Inference:
        path = self.folder and self.folder / saved.file_name(question, self.name)
        if path and os.path.exists(path):
            try:
                return self.restore(saved.read(path, self.program))[question]
            except (Error, KeyError):
                warnings.warn(f"{path} is damaged or stale, so it is compiled again", stacklevel=2)
        padding = self._padding_for(question)
        if compiled := padding and padding[0].compiled(question, padding[1]):
            inference = self.kind.of(question, self.settings, compiled=compiled)
        else:
            inference = prepare(self.kind, question, self.settings)
        if path and inference.is_grounded:
            self._save(path, inference)
        return inference

    def _save(self, path: Path, inference: Inference) -> None:
        """The folder only saves time, so a read-only or full one must not fail the call."""
        try:
            saved.save(path, self.program, {}, [inference], with_facts=False)
        except Error as error:
            if not self._has_failed_to_save:
                self._has_failed_to_save = True
                warnings.warn(f"{error}; new circuits are compiled, but not saved", stacklevel=2)
