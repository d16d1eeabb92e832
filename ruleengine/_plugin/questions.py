"""What a sample asks of a program, and the prepared inference that answers it."""

from .._calls.decoding import decoded_answers
from .._calls.parts import Part, rows_by_part
from .._calls.set_labels import SETS, parts_for
from .._explain.labels import why_no_label
from .._ground.question import Goals, Question
from .._inference.exact import sole_answers
from .._inference.explain import Note, explain
from .._inference.protocol import UNDERIVABLE, Ability, Gives, Inference, Settings, WithCircuit
from .._inference.table import UnableError, require
from .._limits import or_default
from .._queries.results import QueryOptions
from .._storage import saved

__all__ = [
    "SETS",
    "UNDERIVABLE",
    "Ability",
    "Gives",
    "Goals",
    "Inference",
    "Note",
    "Part",
    "QueryOptions",
    "Question",
    "Settings",
    "UnableError",
    "WithCircuit",
    "decoded_answers",
    "explain",
    "or_default",
    "parts_for",
    "require",
    "rows_by_part",
    "saved",
    "sole_answers",
    "why_no_label",
]
