"""`ruleengine compile`."""

import time
from pathlib import Path

from .._circuit.exact import compile_exact
from .._core.sizes import describe, parse_sizes, shapes_at
from .._diagnostics import Error
from .._ground.grounder import ground
from .._ground.question import Goals, Question
from .._inference.protocol import Settings
from .._inference.table import INFERENCES, inference_named, prepare
from .._interop.writers import exported
from .._storage import saved
from .main import UsageError, add_size_option, new_parser
from .options import add_limit_options, limits_of
from .paths import add_loading_options, loaded, other_than_sources


def run(arguments: list[str]) -> int:
    parser = new_parser("compile")
    parser.add_argument("file", metavar="FILE", help="a path or a bundled name")
    add_size_option(parser)
    add_loading_options(parser)
    parser.add_argument("--inference", choices=INFERENCES, default="exact")
    parser.add_argument(
        "--out", type=Path, metavar="F", help="save the circuit for `Reasoner.load`"
    )
    add_limit_options(parser)
    given = parser.parse_args(arguments)
    kb, limits = loaded(given), limits_of(given)
    program = kb._program
    try:
        shapes = shapes_at(program, parse_sizes(given.size))
    except Error as error:
        raise UsageError(str(error)) from None
    started = time.perf_counter()
    if program.output or (program.evidence and program.inputs):
        question = Question(Goals(program, program.output), tuple(shapes.items()))
        kind = inference_named(given.inference, question.goals)
        found, grounded = ground(question, limits), time.perf_counter()
        inference = prepare(kind, question, Settings(limits, is_chosen=True), found)
        circuit, answers = inference.compiled.circuit, len(inference.answers)
    elif given.out or given.inference != parser.get_default("inference"):
        raise Error(f"{given.file} has no `output`, which --out and --inference need")
    else:
        found, grounded = exported(kb, (), parse_sizes(given.size), limits), time.perf_counter()
        circuit = compile_exact(found, [found.evidence, *found.asked.values()], limits)
        answers = len(found.asked)
    seconds, instances = time.perf_counter() - grounded, sum(found.instances.values())
    built = "none, since this inference draws worlds"
    if circuit:
        built = f"{circuit.node_count:,} nodes, {len(circuit.left):,} edges, in {seconds:.2f} s"
    print(
        f"{given.file}{describe(program, shapes)}: "
        f"{answers:,} answers, {len(found.widths):,} variables\n"
        f"ground program: {len(found.rows):,} atoms, {instances:,} rule instances, "
        f"in {grounded - started:.2f} s\n"
        f"circuit: {built}"
    )
    if given.out:
        out = other_than_sources(given.out, program)
        saved.save(out, program, {"inference": given.inference}, [inference])
        print(f"saved to {out}")
    return 0
