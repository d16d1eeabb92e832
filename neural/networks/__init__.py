"""Networks that read pictures and text. None of them knows a domain."""

from ._columns import ColumnReader
from ._names import NameReader
from ._perception import PerceptionDecoder
from ._pretrained_pictures import PretrainedPictureReader
from ._reasoning import ReasoningDecoder

__all__ = [
    "ColumnReader",
    "NameReader",
    "PerceptionDecoder",
    "PretrainedPictureReader",
    "ReasoningDecoder",
]
