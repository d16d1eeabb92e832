"""No two folders and no two classes of the source share a name, with or without an underscore."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = [path for package in ("ruleengine", "neural") for path in (ROOT / package).rglob("*.py")]


def shared(named):
    places = defaultdict(list)
    for name, path in named:
        places[name.lstrip("_")].append(path.relative_to(ROOT).as_posix())
    assert len(places) > 20
    return {name: own for name, own in places.items() if len(own) > 1}


def test_no_two_folders_share_a_name():
    folders = {path.parent for path in MODULES}
    assert not shared((folder.name, folder) for folder in folders)


def test_no_two_classes_share_a_name():
    nodes = ((node, path) for path in MODULES for node in ast.walk(ast.parse(path.read_bytes())))
    assert not shared((node.name, path) for node, path in nodes if isinstance(node, ast.ClassDef))
