"""Starts child processes that end when this one does, even if it is killed."""

import os
import signal
import subprocess
import sys
import weakref
from typing import Any


def start_child(arguments: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """On Linux the child holds a pipe that kills it on closing. Elsewhere it has its time limit."""
    options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    if sys.platform != "linux":
        return subprocess.Popen(arguments, **options)
    import fcntl

    theirs, ours = os.pipe()
    try:
        child = subprocess.Popen(arguments, pass_fds=[theirs], **options)
        weakref.finalize(child, os.close, ours)
        fcntl.fcntl(theirs, fcntl.F_SETOWN, child.pid)
        fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)
    finally:
        os.close(theirs)
    return child
