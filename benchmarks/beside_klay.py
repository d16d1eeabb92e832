"""A training step on both back ends, beside KLay's four set-ups.

Run as a script, it times the torch back end and KLay on a device: beside_klay.py cuda. There it
leaves out the set-ups with `torch.compile`, which take minutes to prepare.
"""

import statistics
import sys
from functools import partial

import pages
import peers
import torch
from problems import Case, Problem, problem
from timing import Run, Table, best_of_each

CASES = [
    Case("chain", 10),
    Case("formula", 7),
    Case("digits", 2, batch=4),
    Case("digits", 1),
    Case("chain", 4),
    Case("chain", 2),
    Case("chain", 2, batch=1),
    Case("addition", 2),
    Case("addition", 2, batch=1),
    Case("long_addition", 15),
    Case("long_addition", 2),
    Case("steps", 4),
    Case("formula", 7, shortest=1),
    Case("total", 15, shortest=1),
    Case("total", 4, shortest=1),
    Case("total", 2, shortest=2),
    Case("total", 2, batch=1, shortest=2),
    Case("chain", 4, shortest=2),
    Case("noisy_addition", 2),
    Case("noisy_addition", 2, batch=1),
]


def checked_step(task: Problem, theirs: peers.LogProb) -> Run:
    """Return a peer's step, once it has shown the same values and gradients as ours."""
    torch.testing.assert_close(theirs(), task.ours(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(task.step(theirs), task.step(task.ours), atol=1e-4, rtol=1e-4)
    return partial(task.step, theirs)


def _klay_steps(task: Problem, with_compiled: bool) -> dict[str, Run]:
    """A name ends in † if that set-up's gradients are wrong."""
    torch.compiler.reset()
    steps = {}
    for semiring in ("log", "real"):
        theirs = peers.klay(task, semiring)
        steps[semiring] = checked_step(task, theirs)
        if not with_compiled:
            continue
        compiled = torch.compile(theirs)
        try:
            steps[f"{semiring}, compiled"] = checked_step(task, compiled)
        except AssertionError:
            steps[f"{semiring}, compiled†"] = partial(task.step, compiled)
    return steps


def _table(cases: list[Case], backends: list[str], device: str, with_compiled: bool) -> Table:
    table = [["program", "the call has", "batch", *backends, "KLay", "its set-up"]]
    table[0] += [f"lead of {backend}" for backend in backends]
    leads = []
    for case in cases:
        tasks = [problem(case, backend, device) for backend in backends]
        runs = {
            name: partial(each.step, each.ours) for name, each in zip(backends, tasks, strict=True)
        }
        torch.testing.assert_close(runs[backends[-1]](), runs[backends[0]](), atol=1e-4, rtol=1e-4)
        runs |= (klay := _klay_steps(tasks[0], with_compiled))
        label = f"{case.label}, {tasks[0].form or 'plain'}, batch {case.batch}"
        times = dict(zip(runs, best_of_each(label, runs), strict=True))
        fastest = min(klay, key=times.__getitem__)
        leads.append([times[fastest] / times[backend] for backend in backends])
        cells = [f"{times[name] / case.batch * 1e6:,.1f}" for name in [*backends, fastest]]
        row = [case.label, tasks[0].form, f"{case.batch:,}", *cells, fastest]
        table.append(row + [f"{lead:.1f}×" for lead in leads[-1]])
        print(*table[-1], sep=" | ", file=sys.stderr)
    means = [f"{statistics.geometric_mean(column):.1f}×" for column in zip(*leads, strict=True)]
    return [*table, ["geometric mean", *[""] * (4 + len(backends)), *means]]


def against_klay() -> Table:
    return _table(CASES, ["numba", "torch"], "cpu", with_compiled=True)


SECTIONS = [against_klay]

if __name__ == "__main__":
    at_64 = [case for case in CASES if case.batch == 64]
    sized = [case._replace(batch=batch) for case in at_64 for batch in (64, 4096)]
    print(pages.markdown(_table(sized, ["torch"], sys.argv[1], with_compiled=False)))
