"""Imports point one way: fit → studies → steps → modules, data, language, runs, report → maths."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from belief_lab.studies import STUDIES

ROOT = Path(__file__).parents[1]
MATHS = ["processes", "geometry", "probing", "stats", "steering"]
MIDDLE = ["modules", "datamodules", "language", "runs", "report", "settings"]
TOP = {f"belief_lab.{n}" for n in ("studies", "execution", "sweeps", "fit", "api", "estimator")}
MACHINERY = {"lightning", "plotly", "matplotlib", "jinja2", "safetensors", "pathlib", "os", "json"}


def imports(package):
    """What a folder and its subfolders import, with every package on the way."""
    names = set()
    for file in (ROOT / "belief_lab" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file}: a stage's key follows only absolute imports"
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    assert names
    return {".".join(name.split(".")[:depth]) for name in names for depth in (1, 2, 3)}


@pytest.mark.parametrize("package", MATHS)
def test_maths_imports_no_lightning_plotting_or_file_code(package):
    above = {f"belief_lab.{name}" for name in [*MIDDLE, "steps"] if name != "settings"}
    found = imports(package)
    if {name for name in found if name.startswith("belief_lab.language.")} <= {
        "belief_lab.language.sites"
    }:
        found -= {"belief_lab.language"}  # a site is only a name
    assert not found & (MACHINERY | above | TOP)


@pytest.mark.parametrize("package", MIDDLE)
def test_nothing_below_the_steps_imports_them(package):
    assert not imports(package) & {*TOP, "belief_lab.steps"}


def test_no_step_imports_a_study():
    assert not imports("steps") & TOP


@pytest.mark.parametrize("study", STUDIES)
def test_no_study_imports_another(study):
    found = imports(f"studies/{study}") & {f"belief_lab.studies.{name}" for name in STUDIES}
    assert found == {f"belief_lab.studies.{study}"}


@pytest.mark.parametrize("study", STUDIES)
def test_results_are_typed(study):
    folder = ROOT / "belief_lab/studies" / study
    assert "Any" not in (folder / "results.py").read_text("utf-8")
    assert "run: Run) -> Results:" in (folder / "study.py").read_text("utf-8")


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [file.parent.relative_to(ROOT) for file in ROOT.glob("belief_lab/**/__init__.py")]
    assert {".".join(folder.parts) for folder in found} <= set(listed)


def test_mypy_rejects_a_stage_call_with_a_wrong_or_misspelt_argument(tmp_path):
    lines = [
        "from belief_lab.runs.folder import Run",
        "from belief_lab.studies.geometry.stages.activations import Rows, Sae, encode_rows",
        "def study(run: Run, rows: Rows, sae: Sae) -> None:",
        "    run.stage(encode_rows, rows=rows, sae=sae).latents(0).read()",
        "    run.stage(encode_rows, rows=rows, sea=sae)",
        "    run.stage(encode_rows, rows=sae, sae=sae)",
        "    run.stage(encode_rows, rows=rows)",
        "    run.stage(encode_rows, rows=rows, sae=sae).latent(0)",
        "    run.stage(encode_rows, rows=rows, sae=sae).index(0).write(3)",
    ]
    (tmp_path / "calls.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", tmp_path / "calls.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert {line.split(":")[1] for line in said.splitlines() if ": error" in line} == set("56789")
