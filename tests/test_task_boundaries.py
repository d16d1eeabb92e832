"""The built-in tasks use only what a user's task can, and retired networks serve only old runs."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ruleengine
import ruleengine.neural
from ruleengine.neural import Learner, Task

NEURAL = Path(__file__).parents[1] / "neural"
PUBLIC = {*ruleengine.__all__, *ruleengine.neural.__all__}
# A user's task would bring its own of these.
OWN_FOLDERS = tuple(f"ruleengine.neural.{name}." for name in ("_recipes", "networks"))
PRIVATE_MEMBERS = {*vars(Task), *vars(Learner)} - {"_replace"}


def imports(source, package):
    """Yield the full name of everything imported."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def is_private(name):
    return name.startswith("_") and name not in ("__init__", "_replace")


def private_uses(source):
    for name in imports(source, "ruleengine.neural._recipes"):
        is_allowed = name.startswith(OWN_FOLDERS) or name.rpartition(".")[2] in PUBLIC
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


def test_tasks_use_only_public_hooks():
    found = {path.name: [*private_uses(path.read_text())] for path in NEURAL.glob("_recipes/*.py")}
    assert len(found) > 5 and not any(found.values()), found


@pytest.mark.parametrize(
    "source",
    [
        "vars(module).update(_rate=1)",
        "module.__dict__['_rate'] = 1",
        "loss._terms(answers)",
        "self._classes(name)",
        "def _declared(self): ...",
        "from .._methods.terms import Terms",
        "from ..._engine import plugin",
        "import ruleengine._files",
    ],
)
def test_each_way_to_a_private_name_is_seen(source):
    assert list(private_uses(source))


def test_only_the_loading_of_a_run_reaches_retired_networks():
    importers = set()
    for path in NEURAL.rglob("*.py"):
        place = path.relative_to(NEURAL)
        names = imports(path.read_text(), ".".join(["ruleengine.neural", *place.parts[:-1]]))
        if place.parts[0] != "_retired" and any("._retired" in name for name in names):
            importers.add(place.as_posix())
    assert importers == {"_commands/predict.py"}
