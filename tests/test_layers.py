"""A module imports only from its own folder and from the layers listed before it."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENGINE = """_source _diagnostics _limits _values _graphs _forks _cache _files _children
_proof_tree _syntax _problog _tables _core _analysis _rewrite _lower _ground _circuit
_kernels _inference _storage _calls _queries _explain _declared _knowledge _verify
_lint _interop _lsp _cli __init__ __main__"""
NEURAL = """_eager _backends _tails _distributions _tensors _layout _large_tables _weight_keys
_weights _group _device_labels _batch _plan _posterior _answers _reasoner _shortcut_check
_adapter _guide _methods networks _training _recipes _retired _samples _runs
_commands __init__"""
LAYERS = ENGINE.split() + [f"neural.{name}" for name in NEURAL.split()]
MODULES = {
    ".".join([*package, *path.relative_to(ROOT / package[-1]).with_suffix("").parts]): path
    for package in (["ruleengine"], ["ruleengine", "neural"])
    for path in (ROOT / package[-1]).rglob("*.py")
}


def imports(module):
    """Yield every import, those in functions and for type checking too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                options = [f"{base}.{alias.name}", f"{base}.__init__"]
                yield next((option for option in options if option in MODULES), base)


GRAPH = {module: set(imports(module)) for module in MODULES}
OURS = {module: used & MODULES.keys() for module, used in GRAPH.items()}


def layer(module):
    parts = module.split(".")[1:]
    if parts[1:2] in (["_recipes"], ["_retired"]) and parts[2] != "__init__":
        return len(LAYERS)  # they use the finished library, which imports them only by name
    return LAYERS.index(".".join(parts[: 1 + (parts[0] == "neural")]))


def test_imports_only_go_down():
    assert not [(a, b) for a, used in OURS.items() for b in used if layer(b) > layer(a)]


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(OURS).static_order())) == len(MODULES)


def test_the_engine_never_imports_torch():
    used = {b.split(".")[0] for a in GRAPH if ".neural." not in a for b in GRAPH[a]}
    assert "numpy" in used and "torch" not in used
