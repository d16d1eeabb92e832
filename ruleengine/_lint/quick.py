"""Shows `check`'s warnings that need no trial run, for the commands that go on to run the rules."""

import sys
from contextlib import suppress
from pathlib import Path

from .._diagnostics import Error
from .._knowledge import KnowledgeBase
from .checker import quick_warnings
from .settings import ProjectSettings, settings_for


def print_warnings(kb: KnowledgeBase) -> None:
    """Write them to standard error, less those that the file or its project ignores."""
    if kb._problog:
        return
    program, settings = kb._program, ProjectSettings()
    with suppress(Error):  # faulty settings are for `check` to report
        settings = settings_for(Path(program.parsed.main.name).parent)
    for warning in quick_warnings(program, settings.codes):
        print(warning, end="\n\n", file=sys.stderr)
