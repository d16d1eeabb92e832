"""What each way of inference costs and gets wrong, and what compiling costs."""

import json
import random
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import peers
import torch
from timing import Table, best_of_each, best_seconds, cold_seconds, kept, shown

import ruleengine
from ruleengine.neural import Exact, Reasoner

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))
BATCH = 32


def _markov(steps: int) -> str:
    start = "; ".join(f"0.1::at(0, {place})" for place in range(10))
    return f"""{start}.
    0.3::at(U, A); 0.7::at(U, B) :-
        between(1, {steps}, U), T is U - 1, at(T, S), A is (S + 1) mod 10, B is (S + 9) mod 10.
    P::beep(T) :- at(T, S), P is (S + 1) / 11.
    evidence(beep(0)). evidence(beep(1), false). evidence(beep(2)). query(at({steps}, 0))."""


def _hierarchy(count: int) -> str:
    return rf"""0.5::label(C) :- between(0, {count - 1}, C).
    broken :- between(1, {count - 1}, C), P is (C - 1) // 4, label(C), \+ label(P).
    evidence(broken, false). query(label(1))."""


def compiling() -> Table:
    programs = {
        "a hierarchy of 500 classes, numbered breadth first": _hierarchy(500),
        "a hierarchy of 4,000 classes": _hierarchy(4000),
        "a hidden Markov model of 6 steps": _markov(6),
        "a hidden Markov model of 50 steps": _markov(50),
        "soft transitivity among 4 towns": r"""town(T) :- between(1, 4, T).
            0.5::road(A, B) :- town(A), town(B). 0.6::wanted(A, C) :- road(A, B), road(B, C).
            gap :- wanted(A, C), \+ road(A, C). evidence(gap, false). query(road(1, 2)).""",
    }
    table = [["program", "ours", "ProbLog"]]
    for label, text in programs.items():
        ours = cold_seconds(label, lambda text=text: ruleengine.loads(text).query())
        theirs = peers.problog_within(text, 15)
        if theirs:
            torch.testing.assert_close(ruleengine.loads(text).query(), theirs[1])
        table.append([label, shown(ours), shown(theirs[0]) if theirs else "no answer in 15 s"])
    return table


def _grid(side: int) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    shapes = {"across": (side, side - 1), "down": (side - 1, side)}
    return {name: torch.randn(BATCH, *shape, requires_grad=True) for name, shape in shapes.items()}


def _step(reasoner: Reasoner, grid: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each grid's probability of being connected, and the gradient of its logarithm."""
    logs = reasoner(**grid).log_prob([True] * BATCH)
    gradients = torch.autograd.grad(logs.nan_to_num(neginf=0).sum(), list(grid.values()))
    return logs.detach().exp(), torch.cat([each.flatten(1) for each in gradients], 1)


def choosing() -> Table:
    kb, grid = ruleengine.load(EXAMPLES / "paths.rules"), _grid(5)
    table = [["inference", "first call", "a step", "mean result", "mean error", "cosine"]]
    ways = [("exact", {}), *(("sample", {"draws": n}) for n in (256, 4096)), ("auto", {})]
    ways += [("fuzzy", {}), ("top-k", {"k": 3}), ("best", {})]
    for name, options in ways:
        reasoner = Reasoner(kb, inference=name, **options)
        label = ", ".join([f"`{name}`", *(f"{key}={value}" for key, value in options.items())])
        with warnings.catch_warnings(action="ignore"):
            first = cold_seconds(f"{label}, first", partial(_step, reasoner, grid), 1)
            seconds = best_seconds(label, partial(_step, reasoner, grid))
            chances, gradients = _step(reasoner, grid)
        if name == "exact":
            exact, slopes = chances, gradients
        error = f"{(chances - exact).abs().mean():.4f}"
        if name == "sample":
            errors = (chances - exact).abs() / reasoner(**grid).standard_error([True] * BATCH)
            error += f" (at most {errors.max():.1f} standard errors)"
        cosine = torch.cosine_similarity(gradients, slopes).mean()
        cells = [shown(first), shown(seconds), f"{chances.mean():.3f}", error, f"{cosine:.2f}"]
        table.append([label, *cells])
    return table


def without_a_circuit() -> Table:
    import scene

    table, kb = [["work", "a step"]], ruleengine.load(EXAMPLES / "paths.rules")
    for side in (16, 50):
        label = f"`sample` with 1,024 draws, on a grid of {side} by {side}"
        step = partial(_step, Reasoner(kb, inference="sample"), _grid(side))
        with warnings.catch_warnings(action="ignore"):
            table.append([label, shown(best_seconds(label, step, 2))])
    shapes = {"colour_of": len(scene.COLOURS), "shape_of": len(scene.SHAPES), "left_of": 10}
    inputs = {n: torch.randn(BATCH, 10, width, requires_grad=True) for n, width in shapes.items()}
    dice = random.Random(0)

    def new_questions(inference: str) -> None:
        asked = scene.questions(BATCH, dice)
        answers = Reasoner(scene.KB, inference=inference)(**inputs, **asked)
        Exact()(answers, answers.predict()).backward()

    for name, rounds in [("fuzzy", 8), ("auto", 3)]:
        label = f"`{name}` on 32 new questions about scenes of 10 objects"
        with warnings.catch_warnings(action="ignore"):
            table.append([label, shown(cold_seconds(label, partial(new_questions, name), rounds))])
    return table


def clevr_questions(folder: Path) -> Table:
    def measured(form: str, count: int) -> dict[str, float]:
        script = Path(__file__).with_name("clevr_questions.py")
        return json.loads(
            subprocess.check_output([sys.executable, script, folder, form, str(count)])
        )

    ways = {"as a term": "terms", "as flat facts": "flat"}
    table = [["questions", "a new one", "one seen before", "memory"]]
    runs: dict[str, list[dict[str, float]]] = {f"512, {label}": [] for label in ways}
    for _ in range(3):
        for label, way in ways.items():
            runs[f"512, {label}"].append(measured(way, 512))
    runs["8,000, as a term"] = [measured("terms", 8000)]
    for label, rounds in runs.items():
        times = [kept(f"{label}: {key}", [run[key] for run in rounds]) for key in ("new", "seen")]
        table.append([label, *map(shown, times), f"{rounds[0]['megabytes']:.0f} MB"])
    return table


def learnt_rules(folder: Path) -> Table:
    script, table = (
        Path(__file__).with_name("learnt_rules.py"),
        [["inference", "a query", "memory"]],
    )
    for inference in ("fuzzy", "proofs"):
        command = [sys.executable, script, folder, inference, "3200"]
        run = json.loads(subprocess.check_output(command))
        seconds = kept(inference, [run["seconds"]])
        table.append([f"`{inference}`", shown(seconds), f"{run['megabytes']:.0f} MB"])
    return table


def capped_count() -> Table:
    def first_gradient() -> None:
        kb = ruleengine.loads("neural p(int). output o/0. o :- N is count(I : p(I)), N >= 5.")
        logits = torch.randn(64, 1000, requires_grad=True)
        Reasoner(kb)(p=logits).log_prob([True] * 64).sum().backward()

    label = "at least 5 of 1,000"
    seconds = cold_seconds(label, first_gradient)
    return [["work", "from the rules to the first gradient"], [label, shown(seconds)]]


def lengths() -> Table:
    kb, logits = ruleengine.load(EXAMPLES / "tags.rules"), torch.randn(BATCH, 128, 9)
    torch.manual_seed(0)
    mixed, table = torch.randint(5, 129, (20, BATCH)), [["batches of 32", "from cold", "a step"]]

    def steps(reasoner: Reasoner, batches: torch.Tensor) -> None:
        for own in batches:
            tag = logits[:, : own.max()].clone().requires_grad_()
            reasoner(tag=tag, lengths={"tag": own}).log_evidence.sum().backward()

    cases = {"one, of length 128": mixed[:1] * 0 + 128, "20, of lengths 5 to 128": mixed}
    runs = {label: partial(steps, Reasoner(kb), batches) for label, batches in cases.items()}
    for (label, batches), warm in zip(cases.items(), best_of_each("warm", runs), strict=True):
        cold = cold_seconds(label, lambda batches=batches: steps(Reasoner(kb), batches))
        table.append([label, shown(cold), shown(warm / len(batches))])
    return table


SECTIONS = [compiling, choosing, without_a_circuit, capped_count, lengths]
