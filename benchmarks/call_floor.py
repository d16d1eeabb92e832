"""Small training steps, beside the least that any `autograd.Function` in Python costs."""

import random
from functools import partial
from itertools import pairwise
from typing import Any

import pages
import torch
from problems import Case, Problem, problem
from timing import Run, Table, best_of_each

import ruleengine
from ruleengine.neural import Keyed, Reasoner

CASES = [
    Case("addition", 2),
    Case("addition", 2, batch=1),
    Case("chain", 2),
    Case("chain", 2, batch=1),
    Case("total", 2, shortest=2),
    Case("total", 2, batch=1, shortest=2),
    Case("noisy_addition", 2),
    Case("noisy_addition", 2, batch=1),
]
_REACH = """neural edge(any, any) -> {open, shut}. facts start/1. facts goal/1.
output found/0. reach(X) :- start(X).
reach(Y) :- reach(X), edge(X, Y, open). found :- goal(X), reach(X)."""
_TWO_OUTPUTS = """neural digit(int) -> 0..9. output total/1. output largest/1.
total(S) :- S is sum(D, I : digit(I, D)). largest(M) :- M is max(D, I : digit(I, D))."""


class _Empty(torch.autograd.Function):
    """Returns tensors that were made beforehand."""

    @staticmethod
    def forward(ctx: Any, made: list[torch.Tensor], *logits: torch.Tensor) -> torch.Tensor:
        values, *ctx.gradients = made
        return values.clone()

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        seeds = upstream.view(-1, 1, 1)
        return None, *(gradient * seeds for gradient in ctx.gradients)


def _empty_step(task: Problem) -> Run:
    """Autograd adds up the samples' gradients of a weight that they share."""
    size = task.case.batch
    shapes = [own.shape if own.dim() == 3 else (size, 1, len(own)) for own in task.logits]
    made = [torch.zeros(size), *map(torch.zeros, shapes)]
    return partial(task.step, partial(_Empty.apply, made, *task.logits))


def _keyed(batch: int) -> Problem:
    """Each sample is its own small graph, with its own names."""
    dice, keys, starts, goals = random.Random(0), [], [], []
    for sample in range(batch):
        names = [f"town{sample}_{number}" for number in range(5)]
        edges = set(pairwise(names))
        edges |= {(dice.choice(names), dice.choice(names)) for _ in range(3)}
        keys.append(sorted(edges))
        starts.append(names[:1])
        goals.append(names[-1:])
    logits = torch.randn(batch, 7, 2, requires_grad=True)
    reasoner = Reasoner(ruleengine.loads(_REACH))
    task = Problem(Case("keyed graphs", 5, batch), reasoner, {"edge": logits}, None, [True] * batch)
    arguments = {"edge": Keyed(keys, logits), "start": starts, "goal": goals}
    task.ours = lambda: reasoner(**arguments).log_prob(task.y)  # type: ignore[method-assign]
    return task


def call_floor() -> Table:
    table = [["program", "the call has", "batch", "a step", "an empty step", "ratio"]]
    for task in [*map(problem, CASES), _keyed(64), _keyed(1)]:
        case = task.case
        runs = {"ours": partial(task.step, task.ours), "empty": _empty_step(task)}
        form = task.form if case in CASES else "`Keyed`, `facts`"
        ours, empty = best_of_each(f"floor of {case.label}, {form}, batch {case.batch}", runs)
        times = [f"{seconds * 1e6:,.0f} µs" for seconds in (ours, empty)]
        table.append([case.label, form, str(case.batch), *times, f"{ours / empty:.1f}×"])
    return table


def _two_outputs(digits: int, batch: int) -> dict[str, Run]:
    kb = ruleengine.loads(_TWO_OUTPUTS)
    both, alone = Reasoner(kb), {name: Reasoner(kb, output=name) for name in kb.outputs}
    logits = torch.randn(batch, digits, 10, requires_grad=True)
    true = torch.randint(10, (batch, digits))
    y = {"total": true.sum(1).tolist(), "largest": true.amax(1).tolist()}

    def jointly() -> None:
        both(digit=logits).log_prob(y).sum().backward()

    def each_alone() -> None:
        answers = both(digit=logits)
        total, largest = (answers[name].log_prob(own) for name, own in y.items())
        (total + largest).sum().backward()

    def two_reasoners() -> None:
        total, largest = (alone[name](digit=logits).log_prob(own) for name, own in y.items())
        (total + largest).sum().backward()

    return {"jointly": jointly, "each alone": each_alone, "two Reasoners": two_reasoners}


def several_outputs() -> Table:
    table = [["digits", "batch", "jointly", "each alone", "two Reasoners"]]
    for digits, batch in [(2, 1), (2, 64), (2, 1024), (5, 64), (20, 64)]:
        times = best_of_each(
            f"two outputs, {digits} digits, batch {batch}", _two_outputs(digits, batch)
        )
        table.append([str(digits), f"{batch:,}", *(f"{each * 1e6:,.0f} µs" for each in times)])
    return table


SECTIONS = [call_floor, several_outputs]

if __name__ == "__main__":
    print(pages.markdown(call_floor()))
