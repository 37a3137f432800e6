"""Imports go one way, type-checking ones too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "pgagents").rglob("*.py")
}
LAYERS = [
    *("cli", "tools", "algorithms", "agent", "training callbacks", "saving", "learning"),
    *("exploration", "envs", "policies", "networks", "spaces"),
]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


GRAPH = {name: set(imported_by(path)) & FILES.keys() for name, path in FILES.items()}


def test_there_is_no_import_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) == FILES.keys()


def test_no_folder_imports_from_one_above_it():
    depths = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer.split()}

    def depth(module):
        return depths.get(f"{module}.".split(".")[1], lowest)

    lowest = len(LAYERS)
    inner = {name: others for name, others in GRAPH.items() if depth(name) < lowest}
    assert [(x, y) for x, others in inner.items() for y in others if depth(y) < depth(x)] == []
