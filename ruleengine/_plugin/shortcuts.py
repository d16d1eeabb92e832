"""The search for other readings of the worlds that a trained network reads."""

from .._verify.shortcuts.readings import Assessment, ReadRows, assess
from .._verify.shortcuts.results import show_class
from .._verify.shortcuts.support import worlds_of

__all__ = ["Assessment", "ReadRows", "assess", "show_class", "worlds_of"]
