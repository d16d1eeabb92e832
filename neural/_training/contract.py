"""The contract that the trainer relies on, as a check that any task can be put through."""

import io
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from ... import Error
from .fingerprint import fingerprint
from .learners import Learner, learner_for
from .options import Options
from .records import batch_records
from .task import Example, Task
from .trainer import Trainer, fixed_seeds

_EXAMPLES = 8
_TOLERANCE = 1e-3


def check_task(make: Callable[[], Task], data: str | os.PathLike[str] | None = None) -> None:
    """Raise `Error` if a task would break training, `--resume` or `predict`. It trains one step.

    Args:
        make: The task's class, or a function that returns a new task.
        data: What `--data` would name.
    """
    path = None if data is None else Path(data)
    trainer, again = Trainer(make(), Options(), path), make()
    with fixed_seeds():
        is_repeatable = fingerprint(again.split_examples(path)) == trainer.fingerprint
    _require(is_repeatable, "`split_examples` must give the same examples each time")
    task, train = trainer.task, list(trainer.train)
    batched = Counter(id(each) for batch in task.batch_examples(train, 4) for each in batch)
    _require(Counter(map(id, train)) <= batched, "`batch_examples` must keep every example")
    trainer.passes(1)
    owned = set(trainer.learner.modules())
    cause = "`learning_rates` must name modules of the learner, such as `learner.network`"
    _require(owned.issuperset(task.learning_rates(trainer.learner)), cause)
    _check_a_step(trainer, train[:_EXAMPLES])
    by_size = sorted(trainer.test, key=lambda example: example.size)
    examples = by_size[:: max(1, len(by_size) // _EXAMPLES)]
    together = _chances(trainer.learner, examples)
    alone = torch.cat([_chances(trainer.learner, [example]) for example in examples])
    cause = "an example's answer must not change with its batch; check the padding and `lengths`"
    _require(torch.allclose(together, alone, atol=_TOLERANCE), cause)
    _check_restoring(trainer, again, examples, together)


def _check_a_step(trainer: Trainer, batch: Sequence[Example]) -> None:
    learner = trainer.learner.train()
    losses, counted = learner(batch)
    cause = "the learner must give each example a loss, and tell whether it counts"
    _require(losses.shape == counted.shape == (len(batch),), cause)
    cause = (
        "the first training examples must have a finite loss; can the rules derive their labels?"
    )
    _require(bool(counted.any() and losses[counted].isfinite().all()), cause)
    if losses.requires_grad:
        losses[counted].sum().backward()
    gradients = [each.grad for each in learner.parameters() if each.grad is not None]
    _require(any(each.any() for each in gradients), "the loss must reach some parameter")
    trainer.optimiser.step()


def _check_restoring(
    trainer: Trainer, task: Task, examples: Sequence[Example], chances: torch.Tensor
) -> None:
    """As for `predict`, the new network is not prepared on the data."""
    try:
        torch.save(trainer.state(), file := io.BytesIO())
        saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    except Exception:  # pickling fails in many ways
        raise Error("`stored`, `recorded_options` and the weights must be plain data") from None
    restored = learner_for(task, 0.0, trainer.train)
    restored.load_state_dict(saved["weights"])
    cause = "all that the network learns or is prepared with must be in its `state_dict`"
    _require(torch.allclose(_chances(restored, examples), chances, atol=_TOLERANCE), cause)


def _chances(learner: Learner, examples: Sequence[Example]) -> torch.Tensor:
    reading = batch_records(learner, examples)[0].reading
    is_whole = len(reading.predictions) == len(reading.chances) == len(examples)
    _require(is_whole, "`read` must give each example a prediction and a chance")
    return torch.tensor(reading.chances)


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise Error(cause)
