"""Finds and reads rule files, and follows their imports."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path

from .._diagnostics import Diagnostic, Error, RulesError, diagnose, did_you_mean, mistake
from .._limits import MAX_FILE_BYTES
from .._source import Source, Span
from . import tree
from .parser import parse


def _unchanged(query: tree.Clause) -> tree.Clause:
    return query


@dataclass
class Parsed:
    """A file and all that it imports. Imported statements come before their importer's."""

    main: Source
    # For every source, the main one first: what each of its imports leads to.
    imports: dict[Source, dict[str, Source]] = field(default_factory=dict)
    statements: list[tree.Statement] = field(default_factory=list)
    errors: list[Diagnostic] = field(default_factory=list)
    has_all_imports: bool = True
    # Gives a query the meaning that its names have in these rules.
    as_asked: Callable[[tree.Clause], tree.Clause] = _unchanged


@cache
def bundled() -> dict[str, Path]:
    root = Path(str(files("ruleengine.kb")))
    paths = sorted(root.rglob("*.rules"))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in paths}


def files_in(folder: Path) -> list[Path]:
    """Hidden folders and virtual environments are passed over."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            f for f in folders if f[0] != "." and not Path(parent, f, "pyvenv.cfg").exists()
        ]
        found += [Path(parent, n) for n in names if n.lower().endswith(".rules") and n[0] != "."]
    return sorted(found)


def find_source(target: str | os.PathLike[str]) -> Path:
    """Return the file that a path or a bundled name means."""
    if not isinstance(target, str | os.PathLike):
        raise Error(f"expected a path or a bundled name, got {type(target).__name__}")
    name = os.fspath(target)
    if os.path.exists(name) and not os.path.isdir(name):
        return Path(name)
    if name in bundled():
        return bundled()[name]
    if os.path.isdir(name):
        raise Error(f"{name} is a folder; expected a .rules file, or for `check` a folder with one")
    advice = did_you_mean(name, bundled(), f"the bundled names are {', '.join(bundled())}")
    raise Error(f"{name}: no such file or bundled name{advice}")


def open_source(target: str | os.PathLike[str]) -> Source:
    return read(find_source(target), os.fspath(target))


def read(path: Path, name: str) -> Source:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Error(f"cannot read {name}: {error.strerror}") from None
    refuse_oversized(name, len(data))
    try:
        return Source(name, data.decode("utf-8"), path.resolve())
    except UnicodeDecodeError as error:
        readable = Source(name, data[: error.start].decode("utf-8") + "\ufffd")
        span = Span(readable, len(readable.text) - 1, len(readable.text))
        raise mistake("syntax", span, "this file is not UTF-8 text; save it as UTF-8") from None


def refuse_oversized(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        message = f"this file passes the limit of {MAX_FILE_BYTES:,} bytes; split it with `import`"
        raise mistake("too-large", Span(Source(name, ""), 0, 0), message)


def file_finder(main: Source, unsaved: Mapping[Path, str]) -> Callable[[tree.Import], Source]:
    """Find imports on disk, each file once. `unsaved` holds an editor's text for some paths."""
    known = {main.path: main}

    def find(statement: tree.Import) -> Source:
        path, name = locate(statement)
        if (real := path.resolve()) not in known:
            if any(source.name == name for source in known.values()):
                name = str(real)
            known[real] = Source(name, unsaved[real], real) if real in unsaved else read(path, name)
        return known[real]

    return find


def parse_with_imports(main: Source, find: Callable[[tree.Import], Source] | None = None) -> Parsed:
    find = find or file_finder(main, {})
    parsed = Parsed(main)
    pending: list[Source | list[tree.Statement]] = [main]
    while pending:
        source = pending.pop()
        if isinstance(source, list):
            parsed.statements += source
            continue
        if source in parsed.imports:
            continue
        statements, errors = parse(source)
        parsed.errors += errors
        imported: dict[str, Source] = {}
        for statement in statements:
            if isinstance(statement, tree.Unreadable) and "import" in statement.span.text[:12]:
                parsed.has_all_imports = False
            if not isinstance(statement, tree.Import):
                continue
            try:
                imported[statement.target] = find(statement)
            except Error as error:
                missing = diagnose("missing-import", statement.target_span, str(error))
                parsed.errors += error.diagnostics if isinstance(error, RulesError) else [missing]
                parsed.has_all_imports = False
        parsed.imports[source] = imported
        pending += [statements, *reversed(imported.values())]
    return parsed


def locate(statement: tree.Import) -> tuple[Path, str]:
    """Return the path that an import means, and the name to show for it."""
    target, importer = statement.target.replace("\\", "/"), statement.span.source
    if target in bundled():
        return bundled()[target], target
    folder = importer.path.parent if importer.path else Path()
    if os.path.isfile(folder / target):
        return folder / target, os.path.normpath(Path(importer.name).parent / target)
    nearby = [f"./{path.name}" for path in folder.glob("*.rules")]
    otherwise = f"give a path from this file, or one of {', '.join(bundled())}"
    advice = did_you_mean(target, [*bundled(), *nearby], otherwise)
    if os.path.isfile(folder / f"{target}.rules"):
        advice = f"; did you mean `{target}.rules`?"
    raise Error(f"cannot find {statement.target_span.quote}{advice}")
