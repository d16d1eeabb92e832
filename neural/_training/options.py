"""The options of a run that are set on its task, and are no arguments of what makes the task."""

from collections.abc import Mapping
from typing import Any

from .task import Task


def set_reasoner_options(task: Task, options: Mapping[str, Any]) -> None:
    task.inference = options.get("inference", task.inference)
    task.draws = options.get("draws", task.draws)
    task.literal = options.get("literal", task.literal)
