"""The file of saved circuits: a ZIP of JSON and raw arrays, with a version and a checksum."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._circuit.circuit import FIRST_LEAF, ZERO, Circuit
from .._diagnostics import Error
from .._files import replacing
from .._ground.arrays import Floats, Ints

FORMAT, VERSION = "ruleengine-circuits", 4
_MAX_BYTES = 4 << 30


class StoredCircuit(NamedTuple):
    column_starts: Ints
    circuit: Circuit | None
    logits: Floats  # of its choices
    described: dict[str, Any]  # what else is known of it, as JSON


def write(path: Path, contents: dict[str, Any], entries: Sequence[StoredCircuit]) -> None:
    blobs, cases = [], []
    for column_starts, circuit, logits, described in entries:
        indices: Sequence[Any] = circuit[:9] if circuit else [column_starts]
        blobs += [array.astype("<i4").tobytes() for array in indices]
        blobs.append(logits.astype("<f8").tobytes())
        flags = {"smooth": circuit.smooth, "cyclic": circuit.cyclic} if circuit else {}
        cases.append(described | flags | {"lengths": [*map(len, indices), len(logits)]})
    text, blob = json.dumps(contents | {"cases": cases}).encode(), b"".join(blobs)
    header = {"format": FORMAT, "version": VERSION, "sha256": digest(text + blob)}
    with (
        replacing(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("contents.json", text)
        archive.writestr("arrays.bin", blob)


def read(path: Path) -> tuple[dict[str, Any], list[StoredCircuit]]:
    """A damaged file raises ValueError, or whatever ZIP, JSON or NumPy raise on it."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
            raise Error(f"{path} unpacks to more than the limit of {_MAX_BYTES:,} bytes")
        header = json.loads(archive.read("header.json"))
        if header["format"] == FORMAT and (version := header["version"]) > VERSION:
            raise Error(f"{path} has format version {version}; upgrade ruleengine to read it")
        text, blob = archive.read("contents.json"), archive.read("arrays.bin")
    if header["format"] != FORMAT or header["sha256"] != digest(text + blob):
        raise ValueError
    contents, entries, offset = json.loads(text), [], 0
    for case in contents["cases"]:
        arrays: list[Any] = []
        kinds = ["<i4"] * (9 if "smooth" in case else 1) + ["<f8"]
        for kind, length in zip(kinds, case["lengths"], strict=True):
            arrays.append(np.frombuffer(blob, kind, length, offset).astype(kind[1:]))
            offset += arrays[-1].nbytes
        circuit = None
        if "smooth" in case:
            circuit = Circuit._make([*arrays[:-1], bool(case["smooth"]), bool(case["cyclic"])])
        starts = arrays[0]
        if starts[0] != 0 or (np.diff(starts) <= 0).any() or (circuit and not _is_sound(circuit)):
            raise ValueError
        entries.append(StoredCircuit(starts, circuit, arrays[-1], case))
    return contents, entries


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _is_sound(c: Circuit) -> bool:
    """The kernels check no bounds, so every index is checked here, whatever the checksum says."""
    slots, variables = c.first_node + c.node_count, len(c.column_starts) - 1
    runs = [
        (c.leaf_starts, len(c.leaf_columns)),
        (c.level_starts, c.node_count),
        (c.edge_starts, len(c.left)),
    ]
    indices = [(c.leaf_variable, variables), (c.left, slots), (c.right, slots), (c.roots, slots)]
    if not (
        all(
            starts[0] == 0 and starts[-1] == end and (starts[1:] > starts[:-1]).all()
            for starts, end in runs
        )
        and all(((array >= 0) & (array < end)).all() for array, end in indices)
        and (len(c.leaf_starts), len(c.right)) == (len(c.leaf_variable) + 1, len(c.left))
    ):
        return False
    owner = np.repeat(c.leaf_variable, np.diff(c.leaf_starts))
    if (
        (c.leaf_columns < c.column_starts[owner]) | (c.leaf_columns >= c.column_starts[owner + 1])
    ).any():
        return False
    levels = np.repeat(np.arange(len(c.level_starts) - 1), np.diff(c.level_starts))
    level_of = np.concatenate([np.full(c.first_node, -1), levels])
    own = np.repeat(levels, np.diff(c.edge_starts))
    if not c.smooth:
        return c.cyclic or bool((np.maximum(level_of[c.left], level_of[c.right]) < own).all())
    if c.cyclic or ((c.left < FIRST_LEAF) | (c.left >= c.first_node)).any():
        return False
    decided = c.leaf_variable[c.left - FIRST_LEAF]
    by_level = decided[c.edge_starts[c.level_starts[:-1]]]
    return bool(
        (decided == by_level[own]).all()
        and len(np.unique(by_level)) == len(by_level)
        and len(by_level) in (0, variables)
        and ((level_of[c.right] == own - 1) & ((c.right == 1) | (own > 0))).all()
        and (
            (c.roots == ZERO)
            | ((level_of[c.roots] == variables - 1) & ((c.roots == 1) | (variables > 0)))
        ).all()
    )
