"""The private names that `ruleengine.neural` uses. It imports no other private module."""

from .. import _migrations as migrations
from .._circuit.circuit import FIRST_LEAF, ONE, ZERO, Circuit, Semiring, side_by_side
from .._diagnostics import did_you_mean, printable, require_count, require_one_of
from .._facts import columns
from .._facts.tables import Table, header_key, read_text
from .._files import remove_partial_files, replacing, require_writable, write_text
from .._graphs import components
from .._ground.arrays import Floats, Ints, ints
from .._ground.program import FALSE, TRUE, Choice
from .._ground.question import Goals, Question
from .._ground.world import run_world
from .._inference.auto import evaluation_for
from .._inference.exact import sole_answers
from .._inference.explain import Note, explain
from .._inference.protocol import (
    LEAST_COMPLEMENT,
    UNDERIVABLE,
    Ability,
    Columns,
    Evaluation,
    Gives,
    Inference,
    Kernel,
    Numbers,
    Settings,
    WithCircuit,
)
from .._inference.table import INFERENCES, require
from .._inference.worlds import Worlds, top_classes
from .._kernels import cones, evaluator, placed, scalar, search, worlds
from .._kernels.first_compile import first_compile
from .._kernels.jit import Flags
from .._kernels.placed import Placed
from .._limits import or_default
from .._lint.quick import print_warnings
from .._rules.checker import check_output, value_in
from .._rules.disjunctions import distribution
from .._rules.program import TESTS, AnnotatedDisjunction, Index, Input, Output, Program, Role
from .._shortcuts.readings import Assessment, ReadRows, assess
from .._shortcuts.results import show_class
from .._shortcuts.support import worlds_of
from .._source import Source
from .._syntax.formatter import formatted
from .._syntax.imports import bundled
from .._values import (
    HOW_TO_WEIGH,
    Answer,
    Row,
    from_python,
    kind_of,
    show,
    show_atom,
    show_some,
    sort_key,
    to_python,
)
from . import batch as arrays
from . import labels, options, saved
from .batch import UNKNOWN
from .cache import InferenceCache
from .decoding import decoded_answers
from .keyed import Keyed, Keys, read_keys
from .knowledge import from_state, supplied
from .learned import learned_text
from .numbers import as_numbers
from .options import add_data_options, add_limit_options, limits_of, module_names, supplied_by
from .parts import Circuits, Mixture, Part, exact_circuit, rows_by_part
from .queries import QueryOptions
from .set_labels import SETS, parts_for
from .sharing import UNCHANGED, Renaming, stand_ins_in
from .structure import Questions, Structure, prepared
from .why.labels import why_no_label
