"""Trains a task in its folder: resumes it, keeps each epoch, and tests it at the end."""

from collections.abc import Mapping
from typing import Any

from .._training import checkpoint, ranks
from .._training.trainer import Trainer
from .folder import Folder
from .results import finish


def train_in(folder: Folder, trainer: Trainer, kept: Mapping[str, Any], command: str) -> None:
    """`kept` is what the checkpoint holds beside the trainer's own state."""
    if folder.saved:
        trainer.resume(folder.saved, folder.path)
    for entry in trainer.epochs(draws_bars=ranks.rank() == 0):
        ranks.say(epoch_text(entry))
        if ranks.rank() == 0:
            checkpoint.save(folder.path, {**kept, **trainer.state()})
    if len(trainer.progress.history) < trainer.settings["epochs"]:
        ranks.say(f"stopping early: no better on validation for {trainer.options.patience} epochs")
    if ranks.rank() == 0:
        finish(trainer, folder.path, command)


def epoch_text(entry: Mapping[str, float]) -> str:
    text = f"epoch {entry['epoch']}: loss {entry['loss']:.4f}"
    text += f", validation accuracy {entry['validation_accuracy']:.1%}"
    if left_out := entry["left_out"]:
        text += f"; {left_out:,} examples left out, with no world found for their label"
    return text
