"""Finds a data set's files, plain or gzipped."""

from pathlib import Path

from ... import Error


def files_in(folder: Path) -> dict[str, Path]:
    """Return a folder's files by lower-case name without `.gz`. A plain one hides its archive."""
    if not folder.is_dir():
        raise Error(f"--data {folder}: expected a folder")
    paths = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    return dict(sorted({p.name.lower().removesuffix(".gz"): p for p in reversed(paths)}.items()))
