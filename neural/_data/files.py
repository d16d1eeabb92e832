"""Finds and reads a data set's text files, plain or gzipped."""

import gzip
import zlib
from pathlib import Path

from ... import Error


def files_in(folder: Path) -> dict[str, Path]:
    """Return a folder's files by lower-case name without `.gz`. A plain one hides its archive."""
    if not folder.is_dir():
        raise Error(f"--data {folder}: expected a folder")
    paths = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    return dict(sorted({p.name.lower().removesuffix(".gz"): p for p in reversed(paths)}.items()))


def read_text(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            return str(file.read())
    except UnicodeDecodeError:
        raise Error(f"{path} is not UTF-8; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise Error(f"cannot read {path}: {error}") from None
