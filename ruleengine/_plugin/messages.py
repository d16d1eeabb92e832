"""The wording that the engine's errors share with those of `ruleengine.neural`."""

from .._diagnostics import did_you_mean, printable, require_count, require_one_of

__all__ = ["did_you_mean", "printable", "require_count", "require_one_of"]
