"""Writing files so that a reader sees the old content or the new, never a part."""

import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._diagnostics import Error


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete, and if `durable` on disk."""
    try:
        if _is_a_stream(path):
            yield (contents := io.BytesIO())
            with path.open("ab") as stream:
                stream.write(contents.getvalue())
            return
        target = path.resolve()
        partial = target.parent / f".{uuid.uuid4().hex}.partial"
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def _is_a_stream(path: Path) -> bool:
    """`/dev/stdout` may lead to a file that the shell has open, which must stay in place."""
    is_descriptor = re.fullmatch(r"/dev/std\w+|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file() and not path.is_dir())


def require_writable(folder: Path) -> None:
    """Fail now, not after long work. The folder need not exist yet."""
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise _unwritable(folder, error) from None


def remove_partial_files(folder: Path) -> None:
    """Remove what a killed process was still writing."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        partial.unlink(missing_ok=True)


def _unwritable(path: Path, error: OSError) -> Error:
    return Error(f"cannot write {path}: {error.strerror or error}")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
