"""Finds a data set's files, or fetches them into the user's cache."""

import gzip
import hashlib
import http.client
import io
import os
import shutil
import urllib.request
import zlib
from pathlib import Path

import platformdirs
from tqdm import tqdm

from ruleengine import Error


def beside(module: str, name: str) -> str:
    """Return the path of a file in the folder of a module's `__file__`."""
    return str(Path(module).with_name(name))


def files_in(folder: Path) -> dict[str, Path]:
    """Return a folder's files by lower-case name without `.gz`. A plain one hides its archive."""
    if not folder.is_dir():
        raise Error(f"--data {folder}: expected a folder")
    paths = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    return dict(sorted({p.name.lower().removesuffix(".gz"): p for p in reversed(paths)}.items()))


def text_of(path: Path) -> str:
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opened(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except (OSError, EOFError, UnicodeDecodeError, zlib.error) as error:
        raise Error(f"cannot read {path}: {error}") from None


def fetched(url: str, sha256: str) -> Path:
    """Return the cached copy of a file, downloading it if it is missing or damaged."""
    path = platformdirs.user_cache_path("ruleengine") / url.rpartition("/")[2]
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    by_hand = "download it yourself and name its folder with --data"
    content = io.BytesIO()
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            size = int(response.headers.get("Content-Length", 0)) or None
            label = f"downloading {path.name}"
            with tqdm.wrapattr(response, "read", size, desc=label, disable=None) as source:
                shutil.copyfileobj(source, content)
    except (OSError, http.client.HTTPException) as error:
        raise Error(f"cannot download {url}: {error}; {by_hand}") from None
    if hashlib.sha256(content.getbuffer()).hexdigest() != sha256:
        raise Error(f"{url} does not match its checksum; try again, or {by_hand}")
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content.getbuffer())
        return partial.replace(path)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; {by_hand}") from None
    finally:
        if partial.exists():
            partial.unlink()
