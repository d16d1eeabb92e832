"""Runs an example, and keeps the figures that it prints last: `record.py NAME SCRIPT ...`."""

import ast
import json
import shlex
import subprocess
import sys
from pathlib import Path

name, *arguments = sys.argv[1:]
*printed, figures = subprocess.check_output([sys.executable, *arguments], text=True).splitlines()
record = {"command": shlex.join(["python", *arguments]), **ast.literal_eval(figures)}
path = Path(__file__).with_name("results") / f"{name}.json"
path.write_text(json.dumps(record | {"printed": list(filter(None, printed))}, indent=1) + "\n")
