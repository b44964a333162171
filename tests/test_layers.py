"""Imports point one way: fit → pipelines → modules, data, language, runs, report → maths."""

import ast
from pathlib import Path

import pytest

import belief_lab

MATHS = ["processes", "geometry", "probing", "stats"]
MIDDLE = ["modules", "datamodules", "language", "runs", "report", "settings"]
TOP = {f"belief_lab.{name}" for name in ("pipelines", "fit", "api", "estimator")}
MACHINERY = {"lightning", "plotly", "matplotlib", "jinja2", "safetensors", "pathlib", "os", "json"}


def imports(package):
    names = set()
    for file in (Path(belief_lab.__file__).parent / package).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert names
    return {".".join(name.split(".")[:depth]) for name in names for depth in (1, 2)}


@pytest.mark.parametrize("package", MATHS)
def test_maths_imports_no_lightning_plotting_or_file_code(package):
    above = {f"belief_lab.{name}" for name in MIDDLE if name != "settings"}
    assert not imports(package) & (MACHINERY | above | TOP)


@pytest.mark.parametrize("package", MIDDLE)
def test_nothing_below_the_pipelines_imports_them(package):
    assert not imports(package) & TOP
