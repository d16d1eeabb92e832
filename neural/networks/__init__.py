"""Networks that read pictures and text. None of them knows a domain."""

from ._perception import PerceptionDecoder
from ._reasoning import ReasoningDecoder

__all__ = ["PerceptionDecoder", "ReasoningDecoder"]
