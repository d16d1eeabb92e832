"""Recipes use only what a user's task can, no domain is named elsewhere, and retired networks
serve only stored runs."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ruleengine
import ruleengine.neural
import ruleengine.neural.networks
from ruleengine.neural import Learner, Task
from ruleengine.neural._training.methods import METHODS

NEURAL = Path(__file__).parents[1] / "neural"
PUBLIC = {
    f"{module.__name__}.{name}"
    for module in (ruleengine, ruleengine.neural, ruleengine.neural.networks)
    for name in module.__all__
}
PRIVATE_MEMBERS = {*vars(Task), *vars(Learner)} - {"_replace"}
TRAINER = ["_samples", "_training", "_runs", "_commands"]
PLUMBING = ["_cache", "_cli.options", "_diagnostics", "_files", "_storage", "_tables", "_values"]
SHARED = tuple(
    f"ruleengine.{name}."
    for name in [
        *PLUMBING,
        *(f"neural.{each}" for each in [*TRAINER, "_recipes", "_retired", "networks"]),
    ]
)
# Documented constants, names of types, and what the commands print, parse or restore.
SHARED_NAMES = {"UNKNOWN", "TOLERANCE", "Floats", "Terms", "INFERENCES", "UnableError", "options"}
SHARED_NAMES |= {"print_warnings", "show_class", "value_in", "from_state"}
INSIDES = {"_kb", "_program", "_preparer", "_plans", "_batch", "_weights", "_anchor", "_limits"}
DOMAINS = r"kinship|clutrr|sibling|temporal|timebank|mnist|\bhwf|handwrit|multi-?hop"
# `ruleengine init` writes a user's first project, which has to be about something.
STARTERS = "_samples/starter"


def imports(source, package):
    """Yield the full name of everything imported."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def modules():
    """Yield each module's path in `neural/`, its source and its package."""
    for path in NEURAL.rglob("*.py"):
        place = path.relative_to(NEURAL)
        package = ".".join(["ruleengine.neural", *place.parts[:-1]])
        yield place.as_posix(), path.read_text(), package


def is_private(name):
    return name.startswith("_") and name not in ("__init__", "__getitem__", "_replace")


def private_uses(source, package):
    for name in imports(source, package):
        is_allowed = name in PUBLIC or name.startswith("ruleengine.neural._recipes.")
        if name.startswith("ruleengine.") and not is_allowed:
            yield name
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name) and node.id in ("vars", "getattr", "setattr"):
            yield node.id
        elif isinstance(node, ast.FunctionDef) and is_private(node.name):
            yield from {node.name} & PRIVATE_MEMBERS
        elif isinstance(node, ast.Attribute) and is_private(node.attr):
            is_own = ast.unparse(node.value) == "self" and f"def {node.attr}(" in source
            if not is_own:
                yield node.attr


def test_recipes_use_only_public_names():
    found = {
        place: [*private_uses(source, package)]
        for place, source, package in modules()
        if place.startswith("_recipes/")
    }
    assert len(found) > 10 and not any(found.values()), found


@pytest.mark.parametrize(
    "source",
    [
        "vars(module).update(_rate=1)",
        "module.__dict__['_rate'] = 1",
        "loss._terms(answers)",
        "self._classes(name)",
        "def _of_kind(self): ...",
        "from .._methods.terms import Terms",
        "from .._reasoner import Reasoner",
        "from ..networks._text import padded",
        "from ..._calls import batch",
        "import ruleengine._files",
    ],
)
def test_each_way_to_a_private_name_is_seen(source):
    assert list(private_uses(source, "ruleengine.neural._recipes"))


@pytest.mark.parametrize("folder", TRAINER)
def test_the_trainer_asks_the_rules_only_through_public_names(folder):
    """It shares the engine's plumbing, such as reading tables, but none of its reasoning."""
    public = {name.rpartition(".")[2] for name in PUBLIC}
    for place, source, package in (each for each in modules() if each[0].startswith(folder)):
        for name in imports(source, package):
            is_allowed = name.rpartition(".")[2] in public | SHARED_NAMES or name.startswith(SHARED)
            assert is_allowed or not name.startswith("ruleengine."), f"{place} imports {name}"
        nodes = ast.walk(ast.parse(source))
        assert not {node.attr for node in nodes if isinstance(node, ast.Attribute)} & INSIDES, place


def test_no_domain_is_named_outside_the_recipes():
    found = {
        place: words
        for place, source, _ in modules()
        if not place.startswith(("_recipes/", "_retired/", STARTERS))
        and (words := re.findall(DOMAINS, source, re.IGNORECASE))
    }
    assert not found


def test_only_the_loading_of_a_run_reaches_retired_networks():
    reached = {
        name
        for place, source, package in modules()
        for name in imports(source, package)
        if "._retired" in name and not place.startswith("_retired/")
    }
    assert reached == {"ruleengine.neural._retired.MAKER"}


def test_no_methods_name_is_compared():
    compared = [
        (place, part.value)
        for place, source, _ in modules()
        if place.startswith((*TRAINER, "_recipes", "_retired"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Compare | ast.MatchValue)
        for part in ast.walk(node)
        if isinstance(part, ast.Constant) and part.value in METHODS
    ]
    assert not compared
