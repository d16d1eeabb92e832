"""KLay, DeepProbLog, ProbLog and clingo on the same problems, each in its best form."""

import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from problems import RULES, Problem

from ruleengine._circuit.circuit import FIRST_LEAF, ONE, Circuit
from ruleengine._lower.relations import compositions

LogProb = Callable[[], torch.Tensor]
Asker = Callable[[str], dict[str, float]]


def klay(problem: Problem, semiring: str) -> LogProb:
    """Hand KLay our own SDD with each variable's subtree already folded into sets of classes.

    That is smaller than the raw SDD, and it gets a root only for each label in the batch.
    The circuits of different lengths go into one of KLay's, which shares their common nodes.
    """
    import klay

    batch, theirs = problem.answers()._batch, klay.Circuit()
    numbers, roots, places = batch.numbers(problem.y), {}, []
    for sample, number in enumerate(numbers.tolist()):
        places.append(
            roots.setdefault((batch.parts[sample % len(batch.parts)], number), len(roots))
        )
    nodes = {}
    for part in dict.fromkeys(batch.parts):
        ours = part.exact.circuit
        slots = [int(ours.roots[number]) for own, number in roots if own is part]
        nodes[part] = _klay_nodes(theirs, ours, slots, part.columns)
    for part, number in roots:
        theirs.set_root(nodes[part][int(part.exact.circuit.roots[number])])
    theirs.remove_unused_nodes()
    device, in_logs = problem.logits[0].device, semiring == "log"
    module = theirs.to_torch_module(semiring, compile=False).to(device)
    own_root = torch.tensor(places, device=device)[:, None]
    # KLay's gradient is NaN at log 0, so a class that is ruled out gets a tiny weight.
    known = (torch.eye(10).log().clamp(min=-80) if in_logs else torch.eye(10)).to(device)
    tensors = [*problem.inputs.values(), *problem.reasoner.parameters()]

    def weights(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point():
            return known[tensor].flatten(1)
        chances = tensor.log_softmax(-1) if in_logs else tensor.softmax(-1)
        return chances.expand(len(places), -1) if tensor.dim() == 1 else chances.flatten(1)

    def log_prob() -> torch.Tensor:
        positive = torch.cat([weights(tensor) for tensor in tensors], 1)
        values = module(positive, torch.zeros_like(positive)).gather(1, own_root)[:, 0]
        return values if in_logs else values.log()

    return log_prob


def _klay_nodes(theirs: Any, ours: Circuit, roots: list[int], columns: Any) -> dict[int, Any]:
    """Add what lies under some roots to KLay's circuit, and return its node for each slot."""
    needed = set(roots)
    for slot in reversed(range(ours.first_node, ours.first_node + ours.node_count)):
        if slot in needed:
            edges = slice(*ours.edge_starts[slot - ours.first_node :][:2])
            needed.update(ours.left[edges].tolist(), ours.right[edges].tolist())
    nodes = {ONE: theirs.true_node()}
    for slot in sorted(needed - {ONE}):
        if slot < ours.first_node:
            own = ours.leaf_columns[slice(*ours.leaf_starts[slot - FIRST_LEAF :][:2])]
            parts = [theirs.literal_node(column + 1) for column in columns[own].tolist()]
        else:
            edges = slice(*ours.edge_starts[slot - ours.first_node :][:2])
            pairs = zip(ours.left[edges].tolist(), ours.right[edges].tolist(), strict=True)
            parts = [theirs.and_node([nodes[left], nodes[right]]) for left, right in pairs]
        nodes[slot] = theirs.or_node(parts)
    return nodes


def _program(problem: Problem) -> str:
    """Return the problem in DeepProbLog's language, with the query `answer(Tensors..., Y)`."""
    tensors = [f"X{i}" for i in range(problem.logits[0].shape[1])]
    head = f"answer({', '.join(tensors)}, Y)"
    if problem.case.name != "chain":
        first, second = (", ".join(half) for half in np.split(np.array(tensors), 2))
        return (RULES / "digits.pl").read_text() + f"{head} :- addition([{first}], [{second}], Y)."
    program, all_hops = problem.reasoner._kb._program, f"hops({', '.join(tensors)})"
    classes = ", ".join(map(str, program.inputs["hop"].classes or ()))
    return "\n".join(
        [
            f"nn(net, [X], Y, [{classes}]) :: hop(X, Y).",
            *(f"kin({all_hops}, {i}, {i + 1}, R) :- hop({x}, R)." for i, x in enumerate(tensors)),
            *(f"composes({a}, {b}, {c})." for _, a, b, c, _ in compositions(program)),
            "kin(Hops, I, K, C) :- composes(A, B, C), L is I + 1, H is K - 1, between(L, H, J),",
            "    kin(Hops, I, J, A), kin(Hops, J, K, B).",
            f"{head} :- kin({all_hops}, 0, {problem.case.size}, Y).",
        ]
    )


def deepproblog(problem: Problem) -> LogProb:
    """The exact engine with its cache, so that each label is compiled once."""
    from deepproblog.engines import ExactEngine
    from deepproblog.model import Model
    from deepproblog.network import Network
    from deepproblog.query import Query
    from problog.logic import Constant, Term

    [logits] = problem.logits
    count = logits.shape[1]
    text = _program(problem)
    model = Model(text, [Network(torch.nn.Softmax(-1), "net", batching=True)], load=False)
    model.set_engine(ExactEngine(model), cache=True)
    source: dict[Any, torch.Tensor] = {}
    model.add_tensor_source("data", source)
    slots = [Term(f"p{i}") for i in range(count)]
    queries = [
        Query(
            Term("answer", *slots, Constant(y) if isinstance(y, int) else Term(y)),
            {
                slot: Term("tensor", Term("data", Constant(row * count + i)))
                for i, slot in enumerate(slots)
            },
        )
        for row, y in enumerate(problem.y)
    ]

    def log_prob() -> torch.Tensor:
        source.update({(Constant(n),): row for n, row in enumerate(logits.flatten(0, 1))})
        return torch.stack(
            [next(iter(found.result.values())) for found in model.solve(queries)]
        ).log()

    return log_prob


def clingo_grounded(text: str) -> Any:
    import clingo

    control = clingo.Control()
    control.add(text)
    control.ground()
    return control


def clingo_asker(facts: str) -> Asker:
    """Keeps the facts, and grounds a rule for each word that was rewritten by hand for demand."""
    import clingo

    control = clingo_grounded(facts)
    rules = "above(w, Y) :- under(w, Y). above(w, Z) :- above(w, Y), under(Y, Z)."
    control.add("ask", ["w"], rules)

    def ask(query: str) -> dict[str, float]:
        word = clingo.Function(query[len("above(") : query.index(",")])
        control.ground([("ask", [word])])
        atoms = (atom.symbol for atom in control.symbolic_atoms.by_signature("above", 2))
        return {str(atom): 1.0 for atom in atoms if atom.arguments[0] == word}

    return ask


def problog_asker(text: str) -> Asker:
    """Reads the program once, and compiles each query to an SDD."""
    from problog import get_evaluatable
    from problog.engine import DefaultEngine
    from problog.logic import Term
    from problog.program import PrologString

    database = DefaultEngine().prepare(PrologString(text))

    def ask(query: str) -> dict[str, float]:
        queries = [Term.from_string(query)] if query else None
        ground = DefaultEngine().ground_all(database, queries=queries)
        found = get_evaluatable("sdd").create_from(ground).evaluate()
        return {str(atom): chance for atom, chance in found.items() if chance}

    return ask


def _problog_timed(text: str) -> tuple[float, dict[str, float]]:
    problog_asker("a. query(a).")("")
    started = time.perf_counter()
    answers = problog_asker(text)("")
    return time.perf_counter() - started, answers


def problog_within(text: str, seconds: float) -> tuple[float, dict[str, float]] | None:
    """Return the seconds and the answers, or None if it takes longer."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(_problog_timed, [text]).get(seconds)
        except multiprocessing.TimeoutError:
            return None
