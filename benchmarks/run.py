"""Measures speed, rewrites the tables in the docs, and keeps the raw timings in `timings/`.

Usage: run.py [--data FOLDER] [SECTION...]. The folder holds `knowledge-graphs/`, with the files
`train.tsv.gz` of `fb15k-237`, `wn18rr` and `umls`, `clevr/` and `stepgame/`. Without it, the
sections `facts`, `clevr_questions`, `learnt_rules` and `stories` are left out.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import beside_klay
import call_floor
import circuits
import datalog
import decision
import grounding
import inferences
import pages
import proving
import shortcuts
import structure
import timing
import torch

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path)
    parser.add_argument("sections", nargs="*")
    given = parser.parse_args()
    modules = (
        beside_klay,
        call_floor,
        circuits,
        datalog,
        decision,
        grounding,
        inferences,
        proving,
        shortcuts,
        structure,
    )
    sections = {section.__name__: section for module in modules for section in module.SECTIONS}
    if given.data:
        sections["facts"] = partial(grounding.facts, given.data / "knowledge-graphs")
        sections["clevr_questions"] = partial(inferences.clevr_questions, given.data / "clevr")
        umls = given.data / "knowledge-graphs/umls"
        sections["learnt_rules"] = partial(inferences.learnt_rules, umls)
        sections["stories"] = partial(structure.stories, given.data / "stepgame")
    for name in given.sections or sections:
        torch.set_num_threads(1)
        timing.RAW.clear()
        print(pages.markdown(table := sections[name]()), flush=True)
        pages.fill(name, table)
        lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in timing.RAW.items())
        Path(__file__).with_name("timings").joinpath(f"{name}.json").write_text(
            f"{{\n{lines}\n}}\n"
        )
