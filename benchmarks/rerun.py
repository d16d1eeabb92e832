"""Repeats the runs behind tables of docs/results.md: `rerun.py DATA [TABLE...]`.

Each run's own command is repeated in a scratch folder, where `data` is the folder DATA. Its figures
then replace those in `results/`.
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import results

HERE = Path(__file__).resolve().parent
# For each table of samples that a command may name, the script that writes it and its arguments.
MAKERS = {
    "tables/": ["make_tables.py", "data/mnist/mnist.npz", "tables"],
    "few/": ["few_rows.py", "data/mnist/mnist.npz", "few"],
    "clutrr.csv": ["clutrr_table.py", "data/clutrr/data_089907f8", "clutrr.csv"],
    "plain.csv": ["clutrr_table.py", "data/clutrr/data_089907f8", "plain.csv", "--plain"],
    "babi/": ["babi_tables.py", "data/babi", "babi"],
}


def rerun(kept: Path, scratch: Path) -> None:
    program, *arguments = shlex.split(json.loads(kept.read_text())["command"])
    print(program, *arguments, flush=True)
    if program == "python":
        python(scratch, HERE / "record.py", kept.stem, *arguments)
        return
    for made, (script, *own) in MAKERS.items():
        if any(name.startswith(made) for name in arguments) and not (scratch / made).exists():
            python(scratch, HERE / script, *own)
    python(scratch, "-m", "ruleengine", *arguments)
    shutil.copy(scratch / arguments[arguments.index("--out") + 1] / "metrics.json", kept)


def python(folder: Path, *arguments: str | Path) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True)


if __name__ == "__main__":
    patterns = {table.__name__: pattern for table, pattern in results.TABLES.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", help=f"default: all of {', '.join(patterns)}")
    given = parser.parse_args()
    if not given.data.is_dir():
        parser.error(f"{given.data}: expected the folder of the data sets")
    if unknown := set(given.tables) - set(patterns):
        parser.error(f"no table {min(unknown)}; expected some of {', '.join(patterns)}")
    wanted = "|".join(patterns[name] for name in given.tables or patterns)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").symlink_to(given.data.resolve())
        for name in ("benchmarks", "examples"):
            Path(folder, name).symlink_to(HERE.with_name(name))
        for path in sorted(HERE.glob("results/*.json")):
            if re.match(wanted, path.stem):
                rerun(path, Path(folder))
