"""Reads MNIST, as Keras's `mnist.npz` or as the four IDX files."""

import gzip
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ruleengine import Error

from ..files import fetched

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
_IDX_NAMES = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")
_UNREADABLE = (OSError, ValueError, KeyError, EOFError, IndexError, zipfile.BadZipFile, zlib.error)

Digits = tuple[Tensor, Tensor]


def load_mnist(data: Path | None) -> tuple[Digits, Digits]:
    """Return the training and the test pictures, each with their labels."""
    data = data or fetched(URL, SHA256)
    files = [data] if data.is_file() else sorted(path for path in data.rglob("*") if path.is_file())
    # Mirrors differ in letter case, in `.` or `-`, and in whether they are gzipped.
    named = {re.sub(r"\.gz$", "", path.name.lower()).replace(".", "-"): path for path in files}
    if archive := data if data.suffix.lower() == ".npz" else named.get("mnist-npz"):
        try:
            with np.load(archive) as arrays:
                parts = [arrays[key] for key in ("x_train", "y_train", "x_test", "y_test")]
        except (*_UNREADABLE, TypeError):
            expected = "expected x_train, y_train, x_test and y_test"
            raise Error(f"{archive} is damaged: {expected}") from None
        return _checked(parts[0], parts[1], archive), _checked(parts[2], parts[3], archive)
    for name in _IDX_NAMES:
        if f"{name}-ubyte" not in named:
            raise Error(f"{data} has neither mnist.npz nor {name}-ubyte; the former is at {URL}")
    paths = [named[f"{name}-ubyte"] for name in _IDX_NAMES]
    parts = list(map(_read_idx, paths))
    return _checked(parts[0], parts[1], paths[0]), _checked(parts[2], parts[3], paths[2])


def _read_idx(path: Path) -> NDArray[np.uint8]:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw
        shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * raw[3]).reshape(shape)
    except _UNREADABLE:
        raise Error(f"{path} is damaged: expected a whole IDX file") from None


def _checked(pictures: NDArray[np.uint8], labels: NDArray[np.uint8], path: Path) -> Digits:
    if (
        pictures.dtype != np.uint8
        or labels.ndim != 1
        or pictures.shape != (len(labels), 28, 28)
        or not np.isin(labels, range(10)).all()
    ):
        raise Error(f"{path}: expected pictures of 28 by 28 bytes, each with a label from 0 to 9")
    return torch.tensor(pictures), torch.tensor(labels).long()
