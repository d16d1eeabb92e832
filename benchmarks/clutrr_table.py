"""Writes a CLUTRR set as a user's own table: `clutrr_table.py FOLDER OUT.csv [--plain]`.

The table has only the story, the two people asked about, and the answer. `rules/family.rules` is
the file to train with. `--plain` takes the brackets off the names.
"""

import ast
import csv
import gzip
import sys
from pathlib import Path

folder, out = map(Path, sys.argv[1:3])
brackets = str.maketrans("", "", "[]" if sys.argv[3:] == ["--plain"] else "")
with out.open("w", encoding="utf-8", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["story", "asked", "answer", "split"])
    for split in ("train", "test"):
        for path in sorted(folder.glob(f"*_{split}.csv*")):
            with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as own:
                for row in csv.DictReader(own):
                    asked = ", ".join(ast.literal_eval(row["query"]))
                    writer.writerow([row["story"].translate(brackets), asked, row["target"], split])
