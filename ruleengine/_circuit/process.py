"""Keeps one compiler process alive, and stops it when it runs past its time."""

import atexit
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._children import start_child
from .._diagnostics import Error
from .._limits import count_delegated, work_seconds

Rivals = Callable[[], list[list[int]]]
# Where the system has timers of processor time, these are how they end the compiler.
_HAS_TIMERS = hasattr(signal, "setitimer")
_STALLED, _OUT_OF_TIME = (-signal.SIGVTALRM, -signal.SIGPROF) if _HAS_TIMERS else (None, None)

# Under a limit this small, an operation that stalls is past it. And a compiler that gave up by
# itself holds little memory, so it need not start again.
_FEW_NODES = 200_000
_EARLY = 0.001  # seconds; the least time that a job gets


class OverBudgetError(Exception):
    """The compiler passed this field of `Limits`, while working on the rule with this tag."""

    def __init__(self, limit: str, tag: int) -> None:
        self.limit, self.tag = limit, tag


@dataclass
class _JobProgress:
    furthest: tuple[int, int] = (0, 0)  # the groups that some order has solved, and the next's tag
    turn: tuple[int, int] = (0, 0)  # the order that is running, and its budget


class _Compiler:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self.process is None or self.process.poll() is not None:
            self.stop()
            # A plain script, not `multiprocessing`: that needs a `__main__` guard and no daemon.
            worker = str(Path(__file__).with_name("worker.py"))
            self.process = start_child([sys.executable, "-P", "-S", worker])
            _send(self.process, list(map(str, sys.path)))
        return self.process

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            with contextlib.suppress(OSError), self.process:
                pass
            self.process = None

    def run(self, job: dict[str, Any], rivals: Rivals) -> Any:
        """An order that stalls takes the process with it, and sits out some turns of the next."""
        deadline, progress = work_seconds() + job["seconds"], _JobProgress()
        job = job | {"benched": {}, "is_small": job["max_nodes"] <= _FEW_NODES}
        while True:
            kind, content = self._attempt(job, rivals, deadline - work_seconds(), progress)
            if kind == "done":
                return content
            if kind == "over-budget" and job["is_small"]:
                raise OverBudgetError("nodes", progress.furthest[1])
            process = self.process
            self.stop()
            if kind == "failed":
                raise Error(f"the SDD compiler failed: {content}")
            has_turns_left = job["races"] and progress.turn[1] < job["max_nodes"]
            if process is None or process.returncode != _STALLED or not has_turns_left:
                if process is not None and process.returncode == _OUT_OF_TIME:
                    count_delegated(max(0.0, deadline - work_seconds()))
                limit = "seconds" if work_seconds() >= deadline - _EARLY else "nodes"
                raise OverBudgetError(limit, progress.furthest[1])
            job["benched"] |= [progress.turn]

    def _attempt(
        self, job: dict[str, Any], rivals: Rivals, seconds: float, progress: _JobProgress
    ) -> tuple[str, Any]:
        process = self.start()
        assert process.stdout is not None
        seconds = min(max(seconds, _EARLY), 10**6)
        timer = threading.Timer(seconds, process.kill)
        if not _HAS_TIMERS:
            timer.start()
        try:
            _send(process, job | {"seconds": seconds})
            while True:
                message, spent = pickle.load(process.stdout)
                count_delegated(spent)
                match message:
                    case "at", place:
                        progress.furthest = max(progress.furthest, place)
                    case "turn", turn:
                        progress.turn = turn
                    case "rivals", _:
                        _send(process, rivals())
                    case kind, content:
                        return kind, content
        except (EOFError, OSError, pickle.UnpicklingError):
            if timer.finished.is_set():
                count_delegated(seconds)
            return "too-large", None
        except BaseException:
            self.stop()
            raise
        finally:
            timer.cancel()


def _send(process: subprocess.Popen[bytes], message: object) -> None:
    assert process.stdin is not None
    pickle.dump(message, process.stdin)
    process.stdin.flush()


# By process id, since a forked child must not share its parent's compiler.
_compilers: dict[int, _Compiler] = {}


def _own() -> _Compiler:
    return _compilers.setdefault(os.getpid(), _Compiler())


def start_early() -> None:
    """Let the compiler's process start up while this one grounds."""
    compiler = _own()
    with compiler.lock:
        compiler.start()


def run_job(job: dict[str, Any], rivals: Rivals) -> Any:
    """`rivals` gives more variable orders, if the job's own turns out to be slow."""
    compiler = _own()
    with compiler.lock:
        return compiler.run(job, rivals)


atexit.register(lambda: _own().stop())
