"""`ruleengine lsp`."""

import os
import sys
from importlib.util import find_spec

from .._diagnostics import Error
from .main import new_parser


def run(arguments: list[str]) -> int:
    parser = new_parser("lsp")
    parser.add_argument("--stdio", action="store_true", help="accepted for editors that pass it")
    parser.parse_args(arguments)
    if find_spec("pygls") is None:
        raise Error("the language server needs pygls; install the `lsp` extra")
    from .._lsp.server import server

    # pygls closes the stream that it writes to, so it gets one of its own.
    server.start_io(stdout=os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    return 0 if server.is_shut_down else 1
