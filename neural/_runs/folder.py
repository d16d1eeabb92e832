"""Gives a run a folder that no other run is using."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from ... import Error
from ..._files import remove_partial_files, require_writable
from .._training import checkpoint, ranks

_LOCK = ".lock"


class Folder(NamedTuple):
    """`saved` is the checkpoint of the run to resume."""

    path: Path
    saved: dict[str, Any] | None


@contextmanager
def run_folder(out: Path | None, name: str, resume: bool) -> Iterator[Folder]:
    """Without `out`, it is the next free one for `name` in `runs/`, or to resume, the last."""
    with ranks.joined(), ExitStack() as held:
        if ranks.rank() == 0:
            out = held.enter_context(_claimed(out, name, resume))
        path, has_started = ranks.gathered((out, out and (out / checkpoint.NAME).exists()))[0]
        assert path
        if has_started and not resume:
            advice = "add --resume to continue it, or choose another --out"
            raise Error(f"{path} already holds a run; {advice}")
        if resume and not has_started:
            ranks.say(f"{path} holds no finished epoch, so the run starts from the first")
        yield Folder(path, checkpoint.load(path) if has_started else None)


@contextmanager
def _claimed(out: Path | None, name: str, resume: bool) -> Iterator[Path]:
    """The lock ends with its process. A new folder is removed again if nothing was written."""
    if out and out.exists() and not out.is_dir():
        raise Error(f"--out {out}: expected a folder")
    require_writable(out or Path("runs"))
    folders = (Path("runs", f"{name}-{number}" if number > 1 else name) for number in count(1))
    if out is None and resume:
        out = [next(folders), *takewhile(Path.exists, folders)][-1]
    is_new = out is None or _make(out)
    out = out or next(filter(_make, folders))
    with (out / _LOCK).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"another run is training in {out}; choose another --out") from None
        except OSError:
            pass  # the file system has no locks
        try:
            remove_partial_files(out)
            yield out
        finally:
            with suppress(OSError):
                (out / _LOCK).unlink()
                if is_new:
                    out.rmdir()


def _make(folder: Path) -> bool:
    """Return whether this call made it, which is true for just one of two runs that race."""
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    return True
