"""The checkpoint file: versioned, written atomically, and read without running code."""

import io
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import torch

from ... import Error
from ..._files import replacing
from ..._storage.checkpoints import VERSION, upgraded_checkpoint

NAME = "checkpoint.pt"
_FORMAT = "ruleengine-checkpoint"


def save(folder: Path, contents: dict[str, Any]) -> None:
    # In memory first, since torch's writer hides why a file cannot be written.
    write(folder, packed(contents))


def packed(contents: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    torch.save({"format": _FORMAT, "version": VERSION, **contents}, file)
    return file.getvalue()


def write(folder: Path, data: bytes) -> None:
    with replacing(folder / NAME) as file:
        file.write(data)


def load(run: Path) -> dict[str, Any]:
    path = run if run.is_file() else run / NAME
    if not path.is_file():
        raise Error(f"{path}: no such file; expected a folder that `ruleengine train` wrote")
    with path.open("rb") as file:
        return unpacked(file, path)


def unpacked(file: BinaryIO, path: Path) -> dict[str, Any]:
    """`path` is what messages call it."""
    try:
        # torch.load does not compare the checksums that the archive carries.
        with zipfile.ZipFile(file) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        file.seek(0)
        contents: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
    except Exception:  # the reader fails in many ways on foreign bytes
        raise Error(f"{path} is damaged, or is not a checkpoint; train again") from None
    if not isinstance(contents, dict) or contents.get("format") != _FORMAT:
        raise Error(f"{path} is not a ruleengine checkpoint")
    if (version := contents.get("version")) not in range(1, VERSION + 1):
        raise Error(f"{path} has format version {version}; upgrade ruleengine to read it")
    if not contents.keys() >= {"settings", "weights", "optimiser", "progress"}:
        raise Error(f"{path} is damaged: parts of the run are missing; train again")
    return upgraded_checkpoint(contents)


def restore(module: torch.nn.Module, weights: dict[str, Any], run: Path) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError:
        cause = "do not fit the task's network"
        raise Error(f"the weights in {run} {cause}; has it changed?") from None
