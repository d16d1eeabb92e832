"""Keeps one compiler process alive, and stops it when it runs past its time."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from .._diagnostics import Error


class OverBudgetError(Exception):
    """The compiler passed this field of `Limits`, while working on the rule with this tag."""

    def __init__(self, limit: str, tag: int) -> None:
        self.limit, self.tag = limit, tag


class _Compiler:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self.process is None or self.process.poll() is not None:
            self.stop()
            # A plain script, not `multiprocessing`: that needs a `__main__` guard and no daemon.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-S", str(Path(__file__).with_name("worker.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            _send(self.process, list(map(str, sys.path)))
        return self.process

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            with contextlib.suppress(OSError), self.process:
                pass
            self.process = None

    def run(self, job: dict[str, Any]) -> Any:
        process, tag = self.start(), 0
        assert process.stdout is not None
        deadline = time.monotonic() + job["seconds"]
        timer = threading.Timer(min(job["seconds"], threading.TIMEOUT_MAX), process.kill)
        timer.start()
        try:
            _send(process, job)
            while (reply := pickle.load(process.stdout))[0] == "at":
                tag = reply[1]
        except (EOFError, OSError, pickle.UnpicklingError):
            reply = ("too-large", None)
        except BaseException:
            self.stop()
            raise
        finally:
            timer.cancel()
        if reply[0] == "done":
            return reply[1]
        self.stop()
        if reply[0] == "failed":
            raise Error(f"the SDD compiler failed: {reply[1]}")
        raise OverBudgetError("seconds" if time.monotonic() >= deadline else "nodes", tag)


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


def run_job(job: dict[str, Any]) -> Any:
    compiler = _own()
    with compiler.lock:
        return compiler.run(job)


atexit.register(lambda: _own().stop())
