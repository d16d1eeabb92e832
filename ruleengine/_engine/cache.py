"""The one cache: the last questions about some goals, each prepared for inference."""

import threading
import warnings
from collections import OrderedDict
from pathlib import Path

from .._diagnostics import Error
from .._ground.question import Goals, Question
from .._inference.protocol import Inference, Settings
from .._inference.table import inference_named, prepare
from . import saved

_MAX_QUESTIONS = 256


class InferenceCache:
    """With a `folder`, each circuit is also kept in a file there, for any process to use."""

    def __init__(
        self, goals: Goals, inference: str, settings: Settings, folder: Path | None = None
    ) -> None:
        self.goals, self.program = goals, goals.program
        self.settings, self.folder = settings, folder
        self.name, self.kind = inference, inference_named(inference, goals)
        self.prepared: OrderedDict[Question, Inference] = OrderedDict()
        self._lock, self._has_warned = threading.RLock(), False

    def __getitem__(self, question: Question) -> Inference:
        with self._lock:
            if (inference := self.prepared.pop(question, None)) is None:
                inference = self._prepare(question)
                if len(self.prepared) >= _MAX_QUESTIONS:
                    self.prepared.popitem(last=False)
            self.prepared[question] = inference
            if inference.warning and not self._has_warned:
                self._has_warned = True
                warnings.warn(inference.warning, stacklevel=2)
            return inference

    def restore(self, file: saved.Saved) -> dict[Question, Inference]:
        found = file.compiled(self.goals).items()
        return {q: self.kind.of(q, self.settings, compiled=compiled) for q, compiled in found}

    def _prepare(self, question: Question) -> Inference:
        path = self.folder and self.folder / saved.file_name(question, self.name)
        if path and path.exists():
            try:
                return self.restore(saved.read(path, self.program.parsed))[question]
            except (Error, KeyError):
                warnings.warn(f"{path} is damaged or stale, so it is compiled again", stacklevel=2)
        inference = prepare(self.kind, question, self.settings)
        if path:
            saved.save(path, self.program.parsed, {}, [inference])
        return inference
