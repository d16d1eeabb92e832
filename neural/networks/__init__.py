"""Networks that read pictures and text, and the papers' decoders. None of them knows a domain."""

from ._brackets import read_marked
from ._columns import ColumnReader
from ._encoder import Encoder, Encoding
from ._finder import NameFinder
from ._names import NameReader
from ._pairs import Links, PairReader
from ._perception import PerceptionDecoder
from ._picture_files import open_grey
from ._pretrained_pictures import PretrainedPictureReader
from ._reasoning import ReasoningDecoder
from ._text import Sentence, Text
from ._vision import SymbolEncoder

__all__ = [
    "ColumnReader",
    "Encoder",
    "Encoding",
    "Links",
    "NameFinder",
    "NameReader",
    "PairReader",
    "PerceptionDecoder",
    "PretrainedPictureReader",
    "ReasoningDecoder",
    "Sentence",
    "SymbolEncoder",
    "Text",
    "open_grey",
    "read_marked",
]
