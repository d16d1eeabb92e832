"""The options and warnings that the engine's commands share with `train` and `predict`."""

from .._cli import options
from .._cli.options import module_names, supplied_by
from .._inference.table import INFERENCES
from .._lint.quick import print_warnings

__all__ = ["INFERENCES", "module_names", "options", "print_warnings", "supplied_by"]
