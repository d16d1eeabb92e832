"""Times calls, and keeps the raw timings that a table is made from."""

import time
from collections.abc import Callable, Mapping

Table = list[list[str]]
Run = Callable[[], object]
# By label, in seconds: the fastest call of each round.
RAW: dict[str, list[float]] = {}


def _fastest(run: Run, budget: float, least: int) -> float:
    times: list[float] = []
    spent = 0.0
    while spent < budget or len(times) < least:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
        spent += times[-1]
    return min(times)


def kept(label: str, seconds: list[float]) -> float:
    RAW[label] = [float(f"{each:.4g}") for each in seconds]
    return min(seconds)


def best_of_each(label: str, runs: Mapping[str, Run], rounds: int = 5) -> list[float]:
    """Warm the runs up, then time them in turns, since a shared machine's speed drifts."""
    for run in runs.values():
        run()
    times = [[_fastest(run, 0.1, 1) for run in runs.values()] for _ in range(rounds)]
    columns = zip(runs, zip(*times, strict=True), strict=True)
    return [kept(f"{label}: {name}", list(column)) for name, column in columns]


def best_seconds(label: str, run: Run, rounds: int = 3) -> float:
    return best_of_each(label, {"ours": run}, rounds)[0]


def cold_seconds(label: str, run: Run, rounds: int = 2) -> float:
    """For work that keeps nothing between calls, and so needs no warming up."""
    return kept(label, [_fastest(run, 0, 1) for _ in range(rounds)])


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1e3:.2g} ms"
