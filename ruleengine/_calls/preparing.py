"""Prepares the questions about some goals for one way of inference, and keeps them."""

import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from .._cache import Cache
from .._diagnostics import Error
from .._ground.batches import ground_together
from .._ground.grounder import collector_paused
from .._ground.program import GroundProgram
from .._ground.question import Goals, Question
from .._inference.padding import Padding, length_of
from .._inference.protocol import Inference, Settings, WithCircuit
from .._inference.table import inference_named, prepare
from .._storage import saved
from .footprint import footprint
from .sharing import UNCHANGED, Renaming, Sharing, unless_refused


class Preparer:
    """With a `folder`, each circuit is also kept in a file there, for any process to use.

    Attributes:
        cache: Holds each inference under its question, and all else that is found about samples.
    """

    def __init__(
        self, goals: Goals, inference: str, settings: Settings, folder: Path | None = None
    ) -> None:
        self.goals, self.program = goals, goals.program
        # A file could not tell that a Python function has changed since.
        self.settings, self.folder = settings, None if self.program.functions else folder
        self.kind = inference_named(inference, goals)
        self.name = inference + self.kind.variant(settings)
        self.cache = Cache(settings.limits.cache_bytes)
        self.sharing = Sharing(goals, self.cache)
        self._paddings: dict[Hashable, Padding] = {}  # by the goals and the inputs with a tensor
        self._has_warned = self._has_failed_to_save = False

    @property
    def inferences(self) -> list[Inference]:
        return [each for each in self.cache.values() if isinstance(each, Inference)]

    def serving(self, questions: Sequence[Question]) -> list[tuple[Inference, Renaming]]:
        """Return the inference for each of a batch's questions, which others may share."""
        with self.cache.lock:
            self._prepare_together(questions, lambda own: self.sharing.form(own).question)
            return list(map(self._serve, questions))

    def inferences_for(self, questions: Sequence[Question]) -> list[Inference]:
        """Return the inference for each of a batch's questions, just as it is."""
        with self.cache.lock:
            self._prepare_together(questions, lambda own: own)
            return list(map(self.inference, questions))

    def _prepare_together(
        self, questions: Sequence[Question], form: Callable[[Question], Question]
    ) -> None:
        """Ground the new questions in one go. One that fails is left to be reported alone."""
        for question in questions:
            if padding := self._padding_for(question):
                padding[0].lengths.add(padding[1])
        if not self.kind.grounds_together:
            return
        own = (q for q in questions if (q.facts or q.keys) and not self.cache.get(q))
        shared = dict.fromkeys(map(form, own))
        new = [q for q in shared if not (self.cache.get(q) or self._saved_path(q))]
        with collector_paused():
            for question, ground in ground_together(new, self.settings.limits):
                if inference := unless_refused(partial(self._lean, ground=ground), question):
                    self.keep(inference)

    def _serve(self, question: Question) -> tuple[Inference, Renaming]:
        if self.cache.get(question):  # a saved file may have it under the sample's own names
            return self.inference(question), UNCHANGED
        # Without a ground program, a world that is drawn later may still need the names.
        return self.sharing.answer(question, self.inference, lambda made: not made.is_grounded)

    def inference(self, question: Question) -> Inference:
        """Return the inference for a question just as it is."""
        with self.cache.lock:
            inference: Inference | None = self.cache.get(question)
            if inference is None:
                self.keep(inference := self._lean(question))
            if inference.warning and not self._has_warned:
                self._has_warned = True
                warnings.warn(inference.warning, stacklevel=2)
            return inference

    def keep(self, inference: Inference) -> None:
        self.cache.put(inference.question, inference, footprint)

    def _lean(self, question: Question, ground: GroundProgram | None = None) -> Inference:
        """A ground program is many times the size of its circuit, and most calls never read it.

        Questions with facts or keys come in thousands, so theirs is made again when needed.
        """
        with collector_paused():
            inference = self._prepare(question, ground)
            if (question.facts or question.keys) and isinstance(inference, WithCircuit):
                inference.kept_ground = None
        return inference

    def _padding_for(self, question: Question) -> tuple[Padding, int] | None:
        if not self.kind.shares_lengths or (length := length_of(question)) is None:
            return None
        if (key := (question.goals, *dict(question.shapes))) not in self._paddings:
            self._paddings[key] = Padding(self.settings)
        return self._paddings[key], length

    def restore(self, file: saved.Saved) -> dict[Question, Inference]:
        found = file.compiled(self.goals, self.kind).items()
        return {q: self.kind.of(q, self.settings, compiled=compiled) for q, compiled in found}

    def _saved_path(self, question: Question) -> Path | None:
        path = self.folder and self.folder / saved.file_name(question, self.name)
        return path if path and os.path.exists(path) else None

    def _prepare(self, question: Question, ground: GroundProgram | None) -> Inference:
        if path := self._saved_path(question):
            try:
                return self.restore(saved.read(path, self.program))[question]
            except (Error, KeyError):
                warnings.warn(f"{path} is damaged or stale, so it is compiled again", stacklevel=2)
        padding = self._padding_for(question)
        if compiled := padding and padding[0].compiled(question, padding[1]):
            inference = self.kind.of(question, self.settings, compiled=compiled)
        else:
            inference = prepare(self.kind, question, self.settings, ground)
        if self.folder and inference.is_grounded:
            self._save(self.folder / saved.file_name(question, self.name), inference)
        return inference

    def _save(self, path: Path, inference: Inference) -> None:
        """The folder only saves time, so a read-only or full one must not fail the call."""
        try:
            saved.save(path, self.program, {}, [inference], with_facts=False)
        except Error as error:
            if not self._has_failed_to_save:
                self._has_failed_to_save = True
                warnings.warn(f"{error}; new circuits are compiled, but not saved", stacklevel=2)
