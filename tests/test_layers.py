"""Imports point one way, from the command down to the maths, and never in a circle."""

import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from belief_lab.studies import STUDIES

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "belief_lab"
LAYERS = [
    {"errors", "configs"},
    {"stats"},
    {"processes"},
    {"settings", "runs", "language", "datamodules", "modules"},
    {"report"},
    {"states"},
    {"steps"},
    {"studies"},
    {"sweeps", "execution", "sampling", "api", "fit", "check"},
]
"""A part may import those of its own layer or an earlier one."""
MATHS = ["stats", "processes", *(f"studies/{study}/maths" for study in STUDIES)]
MACHINERY = {"lightning", "plotly", "matplotlib", "jinja2", "safetensors", "pathlib", "os", "json"}


def name_of(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def files_in(folder):
    """The top-level folders are linked into the package, and a glob does not follow links."""
    linked = [link for link in folder.iterdir() if link.is_symlink()]
    return [file for own in (folder, *linked) for file in own.rglob("*.py")]


FILES = {name_of(file): file for file in files_in(PACKAGE)}


def imported(file):
    """The modules that a file imports when it runs, late imports included."""
    names, waiting = set(), [ast.parse(file.read_text("utf-8"))]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file}: a stage's key follows only absolute imports"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                names.add(whole if whole in FILES else node.module)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            waiting.extend(ast.iter_child_nodes(node))
    return names


IMPORTS = {name: imported(file) for name, file in FILES.items()}
OWN = {
    name: {own for own in found if own in FILES} - {"belief_lab"} for name, found in IMPORTS.items()
}
del OWN["belief_lab"]


def part_of(name):
    return name.split(".")[1]


def test_every_part_has_a_layer_and_imports_none_above_it():
    layer = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    assert set(layer) == {part_of(name) for name in OWN}
    upward = [(a, b) for a in OWN for b in OWN[a] if layer[part_of(b)] > layer[part_of(a)]]
    assert not upward


def test_no_circle_of_files():
    assert set(TopologicalSorter(OWN).static_order()) == set(OWN)


def test_no_circle_of_packages():
    graph = {}
    for name, found in OWN.items():
        graph.setdefault(part_of(name), set()).update({*map(part_of, found)} - {part_of(name)})
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


@pytest.mark.parametrize("study", STUDIES)
def test_no_study_imports_another(study):
    found = {
        own for name in OWN if name.startswith(f"belief_lab.studies.{study}") for own in OWN[name]
    }
    studies = {name.split(".")[2] for name in found if name.startswith("belief_lab.studies.")}
    assert studies == {study}


@pytest.mark.parametrize("folder", MATHS)
def test_maths_imports_no_lightning_plotting_or_file_code(folder):
    found = {name for file in files_in(PACKAGE / folder) for name in IMPORTS[name_of(file)]}
    assert not {name.split(".")[0] for name in found} & MACHINERY
    assert not {part_of(name) for name in found & set(OWN)} & {"runs", "report", "steps"}


def test_only_the_guard_against_pip_uses_a_mock():
    mocking = [name for name, found in IMPORTS.items() if "unittest.mock" in found]
    assert mocking == ["belief_lab.language.bridges"]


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
