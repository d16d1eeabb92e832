"""Reads `[tool.ruleengine]` from the nearest `pyproject.toml`."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .._core.program import Program
from .._core.sizes import Sizes, sized_inputs
from .._diagnostics import CODES, Error, did_you_mean
from .._verify.search import DEFAULT_ROWS


@dataclass(frozen=True)
class ProjectSettings:
    select: tuple[str, ...] = CODES
    ignore: tuple[str, ...] = ()
    strict: bool = False
    size: Sizes = field(default_factory=dict)
    rows: int = DEFAULT_ROWS

    @property
    def codes(self) -> set[str]:
        return set(self.select) - set(self.ignore)

    def sizes_for(self, program: Program) -> Sizes:
        """One setting serves many files, so each takes the sizes of the inputs that it has."""
        free = sized_inputs(program)
        return {name: size for name, size in self.size.items() if name in free}


def known_codes(texts: Iterable[object], where: str = "") -> tuple[str, ...]:
    codes = tuple(code for text in texts for code in str(text).lower().replace(",", " ").split())
    for code in codes:
        if code not in CODES:
            advice = did_you_mean(code, CODES, "`ruleengine explain` lists them")
            raise Error(f"{where}unknown code `{code}`{advice}")
    return codes


def settings_for(folder: Path) -> ProjectSettings:
    for parent in [folder.resolve(), *folder.resolve().parents]:
        if (path := parent / "pyproject.toml").is_file():
            try:
                tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool")
            except (OSError, ValueError) as error:
                raise Error(f"cannot read {path}: {error}") from None
            if isinstance(tools, dict) and "ruleengine" in tools:
                return _read(tools["ruleengine"], f"{path}: [tool.ruleengine]: ")
    return ProjectSettings()


def _read(table: object, where: str) -> ProjectSettings:
    kinds = {"select": list, "ignore": list, "strict": bool, "size": dict, "rows": int}
    examples = {list: '["bracketing"]', bool: "true", dict: "{ hop = 4 }", int: "4"}
    if not isinstance(table, dict):
        raise Error(f"{where}expected a table")
    for key, value in table.items():
        if key not in kinds:
            raise Error(
                f"{where}unknown key "
                f"`{key}`{did_you_mean(key, kinds, 'expected ' + ', '.join(kinds))}"
            )
        if type(value) is not kinds[key] or (key == "rows" and table[key] < 1):
            raise Error(f"{where}expected something like `{key} = {examples[kinds[key]]}`")
    select, ignore = (
        known_codes(table.get(key, usual), where)
        for key, usual in [("select", CODES), ("ignore", ())]
    )
    strict, rows = table.get("strict", False), table.get("rows", DEFAULT_ROWS)
    return ProjectSettings(select, ignore, strict, table.get("size", {}), rows)
