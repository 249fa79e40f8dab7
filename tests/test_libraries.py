"""The libraries' examples run, and imports go one way."""

import ast
import doctest
import graphlib
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# A package may import only from those on a lower level.
LEVELS = {"embedcore": 0, "facets": 1, "mixtures": 1, "configs": 2, "experiments": 3}
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in ("embedcore", "facets", "mixtures")
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed


@pytest.mark.parametrize("package", LEVELS)
def test_imports_go_one_way(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            for other in {name.split(".")[0] for name in names} - {package}:
                assert LEVELS.get(other, -1) < LEVELS[package], f"{path} imports {other}"


def test_the_libraries_load_slow_packages_only_when_a_call_needs_them():
    program = "import sys, facets, mixtures; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"gensim", "pandas", "matplotlib", "flax", "experiments"} & set(loaded)


def test_no_modules_import_each_other():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for package in LEVELS
        for path in (ROOT / package).rglob("*.py")
    }

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from [node.module, *(f"{node.module}.{each.name}" for each in node.names)]

    graph = {name: {*imported(path)} & paths.keys() for name, path in paths.items()}
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) == len(paths)
