"""Reads HWF, the handwritten formulas of Li et al. (2020), in its official layout."""

import json
import re
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ruleengine import Error
from ruleengine.neural.networks import open_grey

from ..handwriting import framed

SYMBOLS = "123456789+-*/"
SIDE, BOX = 28, 24
STROKE = 3 / 47
_WHERE = (
    "get HWF.zip from https://github.com/liqing-ustc/NGS, "
    "unpack it, and name its folder with --data"
)
_STORED_SIDE = 45
# The values are stored as floats; no formula of up to 9 symbols has a larger denominator.
_MAX_DENOMINATOR = 9**5


class Written(NamedTuple):
    rows: list[int]  # of its pictures
    symbols: list[int]
    value: Fraction


class Hwf(NamedTuple):
    pictures: Tensor  # each different picture once
    train: list[Written]
    test: list[Written]


def load_hwf(data: Path | None) -> Hwf:
    if data is None:
        raise Error(f"this task needs the HWF data: {_WHERE}")
    root = data / "data" if (data / "data" / "expr_train.json").is_file() else data
    by_path: dict[str, int] = {}
    by_content: dict[bytes, int] = {}

    def row_of(name: str) -> int:
        if name not in by_path:
            picture = open_grey(root / "Handwritten_Math_Symbols" / name.replace("\\", "/"))
            content = picture.resize((_STORED_SIDE, _STORED_SIDE)).tobytes()
            by_path[name] = by_content.setdefault(content, len(by_content))
        return by_path[name]

    train, test = (
        [
            Written(list(map(row_of, names)), symbols, value)
            for names, symbols, value in _formulas(path)
        ]
        for path in (root / "expr_train.json", root / "expr_test.json")
    )
    stored = torch.tensor(np.frombuffer(b"".join(by_content), np.uint8)).view(
        -1, _STORED_SIDE, _STORED_SIDE
    )
    # The strokes are one pixel wide, and would fade when scaled down.
    thick = (
        functional.max_pool2d(functional.pad(255.0 - part, [2] * 4), 3, 1)
        for part in stored.split(2048)
    )
    return Hwf(torch.cat([framed(part, SIDE, BOX).round().byte() for part in thick]), train, test)


def _formulas(path: Path) -> list[tuple[list[str], list[int], Fraction]]:
    try:
        entries = json.loads(path.read_bytes())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}; {_WHERE}") from None
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is damaged: {error}") from None
    if not isinstance(entries, list) or not entries:
        raise Error(f"{path}: expected a list of formulas")
    formulas = []
    for number, entry in enumerate(entries, 1):
        try:
            names, text = entry["img_paths"], entry["expr"]
            value = Fraction(entry["res"]).limit_denominator(_MAX_DENOMINATOR)
            if not re.fullmatch(r"[1-9]([-+*/][1-9])*", text) or list(map(type, names)) != [
                str
            ] * len(text):
                raise ValueError
        except (KeyError, TypeError, ValueError, ArithmeticError):
            wanted = "`expr`, one of `img_paths` for each of its symbols, and a number as `res`"
            raise Error(f"{path}: formula {number}: expected {wanted}") from None
        formulas.append((names, list(map(SYMBOLS.index, text)), value))
    return formulas


def pools(formulas: list[Written]) -> list[list[int]]:
    """Return the different pictures of each symbol. One filed under two symbols keeps the first."""
    symbol_of: dict[int, int] = {}
    for formula in formulas:
        for row, symbol in zip(formula.rows, formula.symbols, strict=True):
            symbol_of.setdefault(row, symbol)
    found = [
        [row for row, own in symbol_of.items() if own == symbol] for symbol in range(len(SYMBOLS))
    ]
    for sign, rows in zip(SYMBOLS, found, strict=True):
        if not rows:
            raise Error(f"expected pictures of every symbol in the data, but `{sign}` has none")
    return found
