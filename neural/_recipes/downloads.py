"""Fetches a data set into the user's cache, and checks it."""

import hashlib
import http.client
import io
import shutil
import urllib.request
from pathlib import Path

import platformdirs
from tqdm import tqdm

from ... import Error
from ..._engine.plugin import replacing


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
            with tqdm.wrapattr(response, "read", size, desc=f"downloading {path.name}") as source:
                shutil.copyfileobj(source, content)
    except (OSError, http.client.HTTPException) as error:
        raise Error(f"cannot download {url}: {error}; {by_hand}") from None
    if hashlib.sha256(content.getbuffer()).hexdigest() != sha256:
        raise Error(f"{url} does not match its checksum; try again, or {by_hand}")
    with replacing(path) as file:
        file.write(content.getbuffer())
    return path
