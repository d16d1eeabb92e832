"""What a sample asks of a program, and the prepared inference that answers it."""

from .._engine import saved
from .._engine.cache import InferenceCache
from .._engine.decoding import decoded_answers
from .._engine.parts import Part, rows_by_part
from .._engine.queries import QueryOptions
from .._engine.set_labels import SETS, parts_for
from .._engine.structure import Questions, Structure, prepared
from .._engine.why.labels import why_no_label
from .._ground.question import Goals, Question
from .._inference.exact import sole_answers
from .._inference.explain import Note, explain
from .._inference.protocol import UNDERIVABLE, Ability, Gives, Inference, Settings, WithCircuit
from .._inference.table import UnableError, require
from .._limits import or_default

__all__ = [
    "SETS",
    "UNDERIVABLE",
    "Ability",
    "Gives",
    "Goals",
    "Inference",
    "InferenceCache",
    "Note",
    "Part",
    "QueryOptions",
    "Question",
    "Questions",
    "Settings",
    "Structure",
    "UnableError",
    "WithCircuit",
    "decoded_answers",
    "explain",
    "or_default",
    "parts_for",
    "prepared",
    "require",
    "rows_by_part",
    "saved",
    "sole_answers",
    "why_no_label",
]
