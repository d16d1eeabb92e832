"""Shows `check`'s warnings that need no trial run, for the commands that go on to run the rules."""

import sys
from contextlib import suppress
from pathlib import Path

from .._diagnostics import Error
from .._engine.knowledge import KnowledgeBase
from .._rules.program import Supplied
from .checker import check_parsed
from .settings import Settings, settings_for


def print_warnings(kb: KnowledgeBase) -> None:
    """Write them to standard error, less those that the file or its project ignores."""
    if kb._problog:
        return
    program, settings = kb._program, Settings()
    with suppress(Error):  # faulty settings are for `check` to report
        settings = settings_for(Path(program.parsed.main.name).parent)
    tables = Supplied(program.tables)
    _, found = check_parsed(program.parsed, codes=settings.codes, thorough=False, given=tables)
    for diagnostic in found:
        if diagnostic.severity == "warning":
            print(diagnostic, end="\n\n", file=sys.stderr)
